/* Devices by name. */
#include "devices/cpu/cpu.h"

#include <string.h>

keel_device *keel_device_open(const char *name, const keel_context_options *options,
                              keel_memory *memory, keel_pool *pool) {
    if (strcmp(name, "cpu") == 0)
        return keel_cpu_open(options->isa, memory, pool);
    keel_error_set(memory->error, KEEL_ERROR_DEVICE,
                   "there is no device \"%s\"; this version of keel has: cpu", name);
    return NULL;
}
