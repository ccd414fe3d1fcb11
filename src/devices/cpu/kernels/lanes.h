/* What the kernels build on a vector header: partial vectors, and comparisons that keep NaN. */
#ifndef KEEL_DEVICES_CPU_KERNELS_LANES_H
#define KEEL_DEVICES_CPU_KERNELS_LANES_H

#include "base/integer.h"
#include "devices/cpu/kernels.h"

#include <math.h>
#include <string.h>

/* Runs the statements for each vector of `count` reals, with `i` at its first element and `lanes`
 * as its length. That is the constant LANES until the last, so full vectors pay for no mask. */
#define EACH_VECTOR(count, ...)                                                                    \
    do {                                                                                           \
        int64_t i = 0;                                                                             \
        for (; i + LANES <= (count); i += LANES) {                                                 \
            const int64_t lanes = LANES;                                                           \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
        if (i < (count)) {                                                                         \
            const int64_t lanes = (count)-i;                                                       \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
    } while (0)

/* A loop of a constant count, unrolled whole so that arrays which it indexes become registers. */
#define EACH_BELOW(index, count)                                                                   \
    _Pragma("GCC unroll 32") for (int64_t(index) = 0; (index) < (count); (index)++)

/* vec_fma for a loop whose sums fill the registers. A vector header may make it keep
 * the sum's own, where a compiler would shift the sums around and spill them. */
#ifndef vec_fma_into
#define vec_fma_into vec_fma
#endif

INLINE vec load(const real *source, int64_t lanes) {
    return lanes == LANES ? vec_load(source) : vec_load_first(source, lanes);
}

INLINE void store(real *destination, vec x, int64_t lanes) {
    if (lanes == LANES)
        vec_store(destination, x);
    else
        vec_store_first(destination, x, lanes);
}

/* The reals that lie `stride` apart. */
INLINE vec vec_gather(const real *source, int64_t stride) {
    union {
        vec whole;
        real lanes[LANES];
    } made;
    EACH_BELOW(lane, LANES) {
        made.lanes[lane] = source[lane * stride];
    }
    return made.whole;
}

/* `x` in the first lanes, and `filler` in the rest. */
INLINE vec pad(vec x, int64_t lanes, real filler) {
    static const real positions[KEEL_MAX_LANES] = {0, 1, 2,  3,  4,  5,  6,  7,
                                                   8, 9, 10, 11, 12, 13, 14, 15};
    if (lanes == LANES)
        return x;
    return vec_select(vec_less(vec_load(positions), vec_splat((real)lanes)), x, vec_splat(filler));
}

INLINE vec as_number(mask condition) {
    return vec_select(condition, vec_splat(1), vec_splat(0));
}

INLINE vec vec_maximum(vec a, vec b) {
    return vec_select(vec_equal(a, a), vec_larger(a, b), a);
}

INLINE vec vec_minimum(vec a, vec b) {
    return vec_select(vec_equal(a, a), vec_smaller(a, b), a);
}

/* Applies a function of the C library to each lane. */
INLINE vec by_lane(real (*function)(real, real), vec a, vec b) {
    real left[LANES], right[LANES];
    vec_store(left, a);
    vec_store(right, b);
    for (int lane = 0; lane < LANES; lane++)
        left[lane] = function(left[lane], right[lane]);
    return vec_load(left);
}

#endif
