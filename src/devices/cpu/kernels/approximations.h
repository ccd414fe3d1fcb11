/* exp, log, sin, cos, tanh and erf for the vector sets, to a few units in the last place. The
 * polynomials have the highest power first, and but for sin and cos are minimax fits of the
 * relative error. Denormals are flushed. */
#ifndef KEEL_DEVICES_CPU_KERNELS_APPROXIMATIONS_H
#define KEEL_DEVICES_CPU_KERNELS_APPROXIMATIONS_H

#include <math.h>

typedef uint32_t vec_bits __attribute__((vector_size(sizeof(vec))));
typedef int32_t vec_integers __attribute__((vector_size(sizeof(vec))));

/* log 2 in two parts. The first has few bits, so its product with an exponent is exact. */
#define LOG2_HIGH 0.693145752f
#define LOG2_LOW 1.42860677e-6f

#define POLYNOMIAL(x, coefficients)                                                                \
    polynomial(x, coefficients, sizeof(coefficients) / sizeof(float))

INLINE vec polynomial(vec x, const float *coefficients, int count) {
    vec sum = vec_splat(coefficients[0]);
#pragma GCC unroll 16
    for (int i = 1; i < count; i++)
        sum = vec_fma(sum, x, vec_splat(coefficients[i]));
    return sum;
}

INLINE vec with_sign_of(vec magnitude, vec x) {
    return (vec)((vec_bits)magnitude | ((vec_bits)x & 0x80000000));
}

/* Splits x into n log 2 + r with |r| <= log 2 / 2, and returns e^r - 1. 2^n is given as two
 * factors, because n can lie outside the exponents that one float has. */
INLINE vec reduce_exponent(vec x, vec *first, vec *second) {
    static const float tail[] = {0.00139012933f, 0.00836316217f, 0.0416668542f, 0.166665778f, 0.5f};
    x = vec_smaller(vec_splat(89), vec_larger(vec_splat(-104), x));
    /* Adding 1.5 * 2^23 rounds to a whole number, and leaves it in the low bits. */
    vec shifted = vec_fma(x, vec_splat((float)M_LOG2E), vec_splat(0x1.8p23f)),
        n = shifted - 0x1.8p23f;
    vec r = vec_fma(n, vec_splat(-LOG2_LOW), vec_fma(n, vec_splat(-LOG2_HIGH), x));
    vec_bits both = (vec_bits)shifted - (0x4B400000 - 2 * 127), half = both >> 1;
    *first = (vec)(half << 23);
    *second = (vec)((both - half) << 23);
    return vec_fma(POLYNOMIAL(r, tail), r * r, r);
}

INLINE vec vec_exp(vec x) {
    vec first, second, excess = reduce_exponent(x, &first, &second);
    return vec_fma(excess, first, first) * second;
}

INLINE vec vec_expm1(vec x) {
    vec first, second, excess = reduce_exponent(x, &first, &second), scale = first * second;
    return vec_select(vec_less(x, vec_splat(20)), vec_fma(excess, scale, scale - 1),
                      vec_fma(excess, first, first) * second);
}

/* x = 2^e m with m near 1, and log m = 2 atanh(s) for s = (m - 1) / (m + 1). */
INLINE vec vec_log(vec x) {
    static const float tail[] = {0.295808256f, 0.399887562f, 0.666666865f};
    const uint32_t root_half = 0x3F3504F3;
    vec_bits offset = (vec_bits)x - root_half;
    vec e = __builtin_convertvector((vec_integers)offset >> 23, vec);
    vec f = (vec)((offset & 0x7FFFFF) + root_half) - 1, s = f / (f + 2), square = s * s;
    /* 2s = f - s f, which keeps the rounding of s out of the leading term. */
    vec small = vec_fma(s, vec_fma(POLYNOMIAL(square, tail), square, -f), e * LOG2_LOW);
    vec result = vec_fma(e, vec_splat(LOG2_HIGH), small + f);
    result = vec_select(vec_less(x, vec_splat(INFINITY)), result, x);
    result = vec_select(vec_equal(x, vec_splat(0)), vec_splat(-INFINITY), result);
    return vec_select(vec_less(x, vec_splat(0)), vec_splat(NAN), result);
}

/* The ratio x / (u - 1) undoes the rounding of u = 1 + x. */
INLINE vec vec_log1p(vec x) {
    vec u = x + 1, kept = u - 1;
    vec ratio = vec_select(vec_equal(kept, x), vec_splat(1), x / kept);
    return vec_select(vec_equal(kept, vec_splat(0)), x, vec_log(u) * ratio);
}

/* sin(x + quarters pi / 2). x = n pi / 2 + r with |r| <= pi / 4, where Taylor's series are short.
 * pi / 2 in three floats is exact enough for the r of any x below the limit. */
INLINE vec turned_sine(vec x, uint32_t quarters) {
    static const float odd[] = {1.f / 362880, -1.f / 5040, 1.f / 120, -1.f / 6},
                       even[] = {-1.f / 3628800, 1.f / 40320, -1.f / 720, 1.f / 24, -1.f / 2, 1};
    const float limit = 0x1p15f;
    vec size = vec_abs(x), shifted = vec_fma(size, vec_splat((float)M_2_PI), vec_splat(0x1.8p23f)),
        n = shifted - 0x1.8p23f;
    vec r = vec_fma(n, vec_splat(-0x1.921fb6p0f), size);
    r = vec_fma(n, vec_splat(0x1.ee59dap-50f), vec_fma(n, vec_splat(0x1.777a5cp-25f), r));
    vec square = r * r;
    vec_bits quadrant = (vec_bits)shifted + quarters, is_odd = -(quadrant & 1),
             sign = (quadrant << 30 ^ (quarters ? (vec_bits){0} : (vec_bits)x)) & 0x80000000;
    vec result = (vec)((((vec_bits)POLYNOMIAL(square, even) & is_odd) |
                        ((vec_bits)vec_fma(POLYNOMIAL(square, odd) * square, r, r) & ~is_odd)) ^
                       sign);
    if (vec_any(vec_less(vec_splat(limit), size)))
        for (int lane = 0; lane < LANES; lane++)
            if (size[lane] > limit)
                result[lane] = quarters ? cosf(x[lane]) : sinf(x[lane]);
    return result;
}

INLINE vec vec_sin(vec x) {
    return turned_sine(x, 0);
}

INLINE vec vec_cos(vec x) {
    return turned_sine(x, 1);
}

INLINE vec vec_tanh(vec x) {
    vec grown = vec_expm1(vec_smaller(vec_splat(19), 2 * vec_abs(x)));
    return with_sign_of(grown / (grown + 2), x);
}

/* For x >= 0, erfc x = exp(-x^2) t P(t) with t = 2 / (2 + x). */
static const float scaled_erfc[] = {-0.0590689667f, 0.284574986f,   -0.487199962f,
                                    0.278067201f,   -0.0266256966f, 0.202686876f,
                                    0.243103758f,   0.282375306f,   0.282086432f};

INLINE vec erfc_of_positive(vec x) {
    vec t = 2 / (x + 2);
    return vec_exp(-x * x) * t * POLYNOMIAL(t, scaled_erfc);
}

INLINE vec vec_erf(vec x) {
    static const float series[] = {-0.000674954324f, 0.00511435f, -0.0268346276f,
                                   0.112833768f,     -0.3761262f, 1.12837911f};
    vec size = vec_abs(x);
    return vec_select(vec_less(size, vec_splat(0.75f)), x * POLYNOMIAL(x * x, series),
                      with_sign_of(1 - erfc_of_positive(size), x));
}

#endif
