/* Reading a table's rows into memory. */
#include "base/cell.h"
#include "base/integer.h"
#include "datasets/messages.h"
#include "datasets/table/short_number.h"
#include "datasets/table/table.h"

#include <math.h>

enum {
    /* With the allocator's header, a little under 4 MB: a mapping that is given back when freed. */
    CHUNK_CELLS = (1 << 20) - 1024,
    MOST_KEY_BYTES = 1 << 22
};

int64_t keel_list_value(keel_memory *memory, keel_values *values, keel_span key, int64_t line) {
    int64_t number = keel_lexicon_find(&values->keys, key);
    if (number >= 0)
        return number;
    int absence = line > 0 ? (int)keel_cell_absence(key) : KEEL_PRESENT;
    if (absence == KEEL_PRESENT && (values->values.count >= KEEL_MOST_CLASSES ||
                                    values->keys.characters.count > MOST_KEY_BYTES)) {
        values->overflowed = true;
        return KEEL_CELL_UNLISTED;
    }
    if (!KEEL_PUSH(memory, &values->values, (keel_value){line, .absence = absence}))
        return KEEL_CELL_UNLISTED;
    return keel_lexicon_add(memory, &values->keys, key);
}

static keel_cell read_unusual(keel_table *table, keel_column *column, keel_span cell,
                              int64_t line) {
    double value;
    cell = keel_trim(cell);
    if (cell.length == 0)
        return keel_box(KEEL_CELL_EMPTY);
    bool is_number = keel_read_number(cell, column->mark, &value);
    /* The first mark of a column may come only after the sample. */
    if (!is_number && !column->mark_is_settled &&
        keel_read_number(cell, keel_other_mark(column->mark), &value)) {
        column->mark = keel_other_mark(column->mark);
        column->mark_is_settled = is_number = true;
    }
    if (is_number && fabsf((float)value) < column->largest_number)
        return (keel_cell){(float)value};
    return keel_box(keel_list_value(table->memory, &column->texts, cell, line));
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
    const keel_span *cells = scanner->cells.items;
    for (int64_t i = 0; i < table->width; i++) {
        keel_column *column = &table->columns[i];
        if (column->slot < 0)
            continue;
        keel_cell *cell = &row[column->slot * table->chunk_rows];
        if (!keel_read_short_number(cells[i], column->mark, &cell->number) ||
            fabsf(cell->number) >= column->largest_number)
            *cell = read_unusual(table, column, cells[i], scanner->line);
    }
    keel_values *labels = &table->labels.texts;
    row[table->labels.slot * table->chunk_rows] = keel_box(
        labels->overflowed
            ? KEEL_CELL_UNLISTED
            : keel_list_value(table->memory, labels,
                              keel_trim(cells[table->target - table->columns]), scanner->line));
    table->rows++;
    return true;
}

bool keel_read_rows(keel_table *table, keel_records *records) {
    for (keel_column *column = table->columns; column < table->columns + table->width; column++) {
        column->slot = column->kind == KEEL_COLUMN_IGNORED ? -1 : table->slots++;
        column->largest_number =
            column->kind == KEEL_COLUMN_CATEGORY ? KEEL_LARGEST_EXACT : INFINITY;
    }
    table->labels.slot = table->slots++;
    /* An odd number of cache lines to a slot, so that the slots do not compete for the same sets.
     */
    table->chunk_rows = 16 * ((keel_larger(CHUNK_CELLS / table->slots / 16, 1) - 1) | 1);
    for (int64_t in_chunk = 0;
         keel_next_record(records) && add_row(table, &records->scanner, in_chunk);) {
        in_chunk = in_chunk + 1 < table->chunk_rows ? in_chunk + 1 : 0;
        if (in_chunk == 0)
            keel_text_file_note_held(records->file,
                                     table->rows * table->slots * (int64_t)sizeof(keel_cell));
    }
    return keel_sound(table->memory);
}

int64_t keel_drop_rows(keel_table *table, int absence) {
    const keel_values *texts = &table->target->texts;
    int64_t kept = 0;
    for (int64_t row = 0; row < table->rows; row++) {
        keel_cell cell = *keel_cell_at(table, table->target, row);
        int64_t text = keel_is_boxed(cell) ? keel_unbox(cell) : KEEL_CELL_UNLISTED;
        if (text == KEEL_CELL_EMPTY || (text >= 0 && texts->values.items[text].absence >= absence))
            continue;
        for (keel_column any = {0}; kept < row && any.slot < table->slots; any.slot++)
            *keel_cell_at(table, &any, kept) = *keel_cell_at(table, &any, row);
        kept++;
    }
    int64_t dropped = table->rows - kept;
    table->rows = kept;
    return dropped;
}

static void clear_column(keel_memory *memory, keel_column *column) {
    keel_lexicon_free(memory, &column->texts.keys);
    keel_lexicon_free(memory, &column->numbers.keys);
    keel_free(memory, column->texts.values.items);
    keel_free(memory, column->numbers.values.items);
}

void keel_table_clear(keel_table *table) {
    for (int64_t i = 0; table->columns && i < table->width; i++)
        clear_column(table->memory, &table->columns[i]);
    clear_column(table->memory, &table->labels);
    for (int64_t i = 0; i < table->chunks.count; i++)
        keel_free(table->memory, table->chunks.items[i]);
    keel_free(table->memory, table->chunks.items);
    keel_free(table->memory, table->columns);
}
