/* Telling a table's rows of data from its notes, comments, totals and empty rows. */
#include "base/ascii.h"
#include "data/messages.h"
#include "data/table/records.h"
#include "features/cell.h"

#include <inttypes.h>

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
    if (records->scanner.cells.count == 1)
        return true;
    if ((records->owes_rows || records->has_texts) &&
        records->scanner.cells.count >= layout->width && !layout->columns[0].is_numeric)
        return false;
    if (reads_like_note(cell) ||
        (!records->is_of_format_1 && !records->owes_rows && *cell.text == '#'))
        return true;
    int64_t spaces = 0;
    for (size_t i = 0; i < cell.length; i++)
        spaces += cell.text[i] == ' ';
    return records->has_model ? spaces >= 2 && layout->columns[0].is_numeric
                              : spaces >= 2 || (layout->columns[0].is_numeric &&
                                                keel_cell_absence(cell) == KEEL_PRESENT);
}

/* A full row is data, whatever it starts with. */
static bool is_comment(const keel_records *records) {
    const keel_scanner *scanner = &records->scanner;
    keel_span first = scanner->cells.items[0];
    if (first.length == 0 || *first.text != '#')
        return false;
    if (records->is_of_format_1)
        return scanner->cells.count != records->layout.sample.width ||
               (first.length > 1 && first.text[1] == ' ');
    return scanner->cells.count < records->layout.width ||
           !is_empty_from(scanner, records->layout.width);
}

bool keel_is_named_like_total(keel_span cell) {
    static const char *const names[] = {"total", "totals", "grand total", "sum", "summe", "gesamt"};
    if (cell.length == 0 || (unsigned)(*cell.text - '0') < 10)
        return false;
    cell = keel_trim(cell);
    for (int i = 0; i < KEEL_COUNT(names); i++)
        if (cell.length == strlen(names[i]) &&
            keel_strncasecmp(cell.text, names[i], cell.length) == 0)
            return true;
    return false;
}

/* Whether the row is unlike those of the sample, as a total is: it has a name among numbers, an
 * empty cell, or a number larger than any above it. */
static bool stands_out(const keel_records *records) {
    const keel_layout *layout = &records->layout;
    const keel_sample *sample = &layout->sample;
    if (layout->columns[0].is_numeric || records->scanner.cells.count < layout->width)
        return true;
    for (int64_t column = 1; column < layout->width; column++) {
        keel_span cell = keel_trim(records->scanner.cells.items[column]);
        char mark = layout->columns[column].mark;
        double size = fabs(keel_number_under(cell, mark, '.'));
        bool is_largest = !isnan(size);
        for (int64_t row = layout->first_row; is_largest && row < sample->rows.count &&
                                              sample->rows.items[row].line < records->scanner.line;
             row++)
            is_largest =
                !(fabs(keel_number_under(keel_span_of(keel_sample_cell(sample, row, column)), mark,
                                         '.')) >= size);
        if (is_largest || cell.length == 0)
            return true;
    }
    return false;
}

/* Whether a row with several cells filled comes later in the text that has been read. */
static bool data_follows(const keel_records *records) {
    const keel_scanner *scanner = &records->scanner;
    if (records->is_of_format_1 && !scanner->is_packed)
        return !records->ended ||
               strspn(scanner->at, "\r\n\t ,;|") < (size_t)(scanner->end - scanner->at);
    keel_scanner ahead = {.memory = records->memory,
                          .separator = scanner->separator,
                          .at = scanner->at,
                          .end = scanner->end,
                          .is_packed = scanner->is_packed};
    bool follows = false;
    while (!follows && keel_scan_record(&ahead))
        follows = ahead.cells.count >= records->layout.width && !is_empty_from(&ahead, 1);
    keel_scanner_clear(&ahead);
    return follows;
}

static bool may_be_total(const keel_records *records) {
    return !records->owes_rows && !records->has_value_like_total &&
           keel_is_named_like_total(records->scanner.cells.items[0]);
}

bool keel_needs_to_see_more(const keel_records *records) {
    return !records->ended && may_be_total(records) && !data_follows(records);
}

/* The last row of data, if it has a name such as Total that no other has. */
static bool is_total(keel_records *records) {
    if (!may_be_total(records))
        return false;
    if (!data_follows(records))
        return records->is_of_format_1 || stands_out(records);
    records->has_value_like_total = !records->is_of_format_1;
    return false;
}

/* In a table of one column, a missing value is a blank line, or two quotes. */
static bool empty_row_counts(keel_records *records) {
    const keel_scanner *scanner = &records->scanner;
    keel_span first = scanner->cells.items[0];
    if (records->owes_rows && (scanner->cells.count > 1 || records->layout.sample.width == 1))
        return true;
    records->empty_rows += scanner->cells.count > 1;
    return records->layout.width == 1 && first.text > records->text.items && first.text[-1] == '"';
}

/* Gives a row that has no text all its cells. */
static bool fill_empty_row(keel_records *records) {
    keel_scanner *scanner = &records->scanner;
    while (scanner->cells.count < records->layout.width)
        if (!KEEL_PUSH(records->memory, &scanner->cells, (keel_span){scanner->at, 0}))
            return false;
    return true;
}

static bool refuse_width(const keel_records *records, int64_t line, int64_t count) {
    const keel_layout *layout = &records->layout;
    return KEEL_BAD_DATA(
        records->memory, "%s:%" PRId64 ": the row has %" PRId64 " cell%s, but %s %" PRId64 "%s",
        records->path, line, count, keel_plural(count),
        layout->header_row >= 0 ? "the header has" : "the others have", layout->width,
        count > layout->width && !records->converter
            ? "; a cell that holds the separator needs quotes"
            : "");
}

bool keel_holds_data(keel_records *records) {
    const keel_scanner *scanner = &records->scanner;
    int64_t count = scanner->cells.count, width = records->layout.width;
    keel_span first = scanner->cells.items[0];
    if (scanner->line < records->first_line)
        return false;
    bool is_lone = is_empty_from(scanner, 1), is_short = count < width;
    if (is_lone && keel_trim(first).length == 0)
        return empty_row_counts(records) && fill_empty_row(records);
    if (scanner->line < records->filled_line && (is_short || !is_empty_from(scanner, width)))
        return false;
    bool is_footnote = is_lone ? is_note(records) : is_short && reads_like_note(first);
    /* A short one may be a broken row. It is a footer if no data follows. */
    if (is_footnote && is_short && !is_comment(records) && !records->note_line)
        records->note_line = scanner->line;
    if (is_footnote || is_comment(records) || is_total(records)) {
        records->notes++;
        return false;
    }
    if (is_short || (count > width && !is_empty_from(scanner, width)))
        return refuse_width(records, scanner->line, count);
    if (records->note_line)
        return KEEL_BAD_DATA(records->memory,
                             "%s:%" PRId64 ": the row has too few cells; the others have %" PRId64,
                             records->path, records->note_line, width);
    /* In one column of words, the header's name may be a value too. */
    return (records->owes_rows && width == 1 && !records->layout.columns[0].is_numeric) ||
           !repeats_header(records);
}
