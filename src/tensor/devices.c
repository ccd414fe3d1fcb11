/* A context's devices. */
#include "tensor/tensor.h"

#include <keel/device.h>

#include <string.h>

/* Once the context has a GPU, its kind alone names it. */
static bool is_named(const keel_device *device, const char *name) {
    size_t length = strlen(name);
    return device && strncmp(device->name, name, length) == 0 &&
           (device->name[length] == '\0' || device->name[length] == ':');
}

keel_tensor *keel_new_random_state(keel_context *context, keel_device *device) {
    keel_scope scope = keel_scope_begin(context);
    bool skipped_init = context->skips_init;
    context->skips_init = false;
    keel_tensor *state = keel_hold(keel_named(
        keel_tensor_new(context, device, KEEL_I64, &(keel_shape){1, {2}}), "random state"));
    context->skips_init = skipped_init;
    keel_scope_end(scope);
    keel_tensor_write(state, (uint64_t[]){context->random.seed + context->ranks.seed_offset,
                                          context->random.first_stream});
    return state;
}

keel_device *keel_opened_device(const keel_context *context, const char *name) {
    return !name                          ? context->device
           : is_named(context->cpu, name) ? context->cpu
           : is_named(context->gpu, name) ? context->gpu
                                          : NULL;
}

const char *keel_context_device(const keel_context *context) {
    return context && context->device ? context->device->name : NULL;
}

const char *keel_kernel_source(keel_context *context, int64_t number) {
    keel_device *gpu = context ? context->gpu : NULL;
    return gpu ? gpu->interface->kernel_source(gpu, number) : NULL;
}

void keel_settle(keel_context *context) {
    struct keel_plan *plan = context->unsettled;
    context->unsettled = NULL;
    if (plan)
        context->settle(plan);
}

bool keel_collect(keel_context *context, keel_device *device, bool wait) {
    if (wait && context->gpu && device == context->gpu)
        keel_settle(context);
    device->interface->collect(device, wait, &context->error);
    return keel_usable(context);
}

bool keel_synchronize(keel_context *context) {
    if (!context || context->unusable)
        return false;
    if (context->gpu)
        keel_collect(context, context->gpu, true);
    return keel_collect(context, context->cpu, true);
}
