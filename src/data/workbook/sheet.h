/* The rows of a workbook's sheet, one at a time. */
#ifndef KEEL_DATA_WORKBOOK_SHEET_H
#define KEEL_DATA_WORKBOOK_SHEET_H

#include "data/table/converter.h"
#include "data/workbook/workbook.h"
#include "data/workbook/xml.h"

/* Cells of one column that are merged. Each gets the value of the first. */
typedef struct keel_merged_cells {
    int64_t column, first_row, last_row;
} keel_merged_cells;

typedef struct keel_merged_value {
    int64_t last_row;
    keel_text cell; /* its kind, and its text */
} keel_merged_value;

typedef struct keel_sheet {
    keel_memory *memory;
    const keel_workbook *book;
    keel_xml xml;
    keel_loose_row row;
    int64_t number; /* of that, from 1 */

    /* The cell that is being read. */
    int64_t column;
    char type;
    keel_cell_style style;
    bool has_formula, has_value;
    keel_text value;

    bool has_calculated; /* a formula has had a result other than 0 */
    KEEL_ARRAY(keel_merged_cells) merges;
    int64_t next_merge;
    KEEL_ARRAY(keel_merged_value) merged; /* by column */
} keel_sheet;

/* Fills the struct, which must be closed even after a failure. */
bool keel_sheet_open(const keel_workbook *book, keel_sheet *sheet);
bool keel_sheet_rewind(keel_sheet *sheet);
void keel_sheet_close(keel_sheet *sheet);

/* Moves to the next row that has a value. False at the end, or after an error. */
bool keel_next_sheet_row(keel_sheet *sheet);

/* Raises an error about that column of the row. */
bool keel_refuse_cell(const keel_sheet *sheet, int64_t column, const char *cause);

typedef struct keel_column_letters {
    char text[16];
} keel_column_letters;

/* Of a column that is counted from 0. */
keel_column_letters keel_letters_of_column(int64_t column);

#endif
