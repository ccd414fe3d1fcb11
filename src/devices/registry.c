/* Devices by name. */
#include "devices/registry.h"

#include "base/number.h"
#include "tensor/context.h"

#include <keel/device.h>

static const struct {
    const char *name;
    keel_device *(*open)(int number, keel_memory *memory);
    int (*list)(keel_memory *memory, keel_text *list);
} kinds[] = {{"cuda", keel_cuda_open, keel_cuda_list},
             {"opencl", keel_opencl_open, keel_opencl_list}};

static void add_devices_to_error(keel_memory *memory) {
    keel_error *error = memory->error, cause = *error;
    keel_text list = {0};
    keel_text_append(memory, &list, "cpu");
    for (int i = 0; i < KEEL_COUNT(kinds); i++)
        kinds[i].list(memory, &list);
    keel_format(error->message, sizeof error->message, "%s. The devices here are: %s",
                cause.message, list.items ? list.items : "cpu");
    keel_free(memory, list.items);
}

/* A GPU with no number is number `turn`, modulo how many there are. */
static keel_device *open_gpu(const char *name, int64_t turn, keel_memory *memory) {
    size_t length = strcspn(name, ":");
    int64_t number = 0;
    bool has_number = !name[length] || (keel_parse_integer(name + length + 1, &number) &&
                                        number >= 0 && number < INT16_MAX);
    keel_device *device = NULL;
    for (int i = 0; has_number && i < KEEL_COUNT(kinds); i++) {
        if (!keel_span_equal(keel_span_of(kinds[i].name), (keel_span){name, length}))
            continue;
        if (!name[length] && turn > 0)
            number = turn % keel_larger(kinds[i].list(memory, NULL), 1);
        device = kinds[i].open((int)number, memory);
    }
    if (device)
        return device;
    keel_error_set(memory->error, KEEL_ERROR_DEVICE,
                   "there is no device \"%s\"; a name is cpu, cuda[:N] or opencl[:N]", name);
    if (memory->error->code == KEEL_ERROR_DEVICE)
        add_devices_to_error(memory);
    return NULL;
}

keel_device *keel_find_device(keel_context *context, const char *name) {
    keel_device *opened = keel_opened_device(context, name);
    if (opened || !name)
        return opened;
    if (!keel_check_not_tracing(context, "opening a device", "Name it before the step."))
        return NULL;
    if (context->gpu)
        return KEEL_FAIL(context, KEEL_ERROR_DEVICE,
                         "a context has one GPU, and this one has %s; \"%s\" needs another context",
                         context->gpu->name, name);
    keel_device *gpu = open_gpu(name, context->ranks.link.local_rank, &context->memory);
    if (gpu)
        gpu->recorder = context->recorder;
    context->random.gpu_state = gpu ? keel_new_random_state(context, gpu) : NULL;
    if (gpu && !context->random.gpu_state) {
        gpu->interface->close(gpu);
        return NULL;
    }
    return context->gpu = gpu;
}

const char *keel_set_default_device(keel_context *context, const char *device) {
    if (!context || context->unusable)
        return NULL;
    const char *earlier = context->device->name;
    keel_device *found = keel_find_device(context, device);
    if (found)
        context->device = found;
    return earlier;
}
