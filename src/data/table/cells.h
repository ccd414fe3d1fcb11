/* The text of every cell of a table's columns, as the file has it, from which rows of features are
 * fitted and made. */
#ifndef KEEL_DATA_TABLE_CELLS_H
#define KEEL_DATA_TABLE_CELLS_H

#include "base/text.h"

/* C strings end to end, in pieces. A zeroed one is empty. */
typedef struct keel_cell_texts {
    KEEL_ARRAY(keel_text) pieces;
} keel_cell_texts;

/* By row of the file: its line, or -1 once the row is dropped. */
typedef KEEL_ARRAY(int64_t) keel_row_lines;

bool keel_add_cell_text(keel_memory *memory, keel_cell_texts *texts, keel_span cell);
void keel_cell_texts_clear(keel_memory *memory, keel_cell_texts *texts);

/* Start it with the first two fields. */
typedef struct keel_cell_cursor {
    keel_cell_texts *texts;
    const keel_row_lines *lines;
    keel_span cell; /* the current one, which has a terminator */
    int64_t line;
    int64_t row, piece, at;
} keel_cell_cursor;

/* Goes to the next row that is not dropped. False at the end. */
bool keel_next_cell(keel_cell_cursor *cursor);

/* Frees the pieces that lie before the current cell. */
void keel_free_passed_cells(keel_memory *memory, const keel_cell_cursor *cursor);

#endif
