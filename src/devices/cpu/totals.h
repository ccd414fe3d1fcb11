/* The running results of a reduction. Floats are kept in f64, so error does not grow with length.
 */
#ifndef KEEL_DEVICES_CPU_TOTALS_H
#define KEEL_DEVICES_CPU_TOTALS_H

#include "devices/cpu/routine.h"

typedef struct keel_totals {
    union {
        double reals[KEEL_BLOCK];
        int64_t integers[KEEL_BLOCK];
    };
    int64_t positions[KEEL_BLOCK]; /* of the extremes, for the arg folds */
} keel_totals;

/* How values of one dtype, f32, f64 or i64, are folded. */
typedef struct keel_folder {
    const keel_kernels *kernels;
    keel_fold fold;
    keel_dtype dtype;
} keel_folder;

/* `position` is that of the first value to come. */
void keel_totals_start(const keel_folder *folder, keel_totals *totals, int64_t count,
                       int64_t position);

/* Folds values at successive positions into one total. */
void keel_totals_fold_run(const keel_folder *folder, keel_totals *totals, int64_t index,
                          const void *values, int64_t count, int64_t position);

/* Folds value i into total i, all at one position. */
void keel_totals_fold_each(const keel_folder *folder, keel_totals *totals, const void *values,
                           int64_t count, int64_t position);

/* Folds in the totals of later positions. */
void keel_totals_merge(const keel_folder *folder, keel_totals *totals, const keel_totals *later,
                       int64_t count);

/* Writes the results, `stride` elements apart. */
void keel_totals_write(const keel_folder *folder, keel_totals *totals, int64_t count,
                       double divisor, void *destination, keel_dtype dtype, int64_t stride);

#endif
