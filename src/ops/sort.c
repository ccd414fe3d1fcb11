/* Sorting, and searching what is sorted. */
#include "ops/keys.h"

static const keel_op argsort_op = {.name = "argsort", .kernel = KEEL_KERNEL_SORT};
static const keel_op searchsorted_op = {.name = "searchsorted", .kernel = KEEL_KERNEL_SEARCH};

/* The positions of the first `kept` in order, or of all if that is negative. */
static keel_tensor *find_order(const char *op, keel_tensor *x, int axis, int64_t kept,
                               bool descending) {
    keel_context *context = keel_check_tensors(op, 1, &x);
    axis = context ? keel_check_axis(op, x, axis, 0) : -1;
    if (axis < 0)
        return NULL;
    if (kept > keel_size(x, axis))
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                         "%s: axis %d of %s has fewer than %" PRId64 " values", op, axis,
                         KEEL_SHOW(&x->view.shape), kept);
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *rows = keel_as_keys(keel_transpose(x, axis, -1), keel_key_dtype(x, x)),
                *order = NULL;
    if (rows) {
        keel_shape shape = rows->view.shape;
        shape.sizes[shape.rank - 1] = kept < 0 ? keel_size(x, axis) : kept;
        order = KEEL_APPLY(context, &argsort_op, .name = op, KEEL_INPUTS(rows),
                           KEEL_ATTRIBUTES(descending), KEEL_RESULT(KEEL_I64, &shape));
    }
    return keel_scope_escape(scope, keel_transpose(order, axis, -1));
}

keel_tensor *keel_argsort(keel_tensor *x, int axis, bool descending) {
    return find_order("argsort", x, axis, -1, descending);
}

keel_tensor *keel_sort(keel_tensor *x, int axis, bool descending) {
    return keel_gather(x, axis, find_order("sort", x, axis, -1, descending));
}

keel_tensor *keel_topk(keel_tensor *x, int axis, int64_t k, bool largest, keel_tensor **indices) {
    if (k < 0)
        keel_raise(keel_tensor_context(x), KEEL_ERROR_ARGUMENT,
                   "topk: k is %" PRId64 ", which is negative", k);
    keel_tensor *order = find_order("topk", x, axis, k, largest);
    if (indices)
        *indices = order;
    return keel_gather(x, axis, order);
}

keel_tensor *keel_searchsorted(keel_tensor *sorted, keel_tensor *values, bool right) {
    const char *op = searchsorted_op.name;
    keel_context *context = keel_check_tensors(op, KEEL_TENSORS(sorted, values));
    if (!context)
        return NULL;
    bool fits =
        keel_rank(sorted) == 1 || (keel_rank(sorted) > 1 && keel_rank(sorted) == keel_rank(values));
    for (int axis = 0; fits && axis < keel_rank(sorted) - 1; axis++)
        fits = keel_size(sorted, axis) == keel_size(values, axis);
    if (!fits)
        return KEEL_FAIL(
            context, KEEL_ERROR_SHAPE,
            "%s: the sorted %s must have one axis, or the leading axes of the values %s", op,
            KEEL_SHOW(&sorted->view.shape), KEEL_SHOW(&values->view.shape));
    keel_scope scope = keel_scope_begin(context);
    keel_dtype dtype = keel_key_dtype(sorted, values);
    keel_tensor *inputs[] = {keel_as_keys(sorted, dtype), keel_as_keys(values, dtype)};
    return keel_scope_escape(scope, KEEL_APPLY(context, &searchsorted_op, .input_count = 2,
                                               .inputs = inputs, KEEL_ATTRIBUTES(right),
                                               KEEL_RESULT(KEEL_I64, &values->view.shape)));
}

/* -1 - x turns the order of i64 round with no overflow. */
static keel_tensor *mirrored_if(keel_tensor *condition, keel_tensor *x) {
    return keel_where(condition,
                      keel_tensor_dtype(x) == KEEL_I64
                          ? keel_sub(keel_integer_literal(keel_tensor_context(x), -1), x)
                          : keel_neg(x),
                      x);
}

keel_tensor *keel_find_interval(keel_tensor *breakpoints, keel_tensor *values, bool extrapolate) {
    const char *op = "find_interval";
    keel_context *context = keel_check_tensors(op, KEEL_TENSORS(breakpoints, values));
    if (!context)
        return NULL;
    if (keel_rank(breakpoints) != 1 || keel_numel(breakpoints) < 2)
        return KEEL_FAIL(context, KEEL_ERROR_SHAPE,
                         "%s: needs two breakpoints or more on one axis, not the shape %s", op,
                         KEEL_SHOW(&breakpoints->view.shape));
    keel_scope scope = keel_scope_begin(context);
    keel_dtype dtype = keel_key_dtype(breakpoints, values);
    keel_tensor *points = keel_as_keys(breakpoints, dtype),
                *falls = keel_lt(keel_select(points, 0, -1), keel_select(points, 0, 0));
    points = mirrored_if(falls, points);
    values = mirrored_if(falls, keel_as_keys(values, dtype));
    /* The count of the inner breakpoints that a value has reached. */
    keel_tensor *intervals = keel_searchsorted(keel_slice(points, 0, 1, -1, 1), values, true);
    keel_tensor *counts = extrapolate
                              ? keel_eq(values, values)
                              : keel_logical_and(keel_ge(values, keel_select(points, 0, 0)),
                                                 keel_le(values, keel_select(points, 0, -1)));
    return keel_scope_escape(scope,
                             keel_where(counts, intervals, keel_integer_literal(context, -1)));
}
