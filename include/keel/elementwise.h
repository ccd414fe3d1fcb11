/* Element-wise ops.
 *
 * Operands broadcast and dtypes promote as in PyTorch. Ops whose results are not whole numbers turn
 * integers into f32. NaN comes through every op that returns a float, except where C's pow gives 1.
 */
#ifndef KEEL_ELEMENTWISE_H
#define KEEL_ELEMENTWISE_H

#include <keel/types.h>

KEEL_BEGIN_DECLARATIONS

/* The functions of <math.h> that have these names; rsqrt is 1 / sqrt(x), and reciprocal 1 / x. */
KEEL_API keel_tensor *keel_neg(keel_tensor *x);
KEEL_API keel_tensor *keel_abs(keel_tensor *x);
KEEL_API keel_tensor *keel_sign(keel_tensor *x);
KEEL_API keel_tensor *keel_square(keel_tensor *x);
KEEL_API keel_tensor *keel_sqrt(keel_tensor *x);
KEEL_API keel_tensor *keel_rsqrt(keel_tensor *x);
KEEL_API keel_tensor *keel_reciprocal(keel_tensor *x);
KEEL_API keel_tensor *keel_exp(keel_tensor *x);
KEEL_API keel_tensor *keel_expm1(keel_tensor *x);
KEEL_API keel_tensor *keel_log(keel_tensor *x);
KEEL_API keel_tensor *keel_log1p(keel_tensor *x);
KEEL_API keel_tensor *keel_sin(keel_tensor *x);
KEEL_API keel_tensor *keel_cos(keel_tensor *x);
KEEL_API keel_tensor *keel_erf(keel_tensor *x);

/* Their gradient is zero. keel_round sends halves to the even neighbour. */
KEEL_API keel_tensor *keel_floor(keel_tensor *x);
KEEL_API keel_tensor *keel_ceil(keel_tensor *x);
KEEL_API keel_tensor *keel_round(keel_tensor *x);
KEEL_API keel_tensor *keel_trunc(keel_tensor *x);

/* keel_div gives floats, also for integers. */
KEEL_API keel_tensor *keel_add(keel_tensor *a, keel_tensor *b);
KEEL_API keel_tensor *keel_sub(keel_tensor *a, keel_tensor *b);
KEEL_API keel_tensor *keel_mul(keel_tensor *a, keel_tensor *b);
KEEL_API keel_tensor *keel_div(keel_tensor *a, keel_tensor *b);

/* An integer to a negative integer power is 0, unless the base is 1 or -1. */
KEEL_API keel_tensor *keel_pow(keel_tensor *base, keel_tensor *exponent);

/* The quotient rounded down, and what is left, which has the sign of `b`. An integer divided by 0
 * gives 0 in both, as in NumPy. */
KEEL_API keel_tensor *keel_floor_divide(keel_tensor *a, keel_tensor *b);
KEEL_API keel_tensor *keel_remainder(keel_tensor *a, keel_tensor *b);

/* On a tie each operand gets half of the gradient. */
KEEL_API keel_tensor *keel_maximum(keel_tensor *a, keel_tensor *b);
KEEL_API keel_tensor *keel_minimum(keel_tensor *a, keel_tensor *b);

/* Short for the op with keel_scalar as its second operand. So integers and a whole number give an
 * exact result, except in a division or a negative power. */
KEEL_API keel_tensor *keel_add_scalar(keel_tensor *x, double value);
KEEL_API keel_tensor *keel_sub_scalar(keel_tensor *x, double value);
KEEL_API keel_tensor *keel_mul_scalar(keel_tensor *x, double value);
KEEL_API keel_tensor *keel_div_scalar(keel_tensor *x, double value);
KEEL_API keel_tensor *keel_pow_scalar(keel_tensor *x, double exponent);

/* value - x. */
KEEL_API keel_tensor *keel_rsub_scalar(keel_tensor *x, double value);

/* These return bool. The logical ops take any value but zero as true. */
KEEL_API keel_tensor *keel_eq(keel_tensor *a, keel_tensor *b);
KEEL_API keel_tensor *keel_ne(keel_tensor *a, keel_tensor *b);
KEEL_API keel_tensor *keel_lt(keel_tensor *a, keel_tensor *b);
KEEL_API keel_tensor *keel_le(keel_tensor *a, keel_tensor *b);
KEEL_API keel_tensor *keel_gt(keel_tensor *a, keel_tensor *b);
KEEL_API keel_tensor *keel_ge(keel_tensor *a, keel_tensor *b);
KEEL_API keel_tensor *keel_isnan(keel_tensor *x);
KEEL_API keel_tensor *keel_isinf(keel_tensor *x);
KEEL_API keel_tensor *keel_isfinite(keel_tensor *x);
KEEL_API keel_tensor *keel_logical_not(keel_tensor *x);
KEEL_API keel_tensor *keel_logical_and(keel_tensor *a, keel_tensor *b);
KEEL_API keel_tensor *keel_logical_or(keel_tensor *a, keel_tensor *b);

/* `a` where the bool `condition` holds, and `b` elsewhere. */
KEEL_API keel_tensor *keel_where(keel_tensor *condition, keel_tensor *a, keel_tensor *b);

/* `x`, with `value` where the bool `mask` holds. For integers, here and in keel_pad and
 * keel_full_like, the value is clamped to the dtype's range. */
KEEL_API keel_tensor *keel_masked_fill(keel_tensor *x, keel_tensor *mask, double value);

/* `x` held within [low, high]; an infinite bound is none. Integers stay integers if the bounds are
 * whole. The gradient passes wherever low < x < high. */
KEEL_API keel_tensor *keel_clamp(keel_tensor *x, double low, double high);

KEEL_END_DECLARATIONS

#endif
