/* Reading a table's rows into memory. */
#include "base/integer.h"
#include "data/messages.h"
#include "data/table/short_number.h"
#include "data/table/table.h"
#include "features/spelling.h"
#include "os/lookup.h"

enum {
    /* With the allocator's header, a little under 4 MB: a mapping that is given back when freed. */
    CHUNK_CELLS = (1 << 20) - 1024,
    SMALLEST_REPORTED = 1 << 24 /* of the files whose progress is told */
};

/* The first mark of a column may come only after the sample. NaN if the cell is no number. */
static double read_number(keel_table *table, keel_column *column, keel_span cell,
                          const keel_scanner *scanner) {
    double own = keel_number_under(cell, column->mark, 0);
    if (column->mark_is_settled)
        return own;
    double other = keel_number_under(cell, keel_other_mark(column->mark), 0);
    if (own == other || (isnan(own) && isnan(other)) || (table->is_of_format_1 && !isnan(own)))
        return own;
    if (!isnan(own) && !isnan(other) && column->mark_is_guessed &&
        !keel_mark_is_point(scanner->separator, cell))
        keel_refuse_mark(table->memory, table->path, scanner->line, column->name, cell);
    if (isnan(own))
        column->mark = keel_other_mark(column->mark);
    column->quick_mark = column->mark;
    column->mark_is_settled = true;
    return isnan(own) ? other : own;
}

/* Whether four of its cells in five have been new so far. */
static bool mostly_differ(const keel_table *table, const keel_column *column) {
    return 4 * table->rows < 5 * column->texts.present;
}

static keel_cell read_unusual(keel_table *table, keel_column *column, keel_span cell,
                              const keel_scanner *scanner) {
    int64_t text = column->texts.is_closed ? -1 : keel_vocabulary_find(&column->texts.keys, cell);
    if (text >= 0)
        return keel_box(text);
    cell = table->is_of_format_1 ? keel_trim(cell)
                                 : keel_tidy(table->memory, cell, &table->scratch.tidy);
    if (cell.length == 0)
        return keel_box(KEEL_CELL_EMPTY);
    double value = read_number(table, column, cell, scanner);
    /* Of a column that starts with gaps, the first number must do. */
    if (isnan(column->origin) && isfinite((float)value))
        column->origin = value;
    keel_cell plain = {(float)(value - column->origin)};
    if (!isfinite((float)value) || !(fabsf(plain.offset) < column->largest_offset))
        value = NAN;
    else if (table->is_of_format_1)
        value = plain.offset;
    bool is_tiny = value != column->origin && !isnormal(plain.offset);
    if (!isnan(value) && !column->lists_numbers &&
        (table->is_of_format_1 || !(is_tiny || keel_is_code(cell))))
        return plain;
    column->texts.is_roomy |= column->keeps_cells && !column->texts.overflowed &&
                              column->texts.present == KEEL_MOST_CLASSES &&
                              !mostly_differ(table, column);
    if (!column->texts.is_closed || (isnan(value) && keel_cell_absence(cell) != KEEL_PRESENT))
        text = keel_list_text(table, column, cell, value, scanner->line);
    /* Where they differ, the search mostly misses, and misses the cache. */
    if (column->keeps_cells && column->texts.overflowed && !column->texts.is_closed &&
        mostly_differ(table, column))
        keel_close_listing(table->memory, &column->texts);
    column->lists_numbers &= !column->texts.overflowed;
    if (text == KEEL_CELL_UNLISTED && !isnan(value))
        return plain;
    if (text == KEEL_CELL_UNLISTED)
        keel_sketch_key(table->memory, &column->texts, cell);
    return keel_box(text);
}

/* It is kept out of the loop over the cells, whose registers it would take. */
__attribute__((noinline)) static keel_cell
read_slowly(keel_table *table, keel_column *column, keel_span text, const keel_scanner *scanner) {
    keel_cell cell = read_unusual(table, column, text, scanner);
    column->is_quick =
        !column->lists_numbers && !isnan(column->origin) && isinf(column->largest_offset);
    return cell;
}

/* With no branch on the length, since the bytes after a cell may be read. */
static inline bool may_be_code(const char *cell) {
    return (cell[0] == '0') & ((unsigned)(cell[1] - '0') < 10);
}

static bool add_row(keel_table *table, const keel_scanner *scanner, int64_t in_chunk) {
    if (in_chunk == 0) {
        keel_cell *chunk =
            KEEL_RESERVE(table->memory, &table->chunks, table->chunks.count + 1)
                ? keel_allocate(table->memory,
                                (size_t)(table->slots * table->chunk_rows) * sizeof *chunk)
                : NULL;
        if (!chunk)
            return false;
        table->chunks.items[table->chunks.count++] = chunk;
    }
    keel_cell *row = table->chunks.items[table->chunks.count - 1] + in_chunk;
    const keel_span *text = scanner->cells.items;
    int64_t stride = table->chunk_rows;
    for (keel_column *column = table->columns, *end = column + table->width; column < end;
         column++, text++) {
        double value;
        if (column->is_quick && !may_be_code(text->text) &&
            keel_read_short_number(*text, column->quick_mark, &value))
            row[column->slot * stride].offset = (float)(value - column->origin);
        else if (column->slot >= 0)
            row[column->slot * stride] = read_slowly(table, column, *text, scanner);
    }
    table->rows++;
    return true;
}

static void give_slots(keel_table *table) {
    table->slots = 0;
    for (keel_column *column = table->columns; column < table->columns + table->width; column++)
        column->slot = column->kind == KEEL_COLUMN_IGNORED ? -1 : table->slots++;
    /* An odd number of cache lines to a slot, so that the slots do not compete for the same sets.
     */
    table->chunk_rows =
        16 * ((keel_larger(CHUNK_CELLS / keel_larger(table->slots, 1) / 16, 1) - 1) | 1);
}

bool keel_take_rows(keel_table *table, const keel_sample *rows) {
    keel_scanner scanner = {.memory = table->memory, .separator = rows->separator};
    give_slots(table);
    scanner.cells.items =
        keel_allocate_zeroed(table->memory, (size_t)table->width, sizeof(keel_span));
    bool has_room = scanner.cells.items != NULL;
    for (int64_t row = 0; has_room && row < rows->rows.count; row++) {
        scanner.line = rows->rows.items[row].line;
        for (int64_t i = 0; i < table->width; i++)
            scanner.cells.items[i] = keel_span_of(keel_sample_cell(rows, row, i));
        has_room = add_row(table, &scanner, row % table->chunk_rows);
    }
    keel_scanner_clear(&scanner);
    return keel_sound(table->memory);
}

static bool keep_cells(keel_table *table, const keel_scanner *scanner) {
    for (int64_t i = 0; i < table->width; i++) {
        if (!table->columns[i].keeps_cells)
            continue;
        if (!keel_add_cell_text(table->memory, &table->columns[i].cells, scanner->cells.items[i]))
            return false;
        table->kept_bytes += (int64_t)scanner->cells.items[i].length + 1;
    }
    return KEEL_PUSH(table->memory, &table->lines, scanner->line);
}

bool keel_tell_table_progress(const keel_table *table, const char *verb, double share,
                              bool is_over) {
    if (table->file_size < SMALLEST_REPORTED || share < 0)
        return true;
    char task[256];
    keel_format(task, sizeof task, "%s %s", verb, table->path);
    return keel_tell_progress(table->memory, task, (int64_t)(share * (double)table->file_size),
                              table->file_size, is_over);
}

bool keel_read_rows(keel_table *table, keel_records *records) {
    give_slots(table);
    table->file_size =
        table->makes_features && records->file ? keel_look_up(table->memory, table->path).size : 0;
    for (int64_t in_chunk = 0; keel_next_record(records) &&
                               add_row(table, &records->scanner, in_chunk) &&
                               (!table->makes_features || keep_cells(table, &records->scanner));) {
        in_chunk = in_chunk + 1 < table->chunk_rows ? in_chunk + 1 : 0;
        if (in_chunk > 0)
            continue;
        keel_text_file_note_held(records->file,
                                 table->rows * table->slots * (int64_t)sizeof(keel_cell) +
                                     table->kept_bytes);
        if (table->file_size > 0 &&
            !keel_tell_table_progress(table, "reading", keel_records_share(records), false))
            break;
    }
    keel_tell_table_progress(table, "reading", 1, true);
    return keel_sound(table->memory);
}

void keel_free_listed_rows(keel_table *table) {
    for (keel_column *column = table->columns; column && column < table->columns + table->width;
         column++) {
        keel_listing_clear(table->memory, &column->texts);
        column->values.count = 0;
        column->is_quick = false;
    }
    for (int64_t i = 0; i < table->chunks.count; i++)
        keel_free(table->memory, table->chunks.items[i]);
    table->chunks.count = 0;
}

static void clear_rows(keel_table *table) {
    keel_free_listed_rows(table);
    for (int64_t i = 0; table->columns && i < table->width; i++)
        keel_cell_texts_clear(table->memory, &table->columns[i].cells);
    table->rows = table->lines.count = table->kept_bytes = 0;
}

static bool has_names(const keel_column *column) {
    for (int64_t i = 0; i < column->values.count; i++)
        if (keel_is_word(&column->values.items[i]) || column->values.items[i].is_code)
            return true;
    return false;
}

static bool has_plain_numbers(const keel_table *table, const keel_column *column) {
    for (int64_t row = 0; row < table->rows; row++)
        if (!keel_is_boxed(*keel_cell_at(table, column, row)))
            return true;
    return false;
}

bool keel_needs_second_reading(keel_table *table) {
    bool needs = false;
    if (table->is_of_format_1 || keel_look_up(table->memory, table->path).kind != KEEL_PLAIN_FILE)
        return false;
    for (keel_column *column = table->columns; column < table->columns + table->width; column++) {
        if (column->kind == KEEL_COLUMN_UNDECIDED && !column->texts.overflowed &&
            has_names(column) && has_plain_numbers(table, column))
            needs = column->lists_numbers = true;
    }
    if (needs)
        clear_rows(table);
    return needs;
}

int64_t keel_drop_rows(keel_table *table, int absence) {
    int64_t kept = 0;
    for (int64_t row = 0; row < table->rows; row++) {
        keel_cell cell = *keel_cell_at(table, table->target, row);
        const keel_value *value = keel_value_of(table->target, cell);
        if (value ? value->absence >= absence : cell.bits == keel_box(KEEL_CELL_EMPTY).bits) {
            if (table->makes_features)
                table->lines.items[row] = -1;
            continue;
        }
        for (keel_column any = {0}; kept < row && any.slot < table->slots; any.slot++)
            *keel_cell_at(table, &any, kept) = *keel_cell_at(table, &any, row);
        kept++;
    }
    int64_t dropped = table->rows - kept;
    table->rows = kept;
    return dropped;
}

void keel_table_clear(keel_table *table) {
    clear_rows(table);
    for (int64_t i = 0; table->columns && i < table->width; i++)
        keel_free(table->memory, table->columns[i].values.items);
    keel_cell_scratch_clear(table->memory, &table->scratch);
    keel_free(table->memory, table->chunks.items);
    keel_free(table->memory, table->lines.items);
    keel_free(table->memory, table->columns);
}
