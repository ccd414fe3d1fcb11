/* Variance, standard deviation and the L2 norm, each taken in a unit in which its squares fit. */
#include "ops/composite.h"
#include "ops/reduce.h"

#include <math.h>

/* A node's outputs after the result. Its derivatives are their quotient, times a constant. */
enum {
    DEVIATIONS = 1,
    DIVISORS,
    OUTPUTS
};

typedef struct spread {
    keel_reduction_plan plan;
    int correction;
    bool centres, takes_root;
} spread;

keel_tensor *keel_choose_units(keel_tensor *x, int axis_count, const int64_t *axes) {
    keel_context *context = keel_tensor_context(x);
    if (keel_numel(x) == 0)
        return keel_filled(x, keel_tensor_dtype(x), &(keel_shape){0}, 1);
    keel_tensor *largest = keel_max(keel_abs(keel_detach(x)), axis_count, axes, true),
                *units = keel_ones_like(largest);
    /* In f32 the largest ends between 2^-30 and 2^40. The exponents of f64 go 8 times as far. */
    int reach = keel_tensor_dtype(x) == KEEL_F64 ? 8 : 1;
    for (int bits = 48; bits <= 96; bits += 48) {
        keel_tensor *high = keel_literal(context, ldexp(1, (bits - 8) * reach)),
                    *low = keel_literal(context, ldexp(1, (28 - bits) * reach));
        units = keel_masked_fill(units, keel_gt(largest, high), ldexp(1, -bits * reach));
        units = keel_masked_fill(units, keel_lt(largest, low), ldexp(1, bits * reach));
    }
    return units;
}

/* A zero never reaches the root, whose slope there is infinite. */
keel_tensor *keel_root_with_flat_zero(keel_tensor *squares) {
    keel_tensor *zero = keel_logical_not(squares);
    return keel_masked_fill(keel_sqrt(keel_masked_fill(squares, zero, 1)), zero, 0);
}

/* As f32, less about their largest, so that only their differences are rounded. The differences of
 * their halves cannot wrap. */
static keel_tensor *integers_near_zero(keel_tensor *x, int axis_count, const int64_t *axes) {
    keel_tensor *two = keel_integer_literal(x->context, 2), *wide = keel_cast(x, KEEL_I64),
                *halves = keel_floor_divide(wide, two);
    keel_tensor *below = keel_sub(halves, keel_max(halves, axis_count, axes, true));
    return keel_add(keel_mul_scalar(keel_cast(below, KEEL_F32), 2), keel_remainder(wide, two));
}

/* What the sum of the squares is divided by. */
static double degrees_of_freedom(const spread *kind) {
    return kind->centres ? (double)keel_larger(kind->plan.count - kind->correction, 0) : 1;
}

static keel_tensor *spread_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    const spread *kind = node->attributes;
    double factor = (kind->takes_root ? 1 : 2) / degrees_of_freedom(kind);
    keel_tensor *divisors = keel_output(node, DIVISORS);
    keel_tensor *shares = keel_reshape(keel_mul_scalar(keel_upcast(gradient), factor),
                                       keel_rank(divisors), keel_sizes(divisors));
    return keel_mul(shares, keel_div(keel_output(node, DEVIATIONS), divisors));
}

static keel_tensor *measure(const keel_call *call) {
    const spread *kind = call->attributes;
    keel_tensor *x = call->inputs[0];
    int64_t axes[KEEL_MAX_RANK];
    int axis_count = 0;
    for (int axis = 0; axis < keel_rank(x); axis++)
        if (kind->plan.axes >> axis & 1)
            axes[axis_count++] = axis;
    keel_tensor *wide = kind->centres && keel_is_integer(x->view.dtype) && keel_numel(x) > 0
                            ? integers_near_zero(x, axis_count, axes)
                            : keel_upcast(x);
    keel_tensor *units = keel_choose_units(wide, axis_count, axes),
                *deviations = keel_mul(keel_detach(wide), units);
    /* The mean of the deviations corrects the first mean's rounding. */
    for (int pass = 0; kind->centres && pass < 2; pass++)
        deviations = keel_sub(deviations, keel_mean(deviations, axis_count, axes, true));
    keel_tensor *squares = keel_div_scalar(
        keel_sum(keel_square(deviations), axis_count, axes, true), degrees_of_freedom(kind));
    keel_tensor *size = kind->takes_root ? keel_sqrt(squares) : keel_div(squares, units);
    call->outputs[DEVIATIONS] = deviations;
    call->outputs[DIVISORS] = kind->takes_root ? keel_masked_fill(size, keel_logical_not(size), 1)
                                               : keel_mul(keel_ones_like(size), units);
    const keel_shape *shape = &kind->plan.result;
    return keel_rounded_for(call, keel_reshape(keel_div(size, units), shape->rank, shape->sizes));
}

static keel_tensor *apply_spread(const char *name, spread kind, keel_tensor *x, int axis_count,
                                 const int64_t *axes, bool keep) {
    static const keel_op op = {.name = "spread",
                               .precision = KEEL_PRECISE,
                               .forward = measure,
                               .gradient = spread_gradient};
    if (!keel_read_axes(name, x, axis_count, axes, keep, &kind.plan))
        return NULL;
    keel_scope scope = keel_scope_begin(x->context);
    keel_tensor *outputs[OUTPUTS] = {0};
    return keel_scope_escape(scope, KEEL_APPLY(x->context, &op, .name = name, KEEL_INPUTS(x),
                                               KEEL_ATTRIBUTES(kind), .output_count = OUTPUTS,
                                               .outputs = outputs));
}

keel_tensor *keel_variance(keel_tensor *x, int axis_count, const int64_t *axes, bool keep,
                           int correction) {
    spread kind = {.correction = correction, .centres = true};
    return apply_spread("variance", kind, x, axis_count, axes, keep);
}

keel_tensor *keel_standard_deviation(keel_tensor *x, int axis_count, const int64_t *axes, bool keep,
                                     int correction) {
    spread kind = {.correction = correction, .centres = true, .takes_root = true};
    return apply_spread("standard_deviation", kind, x, axis_count, axes, keep);
}

keel_tensor *keel_l2_norm(keel_tensor *x, int axis_count, const int64_t *axes, bool keep) {
    return apply_spread("l2_norm", (spread){.takes_root = true}, x, axis_count, axes, keep);
}
