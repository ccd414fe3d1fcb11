/* Tables that are not delimited text: workbooks and JSON. A converter packs their rows for the
 * scanner, and from there on they are read as the CSV of the same cells is. */
#ifndef KEEL_DATA_TABLE_CONVERTER_H
#define KEEL_DATA_TABLE_CONVERTER_H

#include "data/table/layout.h"
#include "data/text_file.h"

typedef struct keel_converter {
    /* Appends one row or more. False at the end, or after an error. */
    bool (*add_rows)(struct keel_converter *self, keel_text *packed);
    void (*close)(struct keel_converter *self);

    const char *origin;  /* as in: 5 rows of 3 columns, in JSON */
    const char *sheet;   /* or NULL */
    int64_t margin;      /* the sheet's columns before the table's first */
    double share;        /* of the sheet that has been read */
    bool counts_records; /* and not lines, which several of them share */
} keel_converter;

/* Each borrows the file, of which the first has read nothing yet. The second takes over what has
 * been read. NULL after an error. */
keel_converter *keel_convert_workbook(keel_memory *memory, const char *path, keel_text_file *file,
                                      const keel_layout_hints *hints);
keel_converter *keel_convert_json(keel_memory *memory, const char *path, keel_text_file *file,
                                  keel_text start, const keel_layout_hints *hints);

/* By its name, or by the start of its text, which is a C string. */
bool keel_is_json(const char *path, const char *start);

/* A row whose cells come in any order. Zeroed but for its memory, it is empty. */
typedef struct keel_loose_row {
    keel_memory *memory;
    keel_text characters;       /* of each cell: its keel_packed_kind, its text and a zero */
    KEEL_ARRAY(int64_t) starts; /* of those texts, by column; 0 for an empty cell */
} keel_loose_row;

/* An empty text makes no cell. */
bool keel_put_cell(keel_loose_row *row, int64_t column, keel_packed_kind kind, keel_span text);

static inline bool keel_has_cell(const keel_loose_row *row, int64_t column) {
    return column < row->starts.count && row->starts.items[column] > 0;
}

static inline const char *keel_loose_cell(const keel_loose_row *row, int64_t column) {
    return row->characters.items + row->starts.items[column];
}

static inline void keel_empty_row(keel_loose_row *row) {
    row->characters.count = row->starts.count = 0;
}

/* Appends the cells from `first` up to `end`, with empty ones up to `width` cells in all. */
bool keel_pack_row(const keel_loose_row *row, int64_t line, int64_t first, int64_t end,
                   int64_t width, keel_text *packed);
void keel_loose_row_clear(keel_loose_row *row);

#endif
