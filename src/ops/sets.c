/* Membership, distinct values and intersections. */
#include "ops/keys.h"

#define LARGEST_SET (UINT32_MAX - 1)
#define NOT_CAPTURED "Its shape depends on the data, so compute it before the step."

static keel_tensor *flat(keel_tensor *x) {
    return keel_reshape(x, KEEL_SHAPE(keel_numel(x)));
}

static const keel_op isin_op = {.name = "isin", .kernel = KEEL_KERNEL_ISIN};
static const keel_op membership_op = {.name = "row_membership", .kernel = KEEL_KERNEL_MEMBERSHIP};

static keel_tensor *look_up(const char *name, const keel_op *op, keel_tensor *set,
                            keel_tensor *values, const keel_shape *shape) {
    keel_context *context = set->context;
    if (keel_numel(set) > LARGEST_SET)
        return KEEL_FAIL(context, KEEL_ERROR_SHAPE,
                         "%s: a set of %" PRId64 " values is more than the limit of 2^32 - 2", name,
                         keel_numel(set));
    keel_scope scope = keel_scope_begin(context);
    keel_dtype dtype = keel_key_dtype(set, values);
    set = keel_as_keys(set, dtype);
    values = keel_as_keys(values, dtype);
    return keel_scope_escape(scope, KEEL_APPLY(context, op, .name = name, KEEL_INPUTS(set, values),
                                               KEEL_RESULT(KEEL_BOOL, shape)));
}

/* The smaller goes into the hash table, and the threads go through the larger. */
keel_tensor *keel_isin(keel_tensor *x, keel_tensor *set) {
    if (!keel_check_tensors("isin", KEEL_TENSORS(x, set)))
        return NULL;
    return keel_numel(x) < keel_numel(set) ? look_up("isin", &membership_op, x, set, &x->view.shape)
                                           : look_up("isin", &isin_op, set, x, &x->view.shape);
}

keel_tensor *keel_row_membership(keel_tensor *references, keel_tensor *rows) {
    const char *op = "row_membership";
    keel_context *context = keel_check_tensors(op, KEEL_TENSORS(references, rows));
    if (!context)
        return NULL;
    if (keel_rank(references) != 1 || keel_rank(rows) == 0)
        return KEEL_FAIL(context, KEEL_ERROR_SHAPE,
                         "%s: the references %s must be [count], and the rows %s [..., length]", op,
                         KEEL_SHOW(&references->view.shape), KEEL_SHOW(&rows->view.shape));
    keel_shape shape = rows->view.shape;
    shape.sizes[shape.rank - 1] = keel_numel(references);
    return look_up(op, &membership_op, references, rows, &shape);
}

static keel_context *begin(const char *op, keel_tensor *x) {
    keel_context *context = keel_check_tensors(op, 1, &x);
    return keel_check_not_tracing(context, op, NOT_CAPTURED) ? context : NULL;
}

/* Where a running count first reaches 1, 2, ... */
static keel_tensor *find_rises(keel_tensor *counts) {
    int64_t total = 0;
    if (keel_numel(counts) > 0)
        keel_read(keel_select(counts, 0, -1), &total, KEEL_I64, 1);
    return keel_searchsorted(counts, keel_arange_like(counts, 1, total), false);
}

keel_tensor *keel_flatnonzero(keel_tensor *x) {
    keel_context *context = begin("flatnonzero", x);
    if (!context)
        return NULL;
    keel_scope scope = keel_scope_begin(context);
    return keel_scope_escape(scope, find_rises(keel_cumsum(keel_cast(flat(x), KEEL_BOOL), 0)));
}

keel_tensor *keel_unique(keel_tensor *x, keel_tensor **inverse, keel_tensor **counts) {
    keel_context *context = begin("unique", x);
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *sorted = context ? keel_sort(flat(keel_detach(x)), 0, false) : NULL,
                *before = keel_slice(sorted, 0, 0, -1, 1);
    keel_tensor *differs = keel_logical_and(keel_ne(keel_slice(sorted, 0, 1, INT64_MAX, 1), before),
                                            keel_eq(before, before));
    keel_tensor *starts = keel_flatnonzero(keel_pad(differs, 0, keel_numel(x) > 0, 0, 1));
    keel_tensor *values = keel_hold(keel_index_select(sorted, 0, starts)), *sizes = NULL;
    if (counts)
        sizes = keel_sub(keel_searchsorted(sorted, values, true), starts);
    sizes = keel_scope_escape(scope, sizes);
    if (counts)
        *counts = sizes;
    if (inverse)
        *inverse = keel_searchsorted(values, x, false);
    keel_tensor *result = keel_own(values);
    keel_release(values);
    return keel_usable(context) ? result : NULL;
}

bool keel_intersect_each(keel_tensor *big, int count, keel_tensor *const *tensors,
                         keel_tensor **results) {
    const char *op = "intersect_each";
    keel_context *context = begin(op, big);
    if (!context || count < 0 || (count > 0 && (!tensors || !results)))
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                           "%s: needs the tensors, and room for their results", op);
    for (int i = 0; i < count; i++)
        if (keel_check_tensors(op, KEEL_TENSORS(big, tensors[i])) &&
            tensors[i]->view.dtype != tensors[0]->view.dtype)
            keel_raise(context, KEEL_ERROR_DTYPE, "%s: tensor %d is %s, but the first is %s", op,
                       i + 1, keel_dtype_name(tensors[i]->view.dtype),
                       keel_dtype_name(tensors[0]->view.dtype));
    keel_scope scope = keel_scope_begin(context);
    for (int i = 0; i < count; i++)
        results[i] = flat(keel_detach(tensors[i]));
    keel_tensor *found =
        keel_scope_escape(scope, count > 0 ? keel_isin(keel_concat(count, results, 0), big) : NULL);
    for (int64_t i = 0, start = 0; i < count; start += keel_numel(tensors[i++])) {
        scope = keel_scope_begin(context);
        keel_tensor *places =
            keel_flatnonzero(keel_slice(found, 0, start, start + keel_numel(tensors[i]), 1));
        results[i] = keel_scope_escape(
            scope, keel_unique(keel_index_select(flat(tensors[i]), 0, places), NULL, NULL));
    }
    return keel_usable(context);
}
