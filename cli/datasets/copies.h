/* Finding the rows of a data set that are copies of each other, and not equal by chance. */
#ifndef KEEL_CLI_DATASETS_COPIES_H
#define KEEL_CLI_DATASETS_COPIES_H

#include "base/memory.h"

/* A row is its inputs, and then any values that are regressed. NaN is a missing value. */
typedef struct keel_row_reader {
    int64_t rows, inputs, targets;
    const bool *is_category; /* by input; or NULL if none is */
    void (*read)(const struct keel_row_reader *reader, const int64_t *rows, int64_t count,
                 double *values);
    const void *user;
    int64_t class_count; /* or 0 */
} keel_row_reader;

/* For each row, the first row that it is a copy of, or else itself. NULL if no row is a copy. The
 * caller frees it. */
int64_t *keel_find_copies(keel_memory *memory, const keel_row_reader *reader);

#endif
