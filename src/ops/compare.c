/* Comparisons, logic, and the ops that choose by them. */
#include "ops/map.h"

#include <math.h>

KEEL_BINARY_OP(eq, EQ, KEEL_GIVES_BOOL, KEEL_WIDEST, NULL)
KEEL_BINARY_OP(ne, NE, KEEL_GIVES_BOOL, KEEL_WIDEST, NULL)
KEEL_BINARY_OP(lt, LT, KEEL_GIVES_BOOL, KEEL_WIDEST, NULL)
KEEL_BINARY_OP(le, LE, KEEL_GIVES_BOOL, KEEL_WIDEST, NULL)
KEEL_BINARY_OP(gt, GT, KEEL_GIVES_BOOL, KEEL_WIDEST, NULL)
KEEL_BINARY_OP(ge, GE, KEEL_GIVES_BOOL, KEEL_WIDEST, NULL)
KEEL_BINARY_OP(logical_and, AND, KEEL_GIVES_BOOL, KEEL_WIDEST, NULL)
KEEL_BINARY_OP(logical_or, OR, KEEL_GIVES_BOOL, KEEL_WIDEST, NULL)
KEEL_UNARY_OP(isnan, ISNAN, KEEL_GIVES_BOOL, KEEL_WIDEST, NULL)
KEEL_UNARY_OP(isfinite, ISFINITE, KEEL_GIVES_BOOL, KEEL_WIDEST, NULL)

keel_tensor *keel_isinf(keel_tensor *x) {
    keel_context *context = keel_tensor_context(x);
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *magnitude = keel_abs(keel_detach(x));
    return keel_scope_escape(scope, keel_eq(magnitude, keel_literal(context, INFINITY)));
}

keel_tensor *keel_logical_not(keel_tensor *x) {
    return keel_eq(x, keel_literal(keel_tensor_context(x), 0));
}

static keel_tensor *where_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    keel_tensor *zero = keel_literal(node->context, 0);
    return keel_where(keel_input(node, 0), input == 1 ? gradient : zero,
                      input == 1 ? zero : gradient);
}

keel_tensor *keel_where(keel_tensor *condition, keel_tensor *a, keel_tensor *b) {
    static const keel_map_op op =
        KEEL_MAP_OP("where", WHERE, KEEL_GIVES_SAME, KEEL_WIDEST, where_gradient);
    if (condition && condition->view.dtype != KEEL_BOOL)
        return KEEL_FAIL(condition->context, KEEL_ERROR_DTYPE,
                         "where: the condition must be bool, not %s",
                         keel_dtype_name(condition->view.dtype));
    return keel_map(&op, condition, a, b);
}

keel_tensor *keel_masked_fill(keel_tensor *x, keel_tensor *mask, double value) {
    keel_tensor *filled = keel_where(mask, keel_literal_for(x, value), x);
    return filled ? keel_cast(filled, x->view.dtype) : NULL;
}

static keel_tensor *clamp_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    keel_tensor *x = keel_input(node, input);
    keel_tensor *inside =
        keel_logical_and(keel_gt(x, keel_input(node, 1)), keel_lt(x, keel_input(node, 2)));
    return keel_where(inside, gradient, keel_literal(node->context, 0));
}

/* An infinite bound is whole too. Only a fill takes any number but 0 as true. */
static keel_tensor *whole_bound(const keel_tensor *x, double bound) {
    return keel_literal_for(x, x->view.dtype == KEEL_BOOL ? bound > 0 : bound);
}

keel_tensor *keel_clamp(keel_tensor *x, double low, double high) {
    static const keel_map_op op =
        KEEL_MAP_OP("clamp", CLAMP, KEEL_GIVES_SAME, KEEL_WIDEST, clamp_gradient);
    if (x && !(low <= high))
        return KEEL_FAIL(x->context, KEEL_ERROR_ARGUMENT, "clamp: [%g, %g] is not a range", low,
                         high);
    keel_context *context = keel_tensor_context(x);
    return x && low == floor(low) && high == floor(high)
               ? keel_map(&op, x, whole_bound(x, low), whole_bound(x, high))
               : keel_map(&op, x, keel_literal(context, low), keel_literal(context, high));
}
