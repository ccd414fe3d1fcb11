/* The one place where mixed precision decides anything. */
#include "graph/op.h"

#include <keel/precision.h>

keel_dtype keel_result_dtype(const keel_context *context, const keel_op *op, keel_dtype dtype) {
    if (context->precision == KEEL_F32 || op->precision == KEEL_WIDEST || !keel_is_float(dtype) ||
        dtype == KEEL_F64)
        return dtype;
    return op->precision == KEEL_FAST ? context->precision : KEEL_F32;
}

keel_dtype keel_set_precision(keel_context *context, keel_dtype precision) {
    keel_dtype was = keel_precision(context);
    if (precision != KEEL_F32 && !keel_is_half(precision))
        keel_raise(context, KEEL_ERROR_DTYPE,
                   "set_precision: takes KEEL_F32, KEEL_BF16 or KEEL_F16");
    else if (context)
        context->precision = precision;
    return was;
}

keel_dtype keel_precision(const keel_context *context) {
    return context ? context->precision : KEEL_F32;
}
