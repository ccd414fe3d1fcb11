#include "tensor/storage.h"

#include "tensor/context.h"

static keel_storage *new_record(keel_context *context, keel_device *device, size_t bytes) {
    keel_storage *storage = keel_allocate(&context->memory, sizeof *storage);
    context->clock++;
    if (storage)
        *storage = (keel_storage){.device = device,
                                  .bytes = bytes,
                                  .references = 1,
                                  .version = context->clock,
                                  .made_at = context->clock};
    return storage;
}

keel_storage *keel_storage_new(keel_context *context, keel_device *device, size_t bytes) {
    keel_storage *storage = new_record(context, device, bytes);
    if (!storage || context->tracing)
        return storage;
    storage->buffer = device->interface->allocate(device, bytes);
    if (storage->buffer)
        return storage;
    keel_free(&context->memory, storage);
    return NULL;
}

keel_storage *keel_storage_wrap(keel_context *context, void *data, size_t bytes) {
    keel_storage *storage = new_record(context, context->cpu, bytes);
    if (storage) {
        storage->buffer = context->cpu->interface->wrap(data);
        storage->wrapped = true;
    }
    return storage;
}

void keel_storage_hold(keel_storage *storage) {
    if (storage)
        storage->references++;
}

void keel_storage_release(keel_context *context, keel_storage *storage) {
    if (!storage || --storage->references > 0)
        return;
    if (!storage->wrapped && storage->buffer)
        storage->device->interface->release(storage->device, storage->buffer);
    else if (storage->release)
        storage->release(storage->user);
    keel_free(&context->memory, storage);
}

void keel_storage_mark_written(keel_context *context, keel_storage *storage) {
    storage->version = ++context->clock;
}

bool keel_check_computed(keel_context *context, const char *op, const keel_storage *storage) {
    return !storage || storage->buffer ||
           KEEL_REFUSE(
               context, KEEL_ERROR_CAPTURE,
               "%s: the tensor %s was made inside a captured step, and has no values outside it. "
               "Return it as an output, or keel_assign it to a tensor made before the step.",
               op, KEEL_SHOW(&storage->shape));
}
