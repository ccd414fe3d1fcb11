/* Finding where a table lies on its sheet, and giving all its rows one width. */
#include "base/integer.h"
#include "data/messages.h"
#include "data/workbook/sheet.h"

#include <inttypes.h>

enum {
    MEASURED_ROWS = 600,
    /* One shared string may fill every cell, and one far cell widens every row. */
    UNCHECKED_BYTES = 1 << 28,
    HIGHEST_RATIO = 1000
};

typedef struct framed_sheet {
    keel_converter converter;
    keel_workbook book;
    keel_sheet sheet;
    keel_text origin;
    int64_t top, width; /* the table's first full row, and its columns */
    int64_t last_row;   /* that was packed; or 0 */
    uint64_t bytes;     /* that were */
} framed_sheet;

typedef struct extent {
    int64_t number, first, filled;
} extent;

static extent extent_of(const keel_sheet *sheet) {
    extent row = {.number = sheet->number};
    for (int64_t column = sheet->row.starts.count - 1; column >= 0; column--) {
        row.filled += keel_has_cell(&sheet->row, column);
        row.first = keel_has_cell(&sheet->row, column) ? column : row.first;
    }
    return row;
}

/* Titles above the table, and lone notes, may stand further left than it does. */
static bool measure(framed_sheet *self, const keel_layout_hints *hints) {
    extent rows[MEASURED_ROWS];
    int64_t count = 0, reach = 0, most_filled = 0, first = 0;
    for (; count < MEASURED_ROWS && keel_next_sheet_row(&self->sheet); count++) {
        rows[count] = extent_of(&self->sheet);
        reach = keel_larger(reach, self->sheet.row.starts.count);
        most_filled = keel_larger(most_filled, rows[count].filled);
    }
    if (count == 0)
        return KEEL_BAD_DATA(self->sheet.memory, "%s: sheet \"%s\" is empty%s%s",
                             self->book.archive.path, self->book.sheet.items,
                             self->book.others.count ? "; --sheet may name " : "",
                             self->book.others.items);
    while (first + 1 < count && 2 * rows[first].filled <= most_filled)
        first++;
    int64_t margin = rows[first].first;
    for (int64_t i = first; i < count; i++)
        if (rows[i].filled > 1 || most_filled == 1)
            margin = keel_smaller(margin, rows[i].first);
    /* Where columns go by position, the first may have only gaps. */
    if (hints->has_model && !hints->model_had_header && keel_find_subset(hints, reach) >= 0)
        margin = 0;
    self->converter.margin = margin;
    self->top = rows[first].number;
    self->width = reach - margin;
    return keel_sheet_rewind(&self->sheet);
}

static bool pack_row(framed_sheet *self, keel_text *packed) {
    const keel_sheet *sheet = &self->sheet;
    int64_t margin = self->converter.margin;
    extent row = margin > 0 ? extent_of(sheet) : (extent){0};
    if (row.first >= margin)
        return keel_pack_row(&sheet->row, sheet->number, margin, sheet->row.starts.count,
                             self->width, packed);
    if (row.filled > 1 && sheet->number > self->top && sheet->row.starts.count > margin)
        return keel_refuse_cell(sheet, row.first,
                                "it lies left of the table; give its column a name, or clear it");
    return keel_pack_row(&sheet->row, sheet->number, row.first, row.first + 1, self->width, packed);
}

static bool add_rows(keel_converter *converter, keel_text *packed) {
    framed_sheet *self = (framed_sheet *)converter;
    keel_sheet *sheet = &self->sheet;
    int64_t before = packed->count;
    if (!keel_next_sheet_row(sheet))
        return false;
    /* An empty row between others is owed a prediction, as it is in CSV. */
    for (int64_t row = self->last_row + 1; self->last_row > 0 && row < sheet->number; row++)
        if (!keel_pack_row(&(keel_loose_row){sheet->memory}, row, 0, 0,
                           keel_smaller(self->width, 2), packed))
            return false;
    self->last_row = sheet->number;
    converter->share = (double)sheet->xml.done / (double)sheet->xml.size;
    if (!pack_row(self, packed))
        return false;
    self->bytes += (uint64_t)(packed->count - before);
    return self->bytes <= UNCHECKED_BYTES ||
           self->bytes / HIGHEST_RATIO <= self->book.archive.size ||
           KEEL_BAD_DATA(sheet->memory,
                         "%s:%" PRId64 ": the cells so far take more than the limit of %d times "
                         "the file's size; save the sheet as CSV",
                         self->book.archive.path, sheet->number, HIGHEST_RATIO);
}

static void close_workbook(keel_converter *converter) {
    framed_sheet *self = (framed_sheet *)converter;
    keel_memory *memory = self->book.archive.memory;
    keel_sheet_close(&self->sheet);
    keel_workbook_close(&self->book);
    keel_free(memory, self->origin.items);
    keel_free(memory, self);
}

keel_converter *keel_convert_workbook(keel_memory *memory, const char *path, keel_text_file *file,
                                      const keel_layout_hints *hints) {
    framed_sheet *self = keel_allocate_zeroed(memory, 1, sizeof *self);
    if (!self)
        return NULL;
    const char *wanted = hints->decoding ? hints->decoding->sheet : NULL;
    keel_workbook *book = &self->book;
    if (keel_workbook_open(memory, path, keel_text_file_take_archive(file), wanted, book) &&
        keel_sheet_open(book, &self->sheet) && measure(self, hints) &&
        keel_text_append(memory, &self->origin, "on sheet \"%s\"", book->sheet.items) && !wanted &&
        book->others.count > 0)
        keel_add_note(memory, "%s: read its sheet \"%s\"; --sheet may name %s", path,
                      book->sheet.items, book->others.items);
    self->converter.add_rows = add_rows;
    self->converter.close = close_workbook;
    self->converter.origin = self->origin.items;
    self->converter.sheet = book->sheet.items;
    if (keel_sound(memory))
        return &self->converter;
    close_workbook(&self->converter);
    return NULL;
}
