/* Arithmetic on two tensors. */
#include "ops/map.h"

#include <math.h>

static keel_tensor *sub_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    return input == 0 ? gradient : keel_neg(gradient);
}

static keel_tensor *mul_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    return keel_mul(gradient, keel_input(node, 1 - input));
}

/* d(a/b)/db is taken as -(a/b)/b, because b squared can overflow where the result does not. */
static keel_tensor *div_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    keel_tensor *by_divisor = keel_div(gradient, keel_input(node, 1));
    return input == 0 ? by_divisor : keel_neg(keel_mul(by_divisor, keel_output(node, 0)));
}

/* b a^(b-1), but 0 where b is 0, even at a = 0. */
static keel_tensor *base_slope(keel_tensor *base, keel_tensor *exponent) {
    keel_context *context = keel_tensor_context(exponent);
    if (exponent && exponent->is_literal) {
        double power = keel_literal_value(exponent);
        return power == 0 ? keel_zeros_like(base)
                          : keel_mul_scalar(keel_pow_scalar(base, power - 1), power);
    }
    keel_tensor *slope = keel_mul(exponent, keel_pow(base, keel_add_scalar(exponent, -1)));
    return keel_masked_fill(slope, keel_eq(exponent, keel_literal(context, 0)), 0);
}

/* a^b log a, but 0 where a is 0 and b is not negative. */
static keel_tensor *exponent_slope(keel_tensor *base, keel_tensor *exponent, keel_tensor *result) {
    keel_context *context = keel_tensor_context(base);
    keel_tensor *zero = keel_literal(context, 0);
    keel_tensor *logarithm = base && base->is_literal
                                 ? keel_literal(context, log(keel_literal_value(base)))
                                 : keel_log(base);
    return keel_masked_fill(keel_mul(result, logarithm),
                            keel_logical_and(keel_eq(base, zero), keel_ge(exponent, zero)), 0);
}

static keel_tensor *pow_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    keel_tensor *base = keel_input(node, 0), *exponent = keel_input(node, 1);
    return keel_mul(gradient, input == 0 ? base_slope(base, exponent)
                                         : exponent_slope(base, exponent, keel_output(node, 0)));
}

static keel_tensor *floor_divide_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    return keel_zeros_like(gradient);
}

static keel_tensor *remainder_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    if (input == 0)
        return gradient;
    return keel_mul(keel_neg(gradient),
                    keel_floor_divide(keel_input(node, 0), keel_input(node, 1)));
}

static keel_tensor *winner_gradient(const keel_node *node, int input, keel_tensor *gradient,
                                    keel_tensor *(*loses)(keel_tensor *, keel_tensor *)) {
    keel_tensor *own = keel_input(node, input), *other = keel_input(node, 1 - input);
    keel_tensor *shared = keel_where(keel_eq(own, other), keel_mul_scalar(gradient, 0.5), gradient);
    return keel_masked_fill(shared, loses(own, other), 0);
}

static keel_tensor *maximum_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    return winner_gradient(node, input, gradient, keel_lt);
}

static keel_tensor *minimum_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    return winner_gradient(node, input, gradient, keel_gt);
}

KEEL_BINARY_OP(add, ADD, KEEL_GIVES_SAME, KEEL_WIDEST, keel_pass_gradient)
KEEL_BINARY_OP(sub, SUB, KEEL_GIVES_NUMBER, KEEL_WIDEST, sub_gradient)
KEEL_BINARY_OP(mul, MUL, KEEL_GIVES_SAME, KEEL_WIDEST, mul_gradient)
KEEL_BINARY_OP(div, DIV, KEEL_GIVES_FLOAT, KEEL_WIDEST, div_gradient)
KEEL_BINARY_OP(floor_divide, FLOOR_DIVIDE, KEEL_GIVES_NUMBER, KEEL_WIDEST, floor_divide_gradient)
KEEL_BINARY_OP(remainder, REMAINDER, KEEL_GIVES_NUMBER, KEEL_WIDEST, remainder_gradient)
KEEL_BINARY_OP(maximum, MAXIMUM, KEEL_GIVES_SAME, KEEL_WIDEST, maximum_gradient)
KEEL_BINARY_OP(minimum, MINIMUM, KEEL_GIVES_SAME, KEEL_WIDEST, minimum_gradient)

keel_tensor *keel_pow(keel_tensor *base, keel_tensor *exponent) {
    static const keel_map_op op =
        KEEL_MAP_OP("pow", POW, KEEL_GIVES_NUMBER, KEEL_PRECISE, pow_gradient);
    /* The general power is not vectorised, so the common ones take other ops. */
    if (keel_check_tensors("pow", KEEL_TENSORS(base, exponent)) && exponent->is_literal &&
        keel_is_float(base->view.dtype)) {
        double power = keel_literal_value(exponent);
        if (power == 1)
            return keel_clone(keel_cast_for(&op.op, base));
        if (power == 2)
            return keel_square(base);
        if (power == 3)
            return keel_mul(keel_square(base), base);
        if (power == 0.5)
            return keel_sqrt(keel_cast_for(&op.op, base));
        if (power == -0.5)
            return keel_rsqrt(base);
        if (power == -1)
            return keel_reciprocal(base);
    }
    return keel_map(&op, base, exponent, NULL);
}

keel_tensor *keel_add_scalar(keel_tensor *x, double value) {
    return keel_add(x, keel_literal(keel_tensor_context(x), value));
}

keel_tensor *keel_sub_scalar(keel_tensor *x, double value) {
    return keel_sub(x, keel_literal(keel_tensor_context(x), value));
}

keel_tensor *keel_rsub_scalar(keel_tensor *x, double value) {
    return keel_sub(keel_literal(keel_tensor_context(x), value), x);
}

keel_tensor *keel_mul_scalar(keel_tensor *x, double value) {
    return keel_mul(x, keel_literal(keel_tensor_context(x), value));
}

keel_tensor *keel_div_scalar(keel_tensor *x, double value) {
    return keel_div(x, keel_literal(keel_tensor_context(x), value));
}

keel_tensor *keel_pow_scalar(keel_tensor *x, double exponent) {
    return keel_pow(x, keel_literal(keel_tensor_context(x), exponent));
}
