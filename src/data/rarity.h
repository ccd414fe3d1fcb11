/* How unlikely it is that chance gives a row's values again, judged by a sample of the rows. */
#ifndef KEEL_DATA_RARITY_H
#define KEEL_DATA_RARITY_H

#include "data/duplicates.h"

typedef struct keel_rarity {
    int64_t rows, column_count; /* of the sample */
    struct keel_rarity_column *columns;
    double *values; /* each column's, in rising order */
} keel_rarity;

/* Fills a zeroed struct, which must be cleared even after a failure. `scratch` takes `rows_at_once`
 * rows. */
void keel_sample_rarity(keel_memory *memory, const keel_row_reader *reader, int64_t rows_at_once,
                        double *scratch, keel_rarity *rarity);
void keel_rarity_clear(keel_memory *memory, keel_rarity *rarity);

/* Whether the chance of the row's first `count` values is at most 2 to the power of -`bits`. */
bool keel_is_rare(const keel_rarity *rarity, const double *row, int64_t count, double bits);

#endif
