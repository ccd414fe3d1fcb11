/* Reductions. */
#include "ops/reduce.h"

#include "ops/composite.h"
#include "ops/finite.h"

#include <math.h>

typedef keel_reduction_plan reduction;

static reduction plan_reduction(const keel_shape *shape, unsigned axes, bool keep) {
    reduction plan = {.axes = axes, .count = 1, .kept = *shape};
    for (int axis = 0; axis < shape->rank; axis++) {
        bool reduced = axes >> axis & 1;
        if (reduced) {
            plan.count *= shape->sizes[axis];
            plan.kept.sizes[axis] = 1;
        }
        if (keep || !reduced)
            plan.result.sizes[plan.result.rank++] = plan.kept.sizes[axis];
    }
    return plan;
}

bool keel_read_axes(const char *op, keel_tensor *x, int count, const int64_t *axes, bool keep,
                    reduction *plan) {
    keel_shape list;
    if (!keel_check_tensors(op, 1, &x) || !keel_read_shape(x->context, op, count, axes, &list))
        return false;
    unsigned bits = count == 0 ? (1u << keel_rank(x)) - 1 : 0;
    for (int i = 0; i < count; i++) {
        int axis = keel_check_axis(op, x, axes[i], 0);
        if (axis < 0)
            return false;
        if (bits >> axis & 1)
            return KEEL_REFUSE(x->context, KEEL_ERROR_SHAPE, "%s: the axes %s name axis %d twice",
                               op, KEEL_SHOW(&list), axis);
        bits |= 1u << axis;
    }
    *plan = plan_reduction(&x->view.shape, bits, keep);
    return true;
}

/* Integers are rounded only once they are added up. A GPU's f32 total of bools is exact up to 2^24.
 */
static keel_dtype dtype_of_terms(const keel_tensor *x, const reduction *plan, keel_dtype result) {
    keel_dtype dtype = x->view.dtype;
    const keel_device *device = keel_device_of(x);
    if (keel_is_float(dtype))
        return keel_compute_dtype(dtype);
    if (!keel_is_float(result))
        return plan->count > 1 << 24 && device != x->context->cpu ? KEEL_I64
                                                                  : keel_compute_dtype(dtype);
    return keel_element_bytes(dtype) > 1 && !device->lacks_f64 ? KEEL_F64
                                                               : keel_compute_dtype(result);
}

/* The attributes of a reduction that is one launch. They start with its plan. */
typedef struct folding {
    reduction plan;
    keel_fold fold;
    double divisor;
} folding;

static void lower_fold(const keel_call *call, keel_launch *launch) {
    const folding *how = call->attributes;
    const keel_tensor *x = call->inputs[0];
    keel_view *output = launch->outputs;
    *output = keel_view_row_major(output->storage, output->dtype, &how->plan.kept);
    launch->inputs[launch->input_count++] = x->view;
    launch->domain = x->view.shape;
    launch->attributes.reduce =
        (keel_reduce_settings){.fold = how->fold, .axes = how->plan.axes, .divisor = how->divisor};
    keel_dtype dtype = how->fold == KEEL_FOLD_SUM ? dtype_of_terms(x, &how->plan, output->dtype)
                                                  : keel_compute_dtype(x->view.dtype);
    keel_emit(&launch->program, (keel_instruction){.opcode = KEEL_CODE_LOAD, .dtype = dtype});
}

#define FOLD_OP(text, precision_class, gradient_function)                                          \
    {                                                                                              \
        .name = (text), .precision = (precision_class), .kernel = KEEL_KERNEL_REDUCE,              \
        .lower = lower_fold, .gradient = (gradient_function)                                       \
    }

static keel_tensor *fold(const keel_op *op, keel_tensor *x, const reduction *plan, keel_fold how,
                         double divisor, keel_dtype dtype) {
    folding attributes = {.plan = *plan, .fold = how, .divisor = divisor};
    return KEEL_APPLY(keel_tensor_context(x), op, KEEL_INPUTS(x), KEEL_ATTRIBUTES(attributes),
                      KEEL_RESULT(dtype, &plan->result));
}

static keel_tensor *with_shape(keel_tensor *x, const keel_shape *shape) {
    return keel_reshape(x, shape->rank, shape->sizes);
}

static keel_tensor *sum_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    const reduction *plan = node->attributes;
    const keel_view *x = keel_input_view(node, input);
    return keel_expand(with_shape(keel_cast(gradient, x->dtype), &plan->kept), x->shape.rank,
                       x->shape.sizes);
}

static keel_tensor *mean_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    const reduction *plan = node->attributes;
    return sum_gradient(node, input, keel_div_scalar(gradient, (double)plan->count));
}

static const keel_op sum_op = FOLD_OP("sum", KEEL_PRECISE, sum_gradient);
static const keel_op mean_op = FOLD_OP("mean", KEEL_PRECISE, mean_gradient);

static keel_dtype float_result(const keel_op *op, const keel_tensor *x) {
    return keel_is_float(x->view.dtype) ? keel_result_dtype(x->context, op, x->view.dtype)
                                        : KEEL_F32;
}

static keel_dtype sum_result(const keel_op *op, const keel_tensor *x) {
    return keel_is_float(x->view.dtype) ? float_result(op, x) : KEEL_I64;
}

keel_tensor *keel_sum(keel_tensor *x, int axis_count, const int64_t *axes, bool keep) {
    reduction plan;
    if (!keel_read_axes("sum", x, axis_count, axes, keep, &plan))
        return NULL;
    return fold(&sum_op, x, &plan, KEEL_FOLD_SUM, 1, sum_result(&sum_op, x));
}

keel_tensor *keel_mean(keel_tensor *x, int axis_count, const int64_t *axes, bool keep) {
    reduction plan;
    if (!keel_read_axes("mean", x, axis_count, axes, keep, &plan))
        return NULL;
    return fold(&mean_op, x, &plan, KEEL_FOLD_SUM, (double)plan.count, float_result(&mean_op, x));
}

keel_tensor *keel_scaled_sum(keel_tensor *x) {
    reduction plan;
    if (!keel_read_axes("sum", x, KEEL_ALL_AXES, false, &plan))
        return NULL;
    for (plan.count = 1; plan.count < keel_numel(x);)
        plan.count *= 2;
    return fold(&mean_op, x, &plan, KEEL_FOLD_SUM, (double)plan.count, float_result(&mean_op, x));
}

keel_tensor *keel_sum_to(keel_tensor *x, keel_dtype dtype, int rank, const int64_t *shape) {
    keel_shape target;
    keel_context *context = keel_check_tensors("sum_to", 1, &x);
    if (!keel_check_layout(context, "sum_to", dtype, rank, shape, &target))
        return NULL;
    const keel_shape *source = &x->view.shape;
    if (keel_shape_equal(source, &target))
        return keel_cast(x, dtype);
    keel_view probe = keel_view_row_major(NULL, dtype, &target);
    if (!keel_view_expand(&probe, source))
        return KEEL_FAIL(context, KEEL_ERROR_SHAPE, "sum_to: %s does not broadcast to %s",
                         KEEL_SHOW(&target), KEEL_SHOW(source));
    unsigned axes = 0;
    for (int axis = 0; axis < source->rank; axis++)
        axes |= (unsigned)(probe.strides[axis] == 0) << axis;
    reduction plan = plan_reduction(source, axes, true);
    plan.result = target;
    return fold(&sum_op, x, &plan, KEEL_FOLD_SUM, 1, dtype);
}

/* Both count the elements that would decide the answer: those that are not zero, or those that are.
 */
static keel_tensor *quantify(const keel_call *call,
                             keel_tensor *(*compare)(keel_tensor *, keel_tensor *)) {
    keel_tensor *x = call->inputs[0], *zero = keel_integer_literal(x->context, 0);
    return compare(fold(&sum_op, compare(x, zero), call->attributes, KEEL_FOLD_SUM, 1, KEEL_I64),
                   zero);
}

static keel_tensor *any(const keel_call *call) {
    return quantify(call, keel_ne);
}

static keel_tensor *all(const keel_call *call) {
    return quantify(call, keel_eq);
}

/* For a reduction that is made of others. Its attributes are its plan. */
static keel_tensor *reduce_with(const keel_op *op, keel_tensor *x, int axis_count,
                                const int64_t *axes, bool keep) {
    reduction plan;
    if (!keel_read_axes(op->name, x, axis_count, axes, keep, &plan))
        return NULL;
    return KEEL_APPLY(x->context, op, KEEL_INPUTS(x), KEEL_ATTRIBUTES(plan));
}

keel_tensor *keel_any(keel_tensor *x, int axis_count, const int64_t *axes, bool keep) {
    static const keel_op op = {.name = "any", .forward = any};
    return reduce_with(&op, x, axis_count, axes, keep);
}

keel_tensor *keel_all(keel_tensor *x, int axis_count, const int64_t *axes, bool keep) {
    static const keel_op op = {.name = "all", .forward = all};
    return reduce_with(&op, x, axis_count, axes, keep);
}

static keel_tensor *extreme_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    reduction plan = *(const reduction *)node->attributes;
    plan.result = plan.kept;
    keel_tensor *x = keel_input(node, input);
    keel_tensor *wins =
        keel_logical_or(keel_eq(x, with_shape(keel_output(node, 0), &plan.kept)), keel_isnan(x));
    keel_tensor *winners =
        fold(&sum_op, wins, &plan, KEEL_FOLD_SUM, 1, keel_compute_dtype(gradient->view.dtype));
    return keel_where(wins, keel_div(with_shape(gradient, &plan.kept), winners),
                      keel_literal(node->context, 0));
}

static const keel_op extreme_ops[] = {
    [KEEL_FOLD_MAX] = FOLD_OP("max", KEEL_WIDEST, extreme_gradient),
    [KEEL_FOLD_MIN] = FOLD_OP("min", KEEL_WIDEST, extreme_gradient),
    [KEEL_FOLD_ARGMAX] = FOLD_OP("argmax", KEEL_WIDEST, NULL),
    [KEEL_FOLD_ARGMIN] = FOLD_OP("argmin", KEEL_WIDEST, NULL),
};

static keel_tensor *extreme(keel_fold how, keel_tensor *x, int axis_count, const int64_t *axes,
                            bool keep) {
    const keel_op *op = &extreme_ops[how];
    reduction plan;
    if (!keel_read_axes(op->name, x, axis_count, axes, keep, &plan))
        return NULL;
    if (plan.count == 0)
        return KEEL_FAIL(x->context, KEEL_ERROR_SHAPE, "%s: a reduced axis of %s is empty",
                         op->name, KEEL_SHOW(&x->view.shape));
    return fold(op, x, &plan, how, 1, op->gradient ? x->view.dtype : KEEL_I64);
}

keel_tensor *keel_max(keel_tensor *x, int axis_count, const int64_t *axes, bool keep) {
    return extreme(KEEL_FOLD_MAX, x, axis_count, axes, keep);
}

keel_tensor *keel_min(keel_tensor *x, int axis_count, const int64_t *axes, bool keep) {
    return extreme(KEEL_FOLD_MIN, x, axis_count, axes, keep);
}

keel_tensor *keel_argmax(keel_tensor *x, int axis_count, const int64_t *axes, bool keep) {
    return extreme(KEEL_FOLD_ARGMAX, x, axis_count, axes, keep);
}

keel_tensor *keel_argmin(keel_tensor *x, int axis_count, const int64_t *axes, bool keep) {
    return extreme(KEEL_FOLD_ARGMIN, x, axis_count, axes, keep);
}

/* exp(x - shift), where the shift is each result's largest value, with the axes kept. */
static keel_tensor *shifted_exponentials(keel_tensor *x, const reduction *plan,
                                         keel_tensor **shift) {
    *shift = keel_finite_or_zero(
        fold(&extreme_ops[KEEL_FOLD_MAX], x, plan, KEEL_FOLD_MAX, 1, keel_tensor_dtype(x)));
    return keel_exp(keel_sub(x, *shift));
}

static keel_tensor *logsumexp(const keel_call *call) {
    reduction plan = *(const reduction *)call->attributes;
    keel_shape result = plan.result;
    keel_tensor *x = call->inputs[0], *shift;
    keel_dtype dtype = float_result(call->op, x);
    if (plan.count == 0)
        return keel_filled(x, dtype, &result, -INFINITY);
    plan.result = plan.kept;
    keel_tensor *terms = shifted_exponentials(keel_upcast(x), &plan, &shift);
    keel_tensor *total = fold(&sum_op, terms, &plan, KEEL_FOLD_SUM, 1, keel_tensor_dtype(terms));
    return keel_cast(with_shape(keel_add(keel_log(total), shift), &result), dtype);
}

/* The softmax, from the input: the result may have been rounded too far to take it from that. */
static keel_tensor *logsumexp_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    reduction plan = *(const reduction *)node->attributes;
    plan.result = plan.kept;
    keel_tensor *x = keel_input(node, input), *shift;
    if (!x || plan.count == 0)
        return keel_zeros_like(x);
    keel_tensor *terms = shifted_exponentials(keel_upcast(x), &plan, &shift);
    /* The sum is at least 1, unless every term is 0. */
    keel_tensor *total = keel_clamp(
        fold(&sum_op, terms, &plan, KEEL_FOLD_SUM, 1, keel_tensor_dtype(terms)), 1, INFINITY);
    return keel_mul(keel_div(with_shape(gradient, &plan.kept), total), terms);
}

keel_tensor *keel_logsumexp(keel_tensor *x, int axis_count, const int64_t *axes, bool keep) {
    static const keel_op op = {.name = "logsumexp",
                               .precision = KEEL_PRECISE,
                               .forward = logsumexp,
                               .gradient = logsumexp_gradient};
    return reduce_with(&op, x, axis_count, axes, keep);
}

keel_tensor *keel_any_nonfinite(keel_tensor *x) {
    static const keel_op op = FOLD_OP("check", KEEL_WIDEST, NULL);
    reduction plan;
    return keel_read_axes(op.name, x, KEEL_ALL_AXES, false, &plan)
               ? fold(&op, x, &plan, KEEL_FOLD_NONFINITE, 1, KEEL_BOOL)
               : NULL;
}

void keel_raise_if(keel_tensor *condition, keel_tensor *steps) {
    static const keel_op op = {.name = "check", .kernel = KEEL_KERNEL_RAISE};
    KEEL_APPLY(keel_tensor_context(condition), &op, KEEL_INPUTS(condition, steps));
}
