/* An optimizer's running mean of squares. One that its dtype cannot hold is kept as minus its root.
 */
#ifndef KEEL_DEVICES_CPU_KERNELS_SQUARES_H
#define KEEL_DEVICES_CPU_KERNELS_SQUARES_H

#include "devices/cpu/kernels/lanes.h"

#include <float.h>

#define LARGEST_REAL ((real)(sizeof(real) == sizeof(float) ? FLT_MAX : DBL_MAX))

/* Where the plain formula does not hold: the mean was a root or below `least`, or has overflowed.
 */
INLINE mask is_out_of_range(vec old, vec next, vec least) {
    return vec_less(vec_smaller(old, LARGEST_REAL - next), least);
}

/* The root of decay * old + rate * x^2, with no square but that of a ratio below 1. */
INLINE vec follow_root(vec old, vec x, vec decay, vec rate) {
    vec zero = vec_splat(0);
    vec kept = vec_select(vec_less(old, zero), -old, vec_sqrt(vec_abs(old))) * vec_sqrt(decay),
        added = vec_abs(x) * vec_sqrt(rate), larger = vec_maximum(kept, added);
    vec ratio = vec_select(vec_equal(larger, zero), zero, vec_minimum(kept, added) / larger);
    return larger * vec_sqrt(vec_fma(ratio, ratio, vec_splat(1)));
}

INLINE vec square_or_root(vec root, vec least) {
    vec square = root * root;
    return vec_select(is_out_of_range(square, square, least), 0 - root, square);
}

INLINE vec follow_square(vec old, vec x, vec rate) {
    vec next = old * (1 - rate) + x * x * rate, zero = vec_splat(0);
    mask far = is_out_of_range(old, next, zero);
    if (!vec_any(far))
        return next;
    return vec_select(far, square_or_root(follow_root(old, x, 1 - rate, rate), zero), next);
}

#endif
