/* What other ops share with the reductions. */
#ifndef KEEL_OPS_REDUCE_H
#define KEEL_OPS_REDUCE_H

#include "ops/map.h"

typedef struct keel_reduction_plan {
    unsigned axes;           /* a bit for each */
    int64_t count;           /* elements to a result */
    keel_shape kept, result; /* with the reduced axes at size 1; and as the caller gets it */
} keel_reduction_plan;

/* Checks a reduction's arguments, and fills in `plan`. */
bool keel_read_axes(const char *op, keel_tensor *x, int count, const int64_t *axes, bool keep,
                    keel_reduction_plan *plan);

/* The sum of all, over the least power of two that is not below their count. A ratio of two has the
 * bits of that of the sums, and neither overflows. */
keel_tensor *keel_scaled_sum(keel_tensor *x);

/* spread.c. For each result of a reduction of f32 or f64, with the axes kept: a power of two that
 * brings its values to where their squares, and those of their differences, fit the dtype. It is 1
 * for ordinary values, and has no gradient. */
keel_tensor *keel_choose_units(keel_tensor *x, int axis_count, const int64_t *axes);

/* The root, with a gradient of 0 at 0. */
keel_tensor *keel_root_with_flat_zero(keel_tensor *squares);

#endif
