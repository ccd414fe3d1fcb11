/* Element-wise arithmetic on reals: a loop for each opcode of program.h that activations.h lacks.
 */
#ifndef KEEL_DEVICES_CPU_KERNELS_ARITHMETIC_H
#define KEEL_DEVICES_CPU_KERNELS_ARITHMETIC_H

#include "devices/cpu/kernels/activations.h"
#include "devices/cpu/kernels/squares.h"

#include <tgmath.h>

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

#define ZERO vec_splat(0)
#define ONE vec_splat(1)
#define DEFINE_LOOP(name, arity, is_light, expression)                                             \
    INLINE vec formula_##name(vec a, vec b, vec c) {                                               \
        return (expression);                                                                       \
    }                                                                                              \
    static void arithmetic_##name(void *result, const keel_stream *operands, int64_t count) {      \
        apply(formula_##name, arity, is_light, result, operands, count);                           \
    }
#define FORMULA(name, arity, expression) DEFINE_LOOP(name, arity, false, expression)
#define LIGHT_FORMULA(name, arity, expression) DEFINE_LOOP(name, arity, true, expression)

FORMULA(neg, 1, -a)
FORMULA(abs, 1, vec_abs(a))
FORMULA(sign, 1, vec_select(vec_less(ZERO, a), ONE, vec_select(vec_less(a, ZERO), -ONE, a)))
FORMULA(square, 1, (a * a))
FORMULA(sqrt, 1, vec_sqrt(a))
FORMULA(rsqrt, 1, 1 / vec_sqrt(a))
FORMULA(reciprocal, 1, 1 / a)
FORMULA(exp, 1, vec_exp(a))
FORMULA(expm1, 1, vec_expm1(a))
FORMULA(log, 1, vec_log(a))
FORMULA(log1p, 1, vec_log1p(a))
FORMULA(sin, 1, vec_sin(a))
FORMULA(cos, 1, vec_cos(a))
FORMULA(erf, 1, vec_erf(a))
FORMULA(floor, 1, vec_floor(a))
FORMULA(ceil, 1, vec_ceil(a))
FORMULA(round, 1, vec_round(a))
FORMULA(trunc, 1, vec_trunc(a))
FORMULA(isnan, 1, vec_select(vec_equal(a, a), ZERO, ONE))
FORMULA(isfinite, 1, as_number(vec_less(vec_abs(a), vec_splat(INFINITY))))
LIGHT_FORMULA(relu, 1, vec_larger(ZERO, a))
FORMULA(tanh, 1, vec_tanh(a))
FORMULA(softplus, 1, vec_larger(ZERO, a) + vec_log1p(vec_exp(-vec_abs(a))))
LIGHT_FORMULA(add, 2, a + b)
LIGHT_FORMULA(sub, 2, a - b)
LIGHT_FORMULA(mul, 2, (a * b))
FORMULA(div, 2, a / b)
FORMULA(pow, 2, by_lane(lane_pow, a, b))
FORMULA(floor_divide, 2, by_lane(lane_floor_divide, a, b))
FORMULA(remainder, 2, by_lane(lane_remainder, a, b))
FORMULA(maximum, 2, vec_maximum(a, b))
FORMULA(minimum, 2, vec_minimum(a, b))
FORMULA(eq, 2, as_number(vec_equal(a, b)))
FORMULA(ne, 2, vec_select(vec_equal(a, b), ZERO, ONE))
FORMULA(lt, 2, as_number(vec_less(a, b)))
FORMULA(le, 2, as_number(vec_less_equal(a, b)))
FORMULA(gt, 2, as_number(vec_less(b, a)))
FORMULA(ge, 2, as_number(vec_less_equal(b, a)))
FORMULA(both, 2, vec_select(vec_equal(a, ZERO), ZERO, formula_ne(b, ZERO, c)))
FORMULA(either, 2, vec_select(vec_equal(a, ZERO), formula_ne(b, ZERO, c), ONE))
FORMULA(clamp, 3, clamp(a, b, c))
LIGHT_FORMULA(gate, 2, vec_select(vec_less_equal(a, ZERO), ZERO, b))
FORMULA(leak, 3, vec_select(vec_less(ZERO, a), b, (b * c)))
FORMULA(where, 3, vec_select(vec_equal(a, ZERO), c, b))
LIGHT_FORMULA(multiply_add, 3, (a * b + c))
FORMULA(follow_square, 3, follow_square(a, b, c))

#endif
