/* Tensors as the kernels that sort and search take them. */
#ifndef KEEL_OPS_KEYS_H
#define KEEL_OPS_KEYS_H

#include "ops/map.h"

/* The one of f32, f64 and i64 that holds both dtypes; for an integer and a float, f64, unless
 * that is a whole C number. */
static inline keel_dtype keel_key_dtype(const keel_tensor *a, const keel_tensor *b) {
    if (keel_is_float(a->view.dtype) != keel_is_float(b->view.dtype))
        return keel_is_whole_literal(a) || keel_is_whole_literal(b) ? KEEL_I64 : KEEL_F64;
    return keel_compute_dtype(keel_promote(a->view.dtype, b->view.dtype));
}

static inline keel_tensor *keel_as_keys(keel_tensor *x, keel_dtype dtype) {
    return keel_contiguous(keel_cast(x && x->is_literal ? x : keel_detach(x), dtype));
}

#endif
