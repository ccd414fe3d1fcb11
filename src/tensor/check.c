/* Checks on arguments, each with its one wording. */
#include "tensor/tensor.h"

__attribute__((noinline)) static keel_context *check_each(const char *op, int count,
                                                          keel_tensor *const *tensors) {
    const keel_tensor *first = NULL;
    for (int i = 0; tensors && i < count && !first; i++)
        first = tensors[i];
    if (!first || !keel_usable(first->context))
        return NULL;
    keel_context *context = first->context;
    const keel_device *device = NULL;
    for (int i = 0; i < count; i++) {
        if (!tensors[i])
            return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "%s: tensor %d of %d is NULL", op, i + 1,
                             count);
        if (tensors[i]->context != context)
            return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                             "%s: the tensors belong to different contexts", op);
        if (tensors[i]->is_literal)
            continue;
        if (device && keel_device_of(tensors[i]) != device)
            return KEEL_FAIL(context, KEEL_ERROR_DEVICE,
                             "%s: one tensor is on %s and another on %s", op, device->name,
                             keel_device_of(tensors[i])->name);
        device = keel_device_of(tensors[i]);
    }
    return context;
}

/* Every op pays for this, and many have one input. */
keel_context *keel_check_tensors(const char *op, int count, keel_tensor *const *tensors) {
    if (count != 1 || !tensors)
        return check_each(op, count, tensors);
    return tensors[0] && keel_usable(tensors[0]->context) ? tensors[0]->context : NULL;
}

bool keel_check_dtype(keel_context *context, const char *op, keel_dtype dtype) {
    return keel_is_dtype(dtype) ||
           KEEL_REFUSE(context, KEEL_ERROR_DTYPE, "%s: %d is not a dtype", op, (int)dtype);
}

bool keel_check_float(const char *op, const keel_tensor *tensor) {
    return keel_is_float(tensor->view.dtype) ||
           KEEL_REFUSE(tensor->context, KEEL_ERROR_DTYPE, "%s: needs a float tensor, not %s %s", op,
                       keel_dtype_name(tensor->view.dtype), KEEL_SHOW(&tensor->view.shape));
}

bool keel_check_shape(keel_context *context, const char *op, const keel_shape *shape) {
    if (keel_shape_is_addressable(shape))
        return true;
    bool is_negative = false;
    for (int axis = 0; axis < shape->rank; axis++)
        is_negative |= shape->sizes[axis] < 0;
    return KEEL_REFUSE(context, KEEL_ERROR_SHAPE, "%s: %s has %s", op, KEEL_SHOW(shape),
                       is_negative ? "a negative size" : "too many elements");
}

bool keel_check_same_shape(const char *op, const keel_tensor *a, const keel_tensor *b) {
    return keel_shape_equal(&a->view.shape, &b->view.shape) ||
           KEEL_REFUSE(a->context, KEEL_ERROR_SHAPE, "%s: shapes %s and %s differ", op,
                       KEEL_SHOW(&a->view.shape), KEEL_SHOW(&b->view.shape));
}

bool keel_read_shape(keel_context *context, const char *op, int rank, const int64_t *sizes,
                     keel_shape *shape) {
    if (rank < 0 || rank > KEEL_MAX_RANK)
        return KEEL_REFUSE(context, KEEL_ERROR_SHAPE, "%s: %d axes is not between 0 and %d", op,
                           rank, KEEL_MAX_RANK);
    if (rank > 0 && !sizes)
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT, "%s: the list for %d axes is NULL", op,
                           rank);
    *shape = (keel_shape){.rank = rank};
    for (int axis = 0; axis < rank; axis++)
        shape->sizes[axis] = sizes[axis];
    return true;
}

bool keel_check_layout(keel_context *context, const char *op, keel_dtype dtype, int rank,
                       const int64_t *sizes, keel_shape *shape) {
    return keel_usable(context) && keel_check_dtype(context, op, dtype) &&
           keel_read_shape(context, op, rank, sizes, shape) && keel_check_shape(context, op, shape);
}

int keel_check_axis(const char *op, const keel_tensor *tensor, int64_t axis, int extra) {
    int rank = tensor->view.shape.rank + extra;
    if (rank > KEEL_MAX_RANK)
        keel_raise(tensor->context, KEEL_ERROR_SHAPE,
                   "%s: %s cannot take another axis; %d is the most", op,
                   KEEL_SHOW(&tensor->view.shape), KEEL_MAX_RANK);
    else if (axis < -rank || axis >= rank)
        keel_raise(tensor->context, KEEL_ERROR_SHAPE, "%s: axis %" PRId64 " is out of range for %s",
                   op, axis, KEEL_SHOW(&tensor->view.shape));
    else
        return (int)(axis < 0 ? axis + rank : axis);
    return -1;
}
