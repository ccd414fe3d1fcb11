/* Copies from one device to another. One of the two is always the CPU. */
#include "devices/registry.h"
#include "ops/map.h"

#include <keel/device.h>

static keel_tensor *move(const keel_call *call) {
    keel_device *target = *(keel_device *const *)call->attributes;
    keel_tensor *x = call->inputs[0], *dense = keel_contiguous(x);
    keel_context *context = x->context;
    keel_tensor *result = keel_tensor_new(context, target, x->view.dtype, &x->view.shape);
    if (result && target == context->cpu)
        keel_tensor_read(dense, (void *)keel_data(result));
    else if (result)
        keel_tensor_write(result, keel_data(dense));
    keel_collect(context, target, false);
    return result;
}

static keel_tensor *move_back(const keel_node *node, int input, keel_tensor *gradient) {
    return keel_to_device(gradient, keel_input_view(node, 0)->storage->device->name);
}

keel_tensor *keel_to_device(keel_tensor *x, const char *device) {
    static const keel_op op = {.name = "to_device", .forward = move, .gradient = move_back};
    keel_context *context = keel_check_tensors(op.name, 1, &x);
    keel_device *target = context ? keel_find_device(context, device) : NULL;
    if (!target || target == keel_device_of(x))
        return target ? keel_own(x) : NULL;
    if (context->tracing)
        return KEEL_FAIL(context, KEEL_ERROR_CAPTURE,
                         "to_device: a captured step cannot move a tensor from %s to %s. Move it "
                         "before the step.",
                         keel_device_of(x)->name, target->name);
    return KEEL_APPLY(context, &op, KEEL_INPUTS(x), KEEL_ATTRIBUTES(target));
}
