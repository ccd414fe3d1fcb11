/* Variance, standard deviation and the L2 norm, each taken in a unit in which its squares fit. */
#include "ops/composite.h"
#include "ops/reduce.h"

#include <math.h>

/* A node's outputs after the result. Its slopes are their quotient, times a constant. */
enum {
    DEVIATIONS = 1,
    DIVISORS
};

typedef struct spread_op {
    keel_op op;
    bool centres, takes_root;
} spread_op;

keel_tensor *keel_choose_units(keel_tensor *x, int axis_count, const int64_t *axes) {
    keel_context *context = keel_tensor_context(x);
    if (keel_numel(x) == 0)
        return keel_filled("ones", x, keel_tensor_dtype(x), &(keel_shape){0}, 1);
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

static keel_tensor *spread_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    keel_tensor *divisors = keel_output(node, DIVISORS);
    keel_tensor *shares = keel_reshape(keel_mul_scalar(gradient, *(const double *)node->saved),
                                       keel_rank(divisors), keel_sizes(divisors));
    return keel_mul(shares, keel_div(keel_output(node, DEVIATIONS), divisors));
}

static keel_tensor *measure(const spread_op *kind, keel_tensor *x, int axis_count,
                            const int64_t *axes, bool keep, int correction) {
    keel_reduction_plan plan;
    if (!keel_read_axes(kind->op.name, x, axis_count, axes, keep, &plan))
        return NULL;
    keel_composite call = keel_begin_composite(x->context, kind->op.name);
    keel_tensor *wide = kind->centres && keel_is_integer(x->view.dtype) && keel_numel(x) > 0
                            ? integers_near_zero(x, axis_count, axes)
                            : keel_widened(x);
    keel_tensor *units = keel_choose_units(wide, axis_count, axes),
                *deviations = keel_mul(keel_detach(wide), units);
    /* The mean of the deviations corrects the first mean's rounding. */
    for (int pass = 0; kind->centres && pass < 2; pass++)
        deviations = keel_sub(deviations, keel_mean(deviations, axis_count, axes, true));
    double count = kind->centres ? (double)keel_larger(plan.count - correction, 0) : 1;
    keel_tensor *squares =
        keel_div_scalar(keel_sum(keel_square(deviations), axis_count, axes, true), count);
    keel_tensor *size = kind->takes_root ? keel_sqrt(squares) : keel_div(squares, units);
    keel_tensor *divisors = kind->takes_root ? keel_masked_fill(size, keel_logical_not(size), 1)
                                             : keel_mul(keel_ones_like(size), units);
    keel_tensor *result = keel_reshape(keel_div(size, units), plan.result.rank, plan.result.sizes);
    double slope = (kind->takes_root ? 1 : 2) / count;
    result = keel_record_many(&kind->op, 1, &wide, KEEL_TENSORS(result, deviations, divisors),
                              &slope, sizeof slope);
    return keel_end_composite(x->context, call, keel_rounded_for(&kind->op, x, result));
}

keel_tensor *keel_variance(keel_tensor *x, int axis_count, const int64_t *axes, bool keep,
                           int correction) {
    static const spread_op kind = {{"variance", spread_gradient, KEEL_PRECISE}, .centres = true};
    return measure(&kind, x, axis_count, axes, keep, correction);
}

keel_tensor *keel_standard_deviation(keel_tensor *x, int axis_count, const int64_t *axes, bool keep,
                                     int correction) {
    static const spread_op kind = {
        {"standard_deviation", spread_gradient, KEEL_PRECISE}, .centres = true, .takes_root = true};
    return measure(&kind, x, axis_count, axes, keep, correction);
}

keel_tensor *keel_l2_norm(keel_tensor *x, int axis_count, const int64_t *axes, bool keep) {
    static const spread_op kind = {{"l2_norm", spread_gradient, KEEL_PRECISE}, .takes_root = true};
    return measure(&kind, x, axis_count, axes, keep, 0);
}
