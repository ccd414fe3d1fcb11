/* How much memory is in use. */
#include "os/system_file.h"
#include "tensor/context.h"

#include <keel/memory.h>

keel_usage keel_device_usage(const keel_context *context, const keel_device *device) {
    if (device && device == context->cpu)
        return (keel_usage){context->memory.used, context->memory.peak, context->memory.cached};
    return device ? device->usage : (keel_usage){0};
}

size_t keel_memory_used(const keel_context *context, const char *device) {
    return context ? keel_device_usage(context, keel_opened_device(context, device)).used : 0;
}

size_t keel_memory_peak(const keel_context *context, const char *device) {
    return context ? keel_device_usage(context, keel_opened_device(context, device)).peak : 0;
}

void keel_trim_memory(keel_context *context) {
    if (context && context->gpu)
        context->gpu->interface->trim(context->gpu);
    if (context)
        keel_memory_trim(&context->memory);
}

/* getrusage would count the peak of the process that started this one, from before the exec. */
static size_t read_status(const char *key) {
    return (size_t)keel_read_figure("/proc/self", "status", key) * 1024;
}

size_t keel_process_memory_used(void) {
    return read_status("VmRSS:");
}

size_t keel_process_memory_peak(void) {
    return read_status("VmHWM:");
}
