#include "data/workbook/sheet.h"

#include "base/ascii.h"
#include "data/messages.h"
#include "features/cell.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    /* Excel's own limit; and 16 times its other, as LibreOffice allows. */
    MOST_COLUMNS = 1 << 14,
    MOST_ROWS = 1 << 24,
    LONGEST_ROW = 1 << 26,
    LETTERS = 26
};

/* By the attribute t. Any other type is a text. */
enum {
    NUMBER = 'n',
    SHARED_STRING = 's',
    BOOLEAN = 'b',
    DATE = 'd',
    TEXT = 't'
};

keel_column_letters keel_letters_of_column(int64_t column) {
    keel_column_letters letters = {""};
    for (; column >= 0; column = column / LETTERS - 1) {
        memmove(letters.text + 1, letters.text, sizeof letters.text - 2);
        letters.text[0] = (char)('A' + column % LETTERS);
    }
    return letters;
}

bool keel_refuse_cell(const keel_sheet *sheet, int64_t column, const char *cause) {
    return KEEL_BAD_DATA(sheet->memory, "%s: sheet \"%s\", cell %s%" PRId64 ": %s",
                         sheet->book->archive.path, sheet->book->sheet.items,
                         keel_letters_of_column(column).text, sheet->number, cause);
}

/* Each moves past what it reads, and stops once that is beyond the limit. */
static int64_t read_column(const char **at) {
    int64_t column = 0;
    for (; keel_is_letter(**at) && column <= MOST_COLUMNS; ++*at)
        column = LETTERS * column + keel_small_letter(**at) - 'a' + 1;
    return column - 1;
}

static int64_t read_digits(const char **at) {
    int64_t number = 0;
    for (; keel_is_digit(**at) && number <= INT32_MAX; ++*at)
        number = 10 * number + **at - '0';
    return number;
}

static void open_row(keel_sheet *sheet, const char **attributes) {
    const char *given = keel_xml_attribute(attributes, "r");
    int64_t last = sheet->number;
    sheet->number = *given ? read_digits(&given) : last + 1;
    sheet->column = -1;
    keel_empty_row(&sheet->row);
    if (sheet->number <= last || sheet->number > MOST_ROWS)
        keel_refuse_cell(sheet, 0,
                         sheet->number <= last ? "the sheet is damaged: its rows are out of order"
                                               : "the row is past the limit of 16,777,216");
}

static void open_cell(keel_sheet *sheet, const char **attributes) {
    const char *place = "", *type = "", *style = "";
    for (; *attributes; attributes += 2) {
        int name = attributes[0][1] ? 0 : attributes[0][0];
        place = name == 'r' ? attributes[1] : place;
        type = name == 't' ? attributes[1] : type;
        style = name == 's' ? attributes[1] : style;
    }
    sheet->column = keel_is_letter(*place) ? read_column(&place) : sheet->column + 1;
    sheet->type = (char)(!*type ? NUMBER : type[1] ? TEXT : *type);
    int64_t index = read_digits(&style);
    const keel_cell_styles *styles = &sheet->book->styles;
    sheet->style = index < styles->count ? styles->items[index] : (keel_cell_style){0};
    sheet->has_formula = sheet->has_value = false;
    sheet->value.count = 0;
    if (sheet->column >= MOST_COLUMNS)
        keel_refuse_cell(sheet, sheet->column, "the column is past the limit of 16,384");
}

/* The depths are those of worksheet, sheetData, row, c, and then v, f or is. */
static void open_element(keel_xml *xml, const char *name, const char **attributes) {
    keel_sheet *sheet = xml->user;
    if (xml->depth == 2) {
        xml->skips = strcmp(name, "sheetData") != 0;
    } else if (xml->depth == 3 || xml->depth == 4) {
        xml->skips = strcmp(name, xml->depth == 3 ? "row" : "c") != 0;
        if (!xml->skips)
            (xml->depth == 3 ? open_row : open_cell)(sheet, attributes);
    } else if (xml->depth == 5) {
        bool is_inline = strcmp(name, "is") == 0, is_value = strcmp(name, "v") == 0;
        sheet->has_formula |= strcmp(name, "f") == 0;
        sheet->has_value |= is_inline || is_value;
        xml->skips = !is_inline && !is_value;
        xml->text = is_value ? &sheet->value : NULL;
        if (is_inline) {
            sheet->type = TEXT;
            sheet->value.count = 0;
        }
    } else if (xml->depth > 5) {
        keel_xml_take_string(xml, name, &sheet->value);
    }
}

/* openpyxl stores no result for a formula. XlsxWriter stores 0, and asks for a calculation. */
static bool lacks_result(keel_sheet *sheet, const char *value) {
    if (!sheet->has_formula)
        return false;
    if (!sheet->has_value || (sheet->type == NUMBER && !*value))
        return true;
    sheet->has_calculated |= strcmp(value, "0") != 0;
    return sheet->book->awaits_calculation && !sheet->has_calculated;
}

static bool put(keel_sheet *sheet, keel_packed_kind kind, const char *text) {
    return keel_put_cell(&sheet->row, sheet->column, kind, keel_span_of(text)) &&
           (sheet->row.characters.count <= LONGEST_ROW ||
            keel_refuse_cell(sheet, sheet->column, "the row is longer than the limit of 64 MiB"));
}

static bool close_cell(keel_sheet *sheet) {
    const keel_workbook *book = sheet->book;
    keel_shown_number shown;
    if (sheet->type == TEXT)
        keel_unescape_string(&sheet->value, 0);
    keel_span trimmed = keel_trim((keel_span){sheet->value.items, (size_t)sheet->value.count});
    if (sheet->type != TEXT && trimmed.length > 0)
        ((char *)trimmed.text)[trimmed.length] = '\0';
    const char *value = trimmed.length == 0   ? ""
                        : sheet->type == TEXT ? sheet->value.items
                                              : trimmed.text;
    if (lacks_result(sheet, value))
        return put(sheet, KEEL_PACKED_FORMULA, "#N/A");
    if (!*value)
        return true;
    if (sheet->type == SHARED_STRING) {
        int64_t index = read_digits(&value);
        return *value || index >= book->strings.count
                   ? keel_refuse_cell(sheet, sheet->column,
                                      "the workbook is damaged: it lacks the cell's text")
                   : put(sheet, KEEL_PACKED_TEXT,
                         book->characters.items + book->strings.items[index]);
    }
    if (sheet->type == BOOLEAN)
        return put(sheet, KEEL_PACKED_TEXT, keel_xml_is_true(value) ? "TRUE" : "FALSE");
    if (sheet->type == DATE && keel_show_date(value, sheet->style, &shown))
        return put(sheet, KEEL_PACKED_TEXT, shown.text);
    if (sheet->type == NUMBER &&
        keel_show_number(value, sheet->style, book->counts_from_1904, &shown))
        return put(sheet, shown.is_plain ? KEEL_PACKED_NUMBER : KEEL_PACKED_TEXT, shown.text);
    return put(sheet, KEEL_PACKED_TEXT, value);
}

static void start_merge(keel_sheet *sheet, const keel_merged_cells *merge) {
    if (merge->first_row != sheet->number || !keel_has_cell(&sheet->row, merge->column))
        return;
    while (sheet->merged.count <= merge->column)
        if (!KEEL_PUSH(sheet->memory, &sheet->merged, (keel_merged_value){0}))
            return;
    keel_merged_value *merged = &sheet->merged.items[merge->column];
    const char *cell = keel_loose_cell(&sheet->row, merge->column) - 1;
    merged->cell.count = 0;
    if (keel_text_add(sheet->memory, &merged->cell, cell, strlen(cell)))
        merged->last_row = merge->last_row;
}

static void fill_merged_cells(keel_sheet *sheet) {
    for (sheet->column = 0; sheet->column < sheet->merged.count; sheet->column++) {
        const keel_merged_value *merged = &sheet->merged.items[sheet->column];
        if (merged->last_row >= sheet->number && !keel_has_cell(&sheet->row, sheet->column) &&
            !put(sheet, (keel_packed_kind)*merged->cell.items, merged->cell.items + 1))
            return;
    }
    for (; sheet->next_merge < sheet->merges.count &&
           sheet->merges.items[sheet->next_merge].first_row <= sheet->number;
         sheet->next_merge++)
        start_merge(sheet, &sheet->merges.items[sheet->next_merge]);
}

static void close_element(keel_xml *xml, const char *name) {
    keel_sheet *sheet = xml->user;
    if (xml->depth == 4) {
        close_cell(sheet);
    } else if (xml->depth == 3 && sheet->row.starts.count > 0) {
        fill_merged_cells(sheet);
        keel_xml_pause(xml);
    }
}

/* A merge across columns is a title or a heading, which is not to be repeated. */
static void list_merges(keel_xml *xml, const char *name, const char **attributes) {
    keel_sheet *sheet = xml->user;
    xml->skips = xml->depth == 2 && strcmp(name, "mergeCells") != 0;
    const char *at = xml->depth == 3 ? keel_xml_attribute(attributes, "ref") : "";
    keel_merged_cells merge = {.column = read_column(&at)};
    merge.first_row = read_digits(&at);
    if (*at++ != ':' || merge.column < 0 || read_column(&at) != merge.column)
        return;
    merge.last_row = read_digits(&at);
    (void)KEEL_PUSH(sheet->memory, &sheet->merges, merge);
}

static int by_first_row(const void *first, const void *second) {
    const keel_merged_cells *a = first, *b = second;
    return (a->first_row > b->first_row) - (a->first_row < b->first_row);
}

bool keel_sheet_open(const keel_workbook *book, keel_sheet *sheet) {
    keel_memory *memory = book->archive.memory;
    *sheet =
        (keel_sheet){.memory = memory,
                     .book = book,
                     .xml = {&book->archive, book->part.items, open_element, close_element, sheet},
                     .row = {memory}};
    /* They are listed after all the rows. */
    keel_xml merges = {&book->archive, book->part.items, list_merges, .user = sheet};
    if (keel_xml_mentions(merges, "mergeCell") && keel_xml_read(merges) && sheet->merges.count > 0)
        qsort(sheet->merges.items, (size_t)sheet->merges.count, sizeof *sheet->merges.items,
              by_first_row);
    return keel_sheet_rewind(sheet);
}

bool keel_sheet_rewind(keel_sheet *sheet) {
    sheet->number = sheet->next_merge = 0;
    for (int64_t i = 0; i < sheet->merged.count; i++)
        sheet->merged.items[i].last_row = 0;
    return keel_xml_open(&sheet->xml);
}

bool keel_next_sheet_row(keel_sheet *sheet) {
    return keel_xml_run(&sheet->xml);
}

void keel_sheet_close(keel_sheet *sheet) {
    if (!sheet->memory)
        return;
    keel_xml_close(&sheet->xml);
    keel_loose_row_clear(&sheet->row);
    for (int64_t i = 0; i < sheet->merged.count; i++)
        keel_free(sheet->memory, sheet->merged.items[i].cell.items);
    keel_free(sheet->memory, sheet->merged.items);
    keel_free(sheet->memory, sheet->merges.items);
    keel_free(sheet->memory, sheet->value.items);
}
