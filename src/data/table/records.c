#include "data/table/records.h"

#include "base/integer.h"
#include "data/messages.h"

#include <inttypes.h>

enum {
    SAMPLE_BYTES = 1 << 18,
    SAMPLE_LINES = 30,
    PACKED_PIECE = 1 << 16,
    LONGEST_RECORD = 1 << 26,
    LONGEST_LINE_END = 3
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

/* False at the end, or after an error. */
static bool read_piece(keel_records *records) {
    keel_converter *converter = records->converter;
    if (!converter)
        return keel_text_file_read(records->file, &records->text);
    for (int64_t end = records->text.count + PACKED_PIECE; records->text.count < end;
         records->converted_rows++)
        if (!converter->add_rows(converter, &records->text))
            return false;
    return true;
}

/* Keeps what has not been scanned, and reads at least as much again, so a long row stays linear. */
static bool read_more(keel_records *records) {
    keel_text *text = &records->text;
    keel_scanner *scanner = &records->scanner;
    if (scanner->at) {
        text->count -= scanner->at - text->items;
        memmove(text->items, scanner->at, (size_t)text->count);
    }
    int64_t goal = keel_smaller(2 * text->count, keel_larger(text->count, LONGEST_RECORD + 2)) + 1;
    while (text->count < goal && !records->ended)
        records->ended = !read_piece(records);
    if (records->ended && text->count > 0 && !strchr("\r\n", text->items[text->count - 1]))
        keel_text_add(records->memory, text, "\n", 1);
    if (!keel_sound(records->memory) ||
        !KEEL_RESERVE(records->memory, text, text->count + KEEL_SCANNER_PADDING))
        return false;
    memset(text->items + text->count, 0, KEEL_SCANNER_PADDING);
    scanner->at = text->items;
    scanner->end = end_of_lines(records);
    scanner->is_at_end = records->ended;
    return true;
}

/* Of a row, or of as much of it as has been read. */
static bool check_length(const keel_records *records, const char *start, const char *end,
                         int64_t line) {
    for (int i = 0; i < LONGEST_LINE_END && end > start && strchr("\r\n", end[-1]); i++)
        end--;
    return end - start <= LONGEST_RECORD ||
           KEEL_BAD_DATA(records->memory,
                         "%s:%" PRId64 ": the row is longer than the limit of %d bytes, or has a "
                         "quote that is never closed",
                         records->path, line, LONGEST_RECORD);
}

/* One text may have thousands of lines. */
static bool has_sample(const keel_records *records) {
    if (records->converter)
        return records->ended || records->converted_rows >= KEEL_SAMPLE_ROWS ||
               records->text.count > LONGEST_RECORD / 2;
    int64_t lines = 0, rows = 0;
    bool is_quoted = false;
    for (const char *at = records->scanner.at; at < records->scanner.end && rows < SAMPLE_LINES;
         at++) {
        bool ends_line = *at == '\n' || (*at == '\r' && at[1] != '\n');
        is_quoted ^= records->has_texts && *at == '"';
        lines += ends_line;
        rows += ends_line && !is_quoted;
    }
    if (lines < SAMPLE_LINES && !check_length(records, records->scanner.end,
                                              records->text.items + records->text.count, lines + 1))
        return true;
    return records->ended || (records->text.count >= SAMPLE_BYTES && rows >= SAMPLE_LINES) ||
           (lines > 1 && records->text.count > LONGEST_RECORD / 2);
}

bool keel_records_open(keel_memory *memory, const char *path, const keel_layout_hints *hints,
                       keel_records *records) {
    *records = (keel_records){
        .memory = memory,
        .path = path,
        .scanner = {memory, .next_line = 1},
        .has_model = hints->has_model,
        .owes_rows = hints->owes_rows,
        .is_of_format_1 = keel_hints_format_1(hints),
        .has_texts = hints->has_texts,
        .keeper = hints->keeper,
        .file = hints->file ? hints->file : keel_text_file_open(memory, path, hints->decoding),
        .text = hints->start};
    keel_scanner *scanner = &records->scanner;
    if (!records->file || !keel_choose_converter(records, hints))
        return false;
    scanner->is_packed = records->converter != NULL;
    while (read_more(records) && !has_sample(records))
        continue;
    keel_layout *layout = &records->layout;
    if (!keel_sound(memory) ||
        !keel_find_layout(memory, path,
                          (keel_span){scanner->at, (size_t)(scanner->end - scanner->at)},
                          scanner->is_packed, hints, layout))
        return false;
    const keel_sample_row *rows = layout->sample.rows.items;
    scanner->separator = layout->sample.separator;
    scanner->may_lack_quoting = !records->is_of_format_1 && scanner->separator == '\t';
    records->first_line = records->filled_line = layout->first_row < layout->sample.rows.count
                                                     ? rows[layout->first_row].line
                                                     : rows[layout->first_row - 1].line + 1;
    /* The sample has no empty rows, and takes those that are nearly so for titles. */
    if (records->owes_rows)
        records->first_line = layout->header_row >= 0 ? rows[layout->first_row - 1].line + 1
                                                      : layout->sample.first_line;
    return keel_find_kept_columns(records->keeper, path, layout);
}

void keel_records_close(keel_records *records) {
    if (!records->memory)
        return;
    keel_place_error(records);
    if (records->converter)
        records->converter->close(records->converter);
    keel_layout_clear(&records->layout);
    keel_scanner_clear(&records->scanner);
    keel_text_file_close(records->file);
    keel_free(records->memory, records->text.items);
}

static bool find_record(keel_records *records) {
    keel_scanner *scanner = &records->scanner;
    while (keel_sound(records->memory)) {
        const char *start = scanner->at;
        if (keel_scan_record(scanner)) {
            if (!check_length(records, start, scanner->at, scanner->line))
                return false;
            if (records->text.count <= LONGEST_RECORD && keel_needs_to_see_more(records)) {
                scanner->at = start;
                scanner->next_line = scanner->line;
                read_more(records);
            } else if (keel_holds_data(records)) {
                if (records->converter && !keel_settle_packed_cells(records))
                    return false;
                keel_keep_cells(records->keeper, scanner->cells.items);
                return true;
            }
        } else if (records->ended) {
            return scanner->at < scanner->end &&
                   KEEL_BAD_DATA(records->memory,
                                 "%s:%" PRId64 ": the row opens a quote that is never closed",
                                 records->path, scanner->next_line);
        } else if (check_length(records, start, records->text.items + records->text.count,
                                scanner->next_line)) {
            read_more(records);
        }
    }
    return false;
}

bool keel_next_record(keel_records *records) {
    if (find_record(records))
        return true;
    keel_place_error(records);
    return false;
}

double keel_records_share(const keel_records *records) {
    const keel_converter *converter = records->converter;
    if (converter && converter->sheet)
        return converter->share;
    return keel_text_file_share(records->file,
                                records->text.items + records->text.count - records->scanner.at);
}

void keel_note_on_layout(const keel_records *records, int64_t rows) {
    const keel_layout *layout = &records->layout;
    const keel_converter *converter = records->converter;
    char separator = layout->sample.separator;
    int64_t passed = layout->first_row - (layout->header_row >= 0) + records->notes;
    keel_text line = {0};
    keel_text_append(records->memory, &line, "%s: %" PRId64 " row%s of %" PRId64 " column%s, %s%s",
                     records->path, rows, keel_plural(rows), layout->width,
                     keel_plural(layout->width), converter ? "" : "separated by ",
                     converter           ? converter->origin
                     : separator == ','  ? "commas"
                     : separator == ';'  ? "semicolons"
                     : separator == '\t' ? "tabs"
                     : separator == ' '  ? "spaces"
                                         : (char[]){separator, 0});
    if (layout->header_row < 0)
        keel_text_append(records->memory, &line, "; no header (--header yes if there is one)");
    else if (layout->sample.rows.items[layout->header_row].line != KEEL_LINE_OF_KEYS)
        keel_text_append(records->memory, &line, "; the header is %s %" PRId64,
                         converter ? "row" : "line",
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
        keel_add_note(records->memory, "%s", line.items);
    keel_free(records->memory, line.items);
}
