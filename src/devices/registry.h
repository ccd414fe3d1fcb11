/* Devices by name, and the kinds of GPU. */
#ifndef KEEL_DEVICES_REGISTRY_H
#define KEEL_DEVICES_REGISTRY_H

#include "base/text.h"
#include "tensor/device.h"

/* The device of that name, which it opens if it must; for NULL, the default. NULL after an error.
 */
keel_device *keel_find_device(keel_context *context, const char *name);

/* Each opens the device of that number, or leaves an error that says what is missing. */
keel_device *keel_cuda_open(int number, keel_memory *memory);
keel_device *keel_opencl_open(int number, keel_memory *memory);

/* Each appends ", KIND:N (MODEL)" for every device that there is, unless `list` is NULL, and
 * returns their number. */
int keel_cuda_list(keel_memory *memory, keel_text *list);
int keel_opencl_list(keel_memory *memory, keel_text *list);

#endif
