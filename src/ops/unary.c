/* Arithmetic on one tensor. In the gradients, x is the input and y the result. */
#include "ops/map.h"

#include <math.h>

static keel_tensor *zero_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    return keel_zeros_like(gradient);
}

static keel_tensor *neg_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    return keel_neg(gradient);
}

static keel_tensor *abs_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    return keel_mul(gradient, keel_sign(keel_input(node, input)));
}

static keel_tensor *square_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    return keel_mul_scalar(keel_mul(gradient, keel_input(node, input)), 2);
}

static keel_tensor *sqrt_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    return keel_div(gradient, keel_mul_scalar(keel_output(node, 0), 2));
}

static keel_tensor *rsqrt_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    keel_tensor *y = keel_output(node, 0);
    return keel_mul(keel_mul(keel_mul_scalar(gradient, -0.5), y), keel_square(y));
}

static keel_tensor *reciprocal_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    keel_tensor *y = keel_output(node, 0);
    return keel_mul(keel_mul(keel_neg(gradient), y), y);
}

static keel_tensor *exp_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    return keel_mul(gradient, keel_output(node, 0));
}

/* Not y + 1, which cancels where x is negative. */
static keel_tensor *expm1_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    return keel_mul(gradient, keel_exp(keel_input(node, input)));
}

static keel_tensor *log_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    return keel_div(gradient, keel_input(node, input));
}

static keel_tensor *log1p_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    return keel_div(gradient, keel_add_scalar(keel_input(node, input), 1));
}

static keel_tensor *sin_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    return keel_mul(gradient, keel_cos(keel_input(node, input)));
}

static keel_tensor *cos_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    return keel_mul(keel_neg(gradient), keel_sin(keel_input(node, input)));
}

static keel_tensor *erf_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    keel_tensor *bell = keel_exp(keel_neg(keel_square(keel_input(node, input))));
    return keel_mul(gradient, keel_mul_scalar(bell, M_2_SQRTPI));
}

KEEL_UNARY_OP(neg, NEG, KEEL_GIVES_NUMBER, KEEL_WIDEST, neg_gradient)
KEEL_UNARY_OP(abs, ABS, KEEL_GIVES_SAME, KEEL_WIDEST, abs_gradient)
KEEL_UNARY_OP(sign, SIGN, KEEL_GIVES_SAME, KEEL_WIDEST, zero_gradient)
KEEL_UNARY_OP(square, SQUARE, KEEL_GIVES_SAME, KEEL_PRECISE, square_gradient)
KEEL_UNARY_OP(sqrt, SQRT, KEEL_GIVES_FLOAT, KEEL_WIDEST, sqrt_gradient)
KEEL_UNARY_OP(rsqrt, RSQRT, KEEL_GIVES_FLOAT, KEEL_PRECISE, rsqrt_gradient)
KEEL_UNARY_OP(reciprocal, RECIPROCAL, KEEL_GIVES_FLOAT, KEEL_PRECISE, reciprocal_gradient)
KEEL_UNARY_OP(exp, EXP, KEEL_GIVES_FLOAT, KEEL_PRECISE, exp_gradient)
KEEL_UNARY_OP(expm1, EXPM1, KEEL_GIVES_FLOAT, KEEL_PRECISE, expm1_gradient)
KEEL_UNARY_OP(log, LOG, KEEL_GIVES_FLOAT, KEEL_PRECISE, log_gradient)
KEEL_UNARY_OP(log1p, LOG1P, KEEL_GIVES_FLOAT, KEEL_PRECISE, log1p_gradient)
KEEL_UNARY_OP(sin, SIN, KEEL_GIVES_FLOAT, KEEL_WIDEST, sin_gradient)
KEEL_UNARY_OP(cos, COS, KEEL_GIVES_FLOAT, KEEL_WIDEST, cos_gradient)
KEEL_UNARY_OP(erf, ERF, KEEL_GIVES_FLOAT, KEEL_WIDEST, erf_gradient)
KEEL_UNARY_OP(floor, FLOOR, KEEL_GIVES_SAME, KEEL_WIDEST, zero_gradient)
KEEL_UNARY_OP(ceil, CEIL, KEEL_GIVES_SAME, KEEL_WIDEST, zero_gradient)
KEEL_UNARY_OP(round, ROUND, KEEL_GIVES_SAME, KEEL_WIDEST, zero_gradient)
KEEL_UNARY_OP(trunc, TRUNC, KEEL_GIVES_SAME, KEEL_WIDEST, zero_gradient)
