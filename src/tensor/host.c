/* Bytes between tensors and host memory, and tensors over the user's memory. */
#include "tensor/tensor.h"

#include <keel/create.h>

static size_t first_byte(const keel_view *view) {
    return view->storage->offset + (size_t)(view->offset * keel_element_bytes(view->dtype));
}

static size_t dense_bytes(const keel_view *view) {
    return (size_t)(keel_shape_count(&view->shape) * keel_element_bytes(view->dtype));
}

void keel_tensor_write(keel_tensor *tensor, const void *data) {
    if (!tensor || !data || dense_bytes(&tensor->view) == 0 || tensor->view.storage->lacks_values)
        return;
    keel_storage *storage = tensor->view.storage;
    storage->device->interface->write(storage->device, storage->buffer, first_byte(&tensor->view),
                                      data, dense_bytes(&tensor->view));
    keel_storage_mark_written(tensor->context, storage);
}

void keel_tensor_read(const keel_tensor *tensor, void *destination) {
    if (!tensor || !destination ||
        !keel_check_computed(tensor->context, "read", tensor->view.storage))
        return;
    keel_storage *storage = tensor->view.storage;
    if (keel_collect(tensor->context, storage->device, true) && dense_bytes(&tensor->view) > 0)
        storage->device->interface->read(storage->device, storage->buffer,
                                         first_byte(&tensor->view), destination,
                                         dense_bytes(&tensor->view));
    keel_collect(tensor->context, storage->device, false);
}

static bool read_strides(keel_context *context, keel_view *view, const int64_t *strides) {
    for (int axis = 0; strides && axis < view->shape.rank; axis++) {
        int64_t limit = (INT64_MAX >> 7) / keel_larger(view->shape.sizes[axis], 1);
        if (strides[axis] < 0 || strides[axis] > limit)
            return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                               "wrap: stride %" PRId64 " of axis %d is %s", strides[axis], axis,
                               strides[axis] < 0 ? "negative" : "too large");
        view->strides[axis] = strides[axis];
    }
    return true;
}

static keel_tensor *wrap(keel_context *context, void *data, keel_dtype dtype,
                         const keel_shape *shape, const int64_t *strides) {
    keel_view view = keel_view_row_major(NULL, dtype, shape);
    if (!read_strides(context, &view, strides))
        return NULL;
    if (!data && keel_shape_count(shape) > 0)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "wrap: the data is NULL");
    if ((uintptr_t)data % keel_dtype_size(dtype) != 0)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "wrap: the data is not aligned for %s",
                         keel_dtype_name(dtype));
    /* Any address will do for no elements, and kernels then never offset a null pointer. */
    view.storage = keel_storage_wrap(context, data ? data : context,
                                     (size_t)(keel_view_span(&view) * keel_element_bytes(dtype)));
    return keel_tensor_adopt(context, &view);
}

keel_tensor *keel_wrap(keel_context *context, void *data, keel_dtype dtype, int rank,
                       const int64_t *shape, const int64_t *strides, void (*release)(void *user),
                       void *user) {
    keel_shape checked;
    keel_tensor *tensor = NULL;
    if (keel_check_not_tracing(context, "wrap", "Wrap the buffer before the step.") &&
        keel_check_layout(context, "wrap", dtype, rank, shape, &checked))
        tensor = wrap(context, data, dtype, &checked, strides);
    if (tensor) {
        tensor->view.storage->release = release;
        tensor->view.storage->user = user;
    } else if (release) {
        release(user);
    }
    return tensor;
}

bool keel_check_readable(const char *op, keel_tensor *tensor) {
    keel_context *context = keel_check_tensors(op, 1, &tensor);
    if (context && context->tracing)
        keel_raise(context, KEEL_ERROR_CAPTURE,
                   "%s: a value cannot be read on the host while a step is captured, since nothing "
                   "has been computed yet. Return it as an output, choose with keel_where, or run "
                   "the step eagerly.",
                   op);
    return keel_usable(context) && keel_check_computed(context, op, tensor->view.storage);
}

const void *keel_data(keel_tensor *tensor) {
    if (!keel_check_readable("data", tensor))
        return NULL;
    keel_context *context = tensor->context;
    keel_device *device = keel_device_of(tensor);
    if (!device->interface->address)
        return KEEL_FAIL(context, KEEL_ERROR_DEVICE, "data: the tensor is on %s; use keel_read",
                         device->name);
    if (!keel_collect(context, device, true))
        return NULL;
    return (char *)device->interface->address(tensor->view.storage->buffer) +
           first_byte(&tensor->view);
}
