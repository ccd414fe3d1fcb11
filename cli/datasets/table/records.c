#include "datasets/table/records.h"

#include "base/cell.h"
#include "datasets/messages.h"

#include <inttypes.h>
#include <strings.h>

enum {
    SAMPLE_BYTES = 1 << 18,
    SAMPLE_LINES = 30,
    LONGEST_RECORD = 1 << 26
};

/* Where the whole lines end. A return at the very end may be half of a line end. */
static const char *end_of_lines(const keel_records *records) {
    const char *start = records->text.items, *end = start + records->text.count;
    if (records->ended)
        return end;
    while (end > start && end[-1] == '\r')
        end--;
    while (end > start && end[-1] != '\n' && end[-1] != '\r')
        end--;
    return end;
}

/* Keeps what has not been scanned, and reads at least as much again, so a long row stays linear. */
static bool read_more(keel_records *records) {
    keel_text *text = &records->text;
    keel_scanner *scanner = &records->scanner;
    if (scanner->at) {
        text->count -= scanner->at - text->items;
        memmove(text->items, scanner->at, (size_t)text->count);
    }
    if (text->count > LONGEST_RECORD)
        return KEEL_BAD_DATA(records->memory,
                             "%s:%" PRId64
                             ": the row is longer than the limit of %d bytes, or has a "
                             "quote that is never closed",
                             records->path, scanner->next_line, LONGEST_RECORD);
    for (int64_t goal = 2 * text->count + 1; text->count < goal && !records->ended;)
        records->ended = !keel_text_file_read(records->file, text);
    if (records->ended)
        keel_text_add(records->memory, text, "\n", 1);
    if (!keel_sound(records->memory) ||
        !KEEL_RESERVE(records->memory, text, text->count + KEEL_SCANNER_PADDING))
        return false;
    memset(text->items + text->count, 0, KEEL_SCANNER_PADDING);
    scanner->at = text->items;
    scanner->end = end_of_lines(records);
    return true;
}

static bool has_sample(const keel_records *records) {
    int64_t lines = 0;
    for (const char *at = records->scanner.at; at < records->scanner.end && lines < SAMPLE_LINES;
         at++)
        lines += *at == '\n' || (*at == '\r' && at[1] != '\n');
    return records->ended || (records->text.count >= SAMPLE_BYTES && lines >= SAMPLE_LINES) ||
           (lines > 1 && records->text.count > LONGEST_RECORD / 2);
}

bool keel_records_open(keel_memory *memory, const char *path, const keel_layout_hints *hints,
                       keel_records *records) {
    *records = (keel_records){memory, path, .scanner = {memory, .next_line = 1},
                              .has_model = hints->has_model,
                              .file = keel_text_file_open(memory, path, hints->decoding)};
    keel_scanner *scanner = &records->scanner;
    while (records->file && read_more(records) && !has_sample(records))
        continue;
    keel_layout *layout = &records->layout;
    if (!keel_sound(memory) ||
        !keel_find_layout(memory, path,
                          (keel_span){scanner->at, (size_t)(scanner->end - scanner->at)}, hints,
                          layout))
        return false;
    const keel_sample_row *rows = layout->sample.rows.items;
    scanner->separator = layout->sample.separator;
    records->first_line = layout->first_row < layout->sample.rows.count
                              ? rows[layout->first_row].line
                              : rows[layout->first_row - 1].line + 1;
    return true;
}

void keel_records_close(keel_records *records) {
    if (!records->memory)
        return;
    keel_layout_clear(&records->layout);
    keel_scanner_clear(&records->scanner);
    keel_text_file_close(records->file);
    keel_free(records->memory, records->text.items);
}

static bool is_empty_from(const keel_scanner *scanner, int64_t first) {
    for (int64_t i = scanner->cells.count - 1; i >= first; i--)
        if (keel_trim(scanner->cells.items[i]).length > 0)
            return false;
    return true;
}

static bool repeats_header(const keel_records *records) {
    const keel_layout *layout = &records->layout;
    for (int64_t i = layout->width - 1; i >= 0; i--)
        if (!keel_span_equal(keel_trim(records->scanner.cells.items[i]),
                             keel_span_of(layout->columns[i].title)))
            return false;
    return true;
}

static bool reads_like_note(keel_span cell) {
    return memmem(cell.text, cell.length, ": ", 2) != NULL;
}

/* Whether a row with only its first cell filled is a remark, and not a row of missing values. Where
 * each row is owed a prediction, it takes more. */
static bool is_note(const keel_records *records) {
    const keel_layout *layout = &records->layout;
    keel_span cell = keel_trim(records->scanner.cells.items[0]);
    if (layout->width < 2 || !isnan(keel_any_number(cell)))
        return false;
    if (records->scanner.cells.count == 1 || reads_like_note(cell))
        return true;
    int64_t spaces = 0;
    for (size_t i = 0; i < cell.length; i++)
        spaces += cell.text[i] == ' ';
    return records->has_model ? spaces >= 2 && layout->columns[0].is_numeric
                              : spaces >= 2 || (layout->columns[0].is_numeric &&
                                                keel_cell_absence(cell) == KEEL_PRESENT);
}

static bool is_comment(const keel_records *records) {
    keel_span first = records->scanner.cells.items[0];
    return first.length > 0 && *first.text == '#' &&
           (records->scanner.cells.count != records->layout.sample.width ||
            (first.length > 1 && first.text[1] == ' '));
}

/* The last row, if it has a name such as Total. */
static bool is_total(const keel_records *records) {
    static const char *const names[] = {"total", "totals", "grand total", "sum", "summe", "gesamt"};
    const keel_scanner *scanner = &records->scanner;
    if (!records->ended || strspn(scanner->at, "\r\n\t ,;|") < (size_t)(scanner->end - scanner->at))
        return false;
    keel_span first = keel_trim(scanner->cells.items[0]);
    for (int i = 0; i < KEEL_COUNT(names); i++)
        if (first.length == strlen(names[i]) &&
            strncasecmp(first.text, names[i], first.length) == 0)
            return true;
    return false;
}

static bool refuse_width(const keel_records *records, int64_t line, int64_t count) {
    const keel_layout *layout = &records->layout;
    return KEEL_BAD_DATA(
        records->memory, "%s:%" PRId64 ": the row has %" PRId64 " cell%s, but %s %" PRId64 "%s",
        records->path, line, count, keel_plural(count),
        layout->header_row >= 0 ? "the header has" : "the others have", layout->width,
        count > layout->width ? "; a cell that holds the separator needs quotes" : "");
}

static bool holds_data(keel_records *records) {
    const keel_scanner *scanner = &records->scanner;
    int64_t count = scanner->cells.count, width = records->layout.width;
    keel_span first = scanner->cells.items[0];
    if (scanner->line < records->first_line)
        return false;
    bool is_lone = is_empty_from(scanner, 1), is_short = count < width;
    if (is_lone && keel_trim(first).length == 0) {
        /* In a table of one column, a missing value is written as two quotes. */
        bool is_quoted = width == 1 && first.text > records->text.items && first.text[-1] == '"';
        records->empty_rows += count > 1;
        return is_quoted;
    }
    bool is_remark = is_lone ? is_note(records) : is_short && reads_like_note(first);
    /* A short one may be a broken row. It is a footer if no data follows. */
    if (is_remark && is_short && !is_comment(records) && !records->note_line)
        records->note_line = scanner->line;
    if (is_remark || is_comment(records) || is_total(records)) {
        records->notes++;
        return false;
    }
    if (is_short || (count > width && !is_empty_from(scanner, width)))
        return refuse_width(records, scanner->line, count);
    if (records->note_line)
        return KEEL_BAD_DATA(records->memory,
                             "%s:%" PRId64 ": the row has too few cells; the others have %" PRId64,
                             records->path, records->note_line, width);
    return !repeats_header(records);
}

bool keel_next_record(keel_records *records) {
    keel_scanner *scanner = &records->scanner;
    while (keel_sound(records->memory)) {
        if (keel_scan_record(scanner)) {
            if (holds_data(records))
                return true;
        } else if (records->ended) {
            return scanner->at < scanner->end &&
                   KEEL_BAD_DATA(records->memory,
                                 "%s:%" PRId64 ": the row opens a quote that is never closed",
                                 records->path, scanner->next_line);
        } else {
            read_more(records);
        }
    }
    return false;
}

void keel_remark_on_layout(const keel_records *records, int64_t rows) {
    const keel_layout *layout = &records->layout;
    char separator = layout->sample.separator;
    int64_t passed = layout->first_row - (layout->header_row >= 0) + records->notes;
    keel_text line = {0};
    keel_text_append(records->memory, &line,
                     "%s: %" PRId64 " row%s of %" PRId64 " columns, separated by %s", records->path,
                     rows, keel_plural(rows), layout->width,
                     separator == ','    ? "commas"
                     : separator == ';'  ? "semicolons"
                     : separator == '\t' ? "tabs"
                     : separator == ' '  ? "spaces"
                                         : (char[]){separator, 0});
    if (layout->header_row < 0)
        keel_text_append(records->memory, &line, "; no header (--header yes if there is one)");
    else
        keel_text_append(records->memory, &line, "; the header is line %" PRId64,
                         layout->sample.rows.items[layout->header_row].line);
    if (passed > 0)
        keel_text_append(records->memory, &line,
                         "; passed over %" PRId64 " line%s of titles, notes or totals", passed,
                         keel_plural(passed));
    if (records->empty_rows > 0)
        keel_text_append(records->memory, &line, "; passed over %" PRId64 " empty row%s",
                         records->empty_rows, keel_plural(records->empty_rows));
    if (layout->has_row_names)
        keel_text_append(
            records->memory, &line,
            "; the header has one name too few, so the first column is taken to name the rows");
    if (line.items)
        keel_remark(records->memory, "%s", line.items);
    keel_free(records->memory, line.items);
}
