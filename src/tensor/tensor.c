#include "tensor/tensor.h"

#include "tensor/node.h"

#include <keel/autograd.h>

keel_tensor *keel_tensor_over(keel_context *context, const keel_view *view) {
    keel_tensor *tensor =
        keel_usable(context) ? keel_allocate(&context->memory, sizeof *tensor) : NULL;
    if (!tensor)
        return NULL;
    /* In two steps, since one would go through a copy in case the view lay in the tensor. */
    *tensor = (keel_tensor){.context = context, .made_at = context->clock};
    tensor->view = *view;
    if (!keel_own(tensor)) {
        keel_free(&context->memory, tensor);
        return NULL;
    }
    keel_storage_hold(view->storage);
    return tensor;
}

keel_tensor *keel_tensor_adopt(keel_context *context, const keel_view *view) {
    if (view->storage)
        view->storage->shape = view->shape;
    keel_tensor *tensor = keel_tensor_over(context, view);
    keel_storage_release(context, view->storage);
    return tensor;
}

keel_tensor *keel_tensor_new(keel_context *context, keel_device *device, keel_dtype dtype,
                             const keel_shape *shape) {
    if (!keel_usable(context) || !keel_check_shape(context, "tensor", shape))
        return NULL;
    size_t bytes = (size_t)(keel_shape_count(shape) * keel_element_bytes(dtype));
    keel_view view = keel_view_row_major(keel_storage_new(context, device, bytes), dtype, shape);
    return keel_tensor_adopt(context, &view);
}

keel_tensor *keel_detach(keel_tensor *x) {
    return x ? keel_tensor_over(x->context, &x->view) : NULL;
}

bool keel_stands_alone(const keel_tensor *tensor) {
    const keel_storage *storage = tensor->view.storage;
    return tensor->references == 1 && storage->references == 1 && !storage->read_only &&
           !storage->wrapped && keel_is_contiguous(tensor);
}

void keel_release(keel_tensor *tensor) {
    while (tensor && --tensor->references == 0) {
        keel_context *context = tensor->context;
        keel_tensor *gradient = tensor->gradient;
        keel_release(tensor->kept);
        keel_storage_release(context, tensor->view.storage);
        if (tensor->node)
            keel_node_release(context, tensor->node);
        keel_free(&context->memory, tensor);
        tensor = gradient;
    }
}

void keel_replace(keel_tensor **slot, keel_tensor *tensor) {
    keel_tensor *old = *slot;
    *slot = keel_hold(tensor);
    keel_release(old);
}

keel_context *keel_tensor_context(const keel_tensor *tensor) {
    return tensor ? tensor->context : NULL;
}

const char *keel_tensor_device(const keel_tensor *tensor) {
    return tensor ? keel_device_of(tensor)->name : NULL;
}

keel_dtype keel_tensor_dtype(const keel_tensor *tensor) {
    return tensor ? tensor->view.dtype : KEEL_F32;
}

int keel_rank(const keel_tensor *tensor) {
    return tensor ? tensor->view.shape.rank : 0;
}

int64_t keel_numel(const keel_tensor *tensor) {
    return tensor ? keel_shape_count(&tensor->view.shape) : 0;
}

bool keel_is_contiguous(const keel_tensor *tensor) {
    return tensor && keel_view_is_contiguous(&tensor->view);
}

int64_t keel_size(const keel_tensor *tensor, int axis) {
    axis = tensor ? keel_check_axis("size", tensor, axis, 0) : -1;
    return axis < 0 ? 0 : tensor->view.shape.sizes[axis];
}

const int64_t *keel_sizes(const keel_tensor *tensor) {
    return tensor ? tensor->view.shape.sizes : NULL;
}

const int64_t *keel_strides(const keel_tensor *tensor) {
    return tensor ? tensor->view.strides : NULL;
}

keel_tensor *keel_named(keel_tensor *tensor, const char *name) {
    if (tensor)
        tensor->view.storage->name = name;
    return tensor;
}

keel_tensor *keel_held_for(keel_tensor *tensor, keel_purpose purpose, const char *module) {
    if (tensor) {
        tensor->view.storage->purpose = purpose;
        tensor->view.storage->module = module;
    }
    return tensor;
}
