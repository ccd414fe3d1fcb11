/* Sums and extremes of contiguous reals. */
#ifndef KEEL_DEVICES_CPU_KERNELS_FOLD_H
#define KEEL_DEVICES_CPU_KERNELS_FOLD_H

#include "devices/cpu/kernels/lanes.h"

INLINE vec vec_add(vec a, vec b) {
    return a + b;
}

INLINE vec add_probe(vec probe, vec x) {
    return vec_fma(x, vec_splat(0), probe);
}

/* Four chains hide the latency of the operation, and shorten each chain of roundings. */
INLINE vec fold_vectors(vec (*combine)(vec, vec), real identity, const real *x, int64_t count) {
    vec chains[4] = {vec_splat(identity), vec_splat(identity), vec_splat(identity),
                     vec_splat(identity)};
    const int64_t stride = (int64_t)4 * LANES;
    for (; count >= stride; x += stride, count -= stride) {
#pragma GCC unroll 4
        for (int64_t chain = 0; chain < 4; chain++)
            chains[chain] = combine(chains[chain], vec_load(x + chain * LANES));
    }
    EACH_VECTOR(count, chains[0] = combine(chains[0], pad(load(x + i, lanes), lanes, identity)));
    return combine(combine(chains[0], chains[1]), combine(chains[2], chains[3]));
}

INLINE real largest_lane(vec x) {
    /* The comparisons can drop a NaN, but the sum of the magnitudes cannot. */
    real probe = vec_sum(vec_abs(x));
    return isnan(probe) ? probe : vec_largest(x);
}

static real sum_of(const real *x, int64_t count) {
    return vec_sum(fold_vectors(vec_add, 0, x, count));
}

static real largest_of(const real *x, int64_t count) {
    return largest_lane(fold_vectors(vec_maximum, -INFINITY, x, count));
}

/* A part of a sum can overflow f32 where the whole, or its mean, does not. */
static double wide_sum_of(const real *x, int64_t count) {
    double sum = sum_of(x, count);
    if (isfinite(sum))
        return sum;
    sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += x[i];
    return sum;
}

static double fold(keel_fold how, const void *reals, int64_t count) {
    if (how == KEEL_FOLD_SUM)
        return wide_sum_of(reals, count);
    if (how == KEEL_FOLD_NONFINITE)
        return vec_sum(fold_vectors(add_probe, 0, reals, count));
    if (how == KEEL_FOLD_MAX)
        return largest_of(reals, count);
    return -largest_lane(-fold_vectors(vec_minimum, INFINITY, reals, count));
}

/* Plain loops, which the compiler vectorises for this instruction set. */
static void fold_each(keel_fold how, double *restrict totals, const void *restrict reals,
                      int64_t count) {
    const real *x = reals;
    if (how == KEEL_FOLD_SUM)
        for (int64_t i = 0; i < count; i++)
            totals[i] += x[i];
    else if (how == KEEL_FOLD_NONFINITE)
        for (int64_t i = 0; i < count; i++)
            totals[i] += 0 * x[i];
    else if (how == KEEL_FOLD_MAX)
        for (int64_t i = 0; i < count; i++)
            totals[i] = isgreater(x[i], totals[i]) | isnan(x[i]) ? x[i] : totals[i];
    else
        for (int64_t i = 0; i < count; i++)
            totals[i] = isless(x[i], totals[i]) | isnan(x[i]) ? x[i] : totals[i];
}

/* Sets the strip's flag if any sum of its first columns is not finite. */
static void check_strip(const keel_strip *strip, int64_t columns) {
    for (int64_t row = 0; row < strip->rows; row++)
        *strip->nonfinite |=
            fold(KEEL_FOLD_NONFINITE, (real *)strip->c + row * strip->c_stride, columns) != 0;
}

#endif
