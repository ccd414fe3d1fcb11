/* What ops that are made of others share. */
#ifndef KEEL_OPS_COMPOSITE_H
#define KEEL_OPS_COMPOSITE_H

#include "ops/map.h"

/* `x` as f32 or f64, so that an op of several steps rounds only once. */
static inline keel_tensor *keel_upcast(keel_tensor *x) {
    return keel_cast(x, keel_tensor_dtype(x) == KEEL_F64 ? KEEL_F64 : KEEL_F32);
}

/* That one rounding, to what the op gives for its first input. Integers give f32. */
static inline keel_tensor *keel_rounded_for(const keel_call *call, keel_tensor *result) {
    const keel_tensor *input = call->inputs[0];
    keel_dtype dtype = keel_is_float(input->view.dtype) ? input->view.dtype : KEEL_F32;
    return keel_cast(result, keel_result_dtype(input->context, call->op, dtype));
}

/* The context, or NULL unless `x` is floats with at least one axis. `last` names that in errors. */
static inline keel_context *keel_check_rows(const char *op, keel_tensor *x, const char *last) {
    if (!keel_check_tensors(op, 1, &x) || !keel_check_float(op, x))
        return NULL;
    if (keel_rank(x) == 0)
        return KEEL_FAIL(x->context, KEEL_ERROR_SHAPE, "%s: the input [] must be [..., %s]", op,
                         last);
    return x->context;
}

/* For a largest value that is to be subtracted, where an infinite one would give inf - inf. */
static inline keel_tensor *keel_finite_or_zero(keel_tensor *shift) {
    return keel_where(keel_isfinite(shift), shift, keel_literal(keel_tensor_context(shift), 0));
}

/* `logs`, with 0 for each -inf whose weight is 0, where the product would be NaN. */
static inline keel_tensor *keel_weighable_logs(keel_tensor *logs, keel_tensor *weights) {
    return keel_masked_fill(logs, keel_logical_and(keel_isinf(logs), keel_logical_not(weights)), 0);
}

#endif
