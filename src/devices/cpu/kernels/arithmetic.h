/* Element-wise arithmetic on reals: a loop for each opcode of program.h. */
#ifndef KEEL_DEVICES_CPU_KERNELS_ARITHMETIC_H
#define KEEL_DEVICES_CPU_KERNELS_ARITHMETIC_H

#include "devices/cpu/kernels/squares.h"

#include <tgmath.h>

INLINE vec sigmoid(vec x) {
    /* exp of a value that is never positive cannot overflow. */
    vec decay = vec_exp(-vec_abs(x));
    return vec_select(vec_less(x, vec_splat(0)), decay, vec_splat(1)) / (decay + 1);
}

INLINE vec silu_slope(vec x) {
    vec gate = sigmoid(x);
    return gate * vec_fma(x, 1 - gate, vec_splat(1));
}

INLINE vec normal_distribution(vec x) {
    return (real)0.5 * vec_erfc(x * (real)-M_SQRT1_2);
}

/* The exponential is written as within erfc, so that the compiler computes it once. */
INLINE vec gelu_slope(vec x) {
    vec size = vec_abs(x * (real)-M_SQRT1_2);
    vec density = vec_exp(-size * size) * (real)(0.5 * M_2_SQRTPI * M_SQRT1_2);
    return vec_fma(x, density, normal_distribution(x));
}

/* The tanh form of GELU is x sigmoid(x (a + b x^2)), since 1 + tanh u = 2 sigmoid 2u. */
#define GELU_LINEAR ((real)(M_2_SQRTPI * M_SQRT2))
#define GELU_CUBIC ((real)(M_2_SQRTPI * M_SQRT2 * 0.044715))

INLINE vec clamp(vec x, vec low, vec high) {
    return vec_smaller(high, vec_larger(low, x));
}

INLINE vec gelu_gate(vec x) {
    return sigmoid(x * vec_fma(x * x, vec_splat(GELU_CUBIC), vec_splat(GELU_LINEAR)));
}

INLINE vec gelu_tanh_slope(vec x) {
    /* The gate is exactly 0 or 1 long before 30, and further out x^3 would overflow. */
    x = clamp(x, vec_splat(-30), vec_splat(30));
    vec gate = gelu_gate(x),
        inner_slope = vec_fma(x * x, vec_splat(3 * GELU_CUBIC), vec_splat(GELU_LINEAR));
    return vec_fma(gate * (1 - gate), x * inner_slope, gate);
}

static real lane_pow(real base, real exponent) {
    return pow(base, exponent);
}

static real lane_remainder(real a, real b) {
    real rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/* From the exact remainder, because a / b can round up to a whole number. */
static real lane_floor_divide(real a, real b) {
    if (b == 0)
        return a / b;
    real rest = fmod(a, b);
    return nearbyint((a - rest) / b) - (real)(rest != 0 && (rest < 0) != (b < 0));
}

/* A loop's own instructions would outnumber those of a light function, so that is unrolled. */
INLINE void apply(vec (*function)(vec, vec, vec), int arity, bool is_light, real *result,
                  const keel_stream *operands, int64_t count) {
    const keel_stream first = operands[0], second = operands[arity > 1 ? 1 : 0],
                      third = operands[arity - 1];
    const real *a = first.data, *b = second.data, *c = third.data;
    const int64_t at_once = 4L * LANES;
    for (; is_light && LANES > 1 && count >= at_once; count -= at_once, result += at_once) {
        EACH_BELOW(turn, 4) {
            const int64_t i = turn * LANES;
            vec_store(result + i,
                      function(vec_load(a + i * first.step), vec_load(b + i * second.step),
                               vec_load(c + i * third.step)));
        }
        a += at_once * first.step;
        b += at_once * second.step;
        c += at_once * third.step;
    }
    EACH_VECTOR(count,
                store(result + i,
                      function(load(a + i * first.step, lanes), load(b + i * second.step, lanes),
                               load(c + i * third.step, lanes)),
                      lanes));
}

INLINE bool is_light(keel_opcode code) {
    return code == KEEL_CODE_ADD || code == KEEL_CODE_SUB || code == KEEL_CODE_MUL ||
           code == KEEL_CODE_MULTIPLY_ADD || code == KEEL_CODE_RELU || code == KEEL_CODE_GATE;
}

#define ZERO vec_splat(0)
#define ONE vec_splat(1)
#define FORMULA(name, expression)                                                                  \
    INLINE vec formula_##name(vec a, vec b, vec c) {                                               \
        return (expression);                                                                       \
    }

FORMULA(neg, -a)
FORMULA(abs, vec_abs(a))
FORMULA(sign, vec_select(vec_less(ZERO, a), ONE, vec_select(vec_less(a, ZERO), -ONE, a)))
FORMULA(square, (a * a))
FORMULA(sqrt, vec_sqrt(a))
FORMULA(rsqrt, 1 / vec_sqrt(a))
FORMULA(reciprocal, 1 / a)
FORMULA(exp, vec_exp(a))
FORMULA(expm1, vec_expm1(a))
FORMULA(log, vec_log(a))
FORMULA(log1p, vec_log1p(a))
FORMULA(sin, vec_sin(a))
FORMULA(cos, vec_cos(a))
FORMULA(erf, vec_erf(a))
FORMULA(floor, vec_floor(a))
FORMULA(ceil, vec_ceil(a))
FORMULA(round, vec_round(a))
FORMULA(trunc, vec_trunc(a))
FORMULA(isnan, vec_select(vec_equal(a, a), ZERO, ONE))
FORMULA(isfinite, as_number(vec_less(vec_abs(a), vec_splat(INFINITY))))
FORMULA(relu, vec_larger(ZERO, a))
FORMULA(tanh, vec_tanh(a))
FORMULA(sigmoid, sigmoid(a))
FORMULA(softplus, vec_larger(ZERO, a) + vec_log1p(vec_exp(-vec_abs(a))))
FORMULA(silu, (a * sigmoid(a)))
FORMULA(silu_slope, silu_slope(a))
FORMULA(gelu, (a * normal_distribution(a)))
FORMULA(gelu_slope, gelu_slope(a))
FORMULA(gelu_tanh, (a * gelu_gate(a)))
FORMULA(gelu_tanh_slope, gelu_tanh_slope(a))
FORMULA(add, a + b)
FORMULA(sub, a - b)
FORMULA(mul, (a * b))
FORMULA(div, a / b)
FORMULA(pow, by_lane(lane_pow, a, b))
FORMULA(floor_divide, by_lane(lane_floor_divide, a, b))
FORMULA(remainder, by_lane(lane_remainder, a, b))
FORMULA(maximum, vec_maximum(a, b))
FORMULA(minimum, vec_minimum(a, b))
FORMULA(eq, as_number(vec_equal(a, b)))
FORMULA(ne, vec_select(vec_equal(a, b), ZERO, ONE))
FORMULA(lt, as_number(vec_less(a, b)))
FORMULA(le, as_number(vec_less_equal(a, b)))
FORMULA(gt, as_number(vec_less(b, a)))
FORMULA(ge, as_number(vec_less_equal(b, a)))
FORMULA(both, vec_select(vec_equal(a, ZERO), ZERO, formula_ne(b, ZERO, c)))
FORMULA(either, vec_select(vec_equal(a, ZERO), formula_ne(b, ZERO, c), ONE))
FORMULA(clamp, clamp(a, b, c))
FORMULA(gate, vec_select(vec_less_equal(a, ZERO), ZERO, b))
FORMULA(leak, vec_select(vec_less(ZERO, a), b, (b * c)))
FORMULA(where, vec_select(vec_equal(a, ZERO), c, b))
FORMULA(multiply_add, (a * b + c))
FORMULA(follow_square, follow_square(a, b, c))

#define DEFINE_LOOP(code, name, arity)                                                             \
    static void arithmetic_##name(void *result, const keel_stream *operands, int64_t count) {      \
        apply(formula_##name, arity, is_light(KEEL_CODE_##code), result, operands, count);         \
    }

KEEL_ARITHMETIC(DEFINE_LOOP)

#endif
