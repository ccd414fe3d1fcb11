/* Values between tensors and host memory, in any layout and dtype. */
#include "ops/map.h"

#include <math.h>

keel_tensor *keel_from_data(keel_context *context, const void *data, keel_dtype dtype, int rank,
                            const int64_t *shape) {
    static const keel_op op = {.name = "from_data", .lower = keel_lower_copy};
    keel_shape checked;
    if (!keel_check_layout(context, "from_data", dtype, rank, shape, &checked))
        return NULL;
    if (!data && keel_shape_count(&checked) > 0)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "from_data: the data is NULL");
    /* In a captured step, it is a constant, which each run copies and so may assign to. */
    struct keel_graph *tracing = keel_pause_tracing(context);
    keel_tensor *tensor = keel_tensor_new(context, context->device, dtype, &checked);
    context->tracing = tracing;
    keel_tensor_write(tensor, data);
    return tracing ? KEEL_APPLY(context, &op, KEEL_INPUTS(tensor), KEEL_RESULT(dtype, &checked))
                   : tensor;
}

/* It takes no memory, so reading the loss of a step that has been committed cannot fail. */
static bool read_one(const keel_tensor *tensor, void *destination, keel_dtype dtype) {
    _Alignas(double) char element[sizeof(double)] = {0};
    keel_tensor_read(tensor, element);
    if (keel_usable(tensor->context))
        keel_convert(destination, dtype, 1, element, tensor->view.dtype, 1, 1);
    return keel_usable(tensor->context);
}

static bool read_values(const char *op, keel_tensor *tensor, void *destination, keel_dtype dtype,
                        int64_t count) {
    keel_context *context = keel_tensor_context(tensor);
    if (!keel_check_readable(op, tensor) || !keel_check_dtype(context, op, dtype))
        return false;
    if (count != keel_numel(tensor))
        return KEEL_REFUSE(context, KEEL_ERROR_SHAPE,
                           "%s: %s has %" PRId64 " elements, not %" PRId64, op,
                           KEEL_SHOW(&tensor->view.shape), keel_numel(tensor), count);
    if (!destination && count > 0)
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT, "%s: the destination is NULL", op);
    if (count == 1)
        return read_one(tensor, destination, dtype);
    keel_scope scope = keel_scope_begin(context);
    /* The host converts, since not every GPU has f64. */
    keel_tensor *values = keel_detach(tensor);
    if (tensor->view.dtype != dtype)
        values = keel_cast(keel_to_device(values, "cpu"), dtype);
    keel_tensor_read(keel_contiguous(values), destination);
    keel_scope_end(scope);
    return keel_usable(context);
}

bool keel_read(keel_tensor *tensor, void *destination, keel_dtype dtype, int64_t count) {
    return read_values("read", tensor, destination, dtype, count);
}

double keel_item(keel_tensor *tensor) {
    double value = NAN;
    return read_values("item", tensor, &value, KEEL_F64, 1) ? value : NAN;
}
