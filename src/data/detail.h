/* How unlikely it is that chance gives a row's values again, judged by a sample of the rows. */
#ifndef KEEL_DATA_DETAIL_H
#define KEEL_DATA_DETAIL_H

#include "data/copies.h"

typedef struct keel_detail {
    int64_t rows, column_count; /* of the sample */
    struct keel_detail_column *columns;
    double *values; /* each column's, in rising order */
} keel_detail;

/* Fills a zeroed struct, which must be cleared even after a failure. `room` takes `rows_at_once`
 * rows. */
void keel_study_detail(keel_memory *memory, const keel_row_reader *reader, int64_t rows_at_once,
                       double *room, keel_detail *detail);
void keel_detail_clear(keel_memory *memory, keel_detail *detail);

/* Whether the chance of the row's first `count` values is at most 2 to the power of -`bits`. */
bool keel_has_detail(const keel_detail *detail, const double *row, int64_t count, double bits);

#endif
