/* One line of a table, cut into cells. */
#ifndef KEEL_CLI_REPORT_ROW_H
#define KEEL_CLI_REPORT_ROW_H

#include "data/table/scanner.h"

enum {
    KEEL_AT_SPACES = ' ',
    KEEL_AT_WIDE_GAPS = '\0' /* two spaces or more */
};

/* A zeroed one is empty. */
typedef struct keel_row {
    keel_span *cells; /* trimmed, and without quotes; they last until the next split */
    int64_t count;
    keel_text line; /* a copy, in which lie all cells that were cut at spaces */
    keel_scanner scanner;
} keel_row;

/* What the reader of tables would cut the header by, spaces aside; or KEEL_AT_WIDE_GAPS. It empties
 * the row. */
char keel_row_separator(keel_memory *memory, keel_row *row, keel_span header);

void keel_row_split(keel_memory *memory, keel_row *row, keel_span line, char separator);
void keel_row_free(keel_memory *memory, keel_row *row);

/* Empty for a column that is negative, or that the row lacks. */
static inline keel_span keel_row_cell(const keel_row *row, int64_t column) {
    return column >= 0 && column < row->count ? row->cells[column] : keel_span_of("");
}

/* Whether the line is blank, or has only what tables are ruled with. */
bool keel_is_rule(keel_span line);

#endif
