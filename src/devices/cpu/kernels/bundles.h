/* Several vectors, taken through each step of a formula together. One vector's steps wait for each
 * other, and a processor does not look far enough ahead to fill those waits with the next vector's.
 */
#ifndef KEEL_DEVICES_CPU_KERNELS_BUNDLES_H
#define KEEL_DEVICES_CPU_KERNELS_BUNDLES_H

#include "devices/cpu/kernels/lanes.h"

enum {
    BUNDLE = LANES > 1 ? 4 : 1,
    BUNDLE_LANES = BUNDLE * LANES
};

#define EACH_OF_BUNDLE(...) _Pragma("GCC unroll 4") for (int64_t j = 0; j < BUNDLE; j++) __VA_ARGS__

#ifdef KEEL_DEVICES_CPU_KERNELS_APPROXIMATIONS_H

INLINE void polynomials(vec *sums, const vec *x, const float *coefficients, int count) {
    EACH_OF_BUNDLE(sums[j] = vec_splat(coefficients[0]));
#pragma GCC unroll 16
    for (int i = 1; i < count; i++)
        EACH_OF_BUNDLE(sums[j] = vec_fma(sums[j], x[j], vec_splat(coefficients[i])));
}

/* exp in place, of values that are not positive. So one float holds 2^n, and at the lowest n its
 * bits are those of 0. */
INLINE void decays(vec *x) {
    static const float series[] = {
        0.00139012933f, 0.00836316217f, 0.0416668542f, 0.166665778f, 0.5f, 1, 1};
    const float biased = 0x1.8p23f + 127;
    vec shifted[BUNDLE], powers[BUNDLE];
    EACH_OF_BUNDLE(x[j] = vec_larger(vec_splat(-88), x[j]));
    EACH_OF_BUNDLE(shifted[j] = vec_fma(x[j], vec_splat((float)M_LOG2E), vec_splat(biased)));
    EACH_OF_BUNDLE(powers[j] = shifted[j] - biased);
    EACH_OF_BUNDLE(x[j] = vec_fma(powers[j], vec_splat(-LOG2_HIGH), x[j]));
    EACH_OF_BUNDLE(x[j] = vec_fma(powers[j], vec_splat(-LOG2_LOW), x[j]));
    polynomials(powers, x, series, sizeof series / sizeof *series);
    EACH_OF_BUNDLE(x[j] = powers[j] * (vec)((vec_bits)shifted[j] << 23));
}

/* For sizes that are not negative: exp(-size^2 / 2), and the chance that a normal value exceeds the
 * size. The formula is that of erfc_of_positive. */
INLINE void normal_tails(vec *tails, vec *bells, const vec *sizes) {
    const float root_of_8 = (float)(2 * M_SQRT2);
    vec t[BUNDLE];
    EACH_OF_BUNDLE(t[j] = root_of_8 / (sizes[j] + root_of_8));
    EACH_OF_BUNDLE(bells[j] = -0.5f * sizes[j] * sizes[j]);
    decays(bells);
    polynomials(tails, t, scaled_erfc, sizeof scaled_erfc / sizeof *scaled_erfc);
    EACH_OF_BUNDLE(tails[j] *= 0.5f * t[j] * bells[j]);
}

#else

INLINE void decays(vec *x) {
    *x = vec_exp(*x);
}

INLINE void normal_tails(vec *tails, vec *bells, const vec *sizes) {
    *bells = vec_exp((real)-0.5 * *sizes * *sizes);
    *tails = (real)0.5 * erfc(*sizes * (real)M_SQRT1_2);
}

#endif

#endif
