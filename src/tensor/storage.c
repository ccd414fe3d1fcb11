#include "tensor/storage.h"

#include "tensor/context.h"
#include "tensor/recorder.h"

static keel_storage *new_record(keel_context *context, keel_device *device, size_t bytes) {
    keel_storage *storage = keel_allocate(&context->memory, sizeof *storage);
    context->clock++;
    const keel_origin *origin = &context->origin;
    bool is_data = origin->pass == KEEL_PASS_FORWARD && !*origin->module;
    if (storage)
        *storage =
            (keel_storage){.device = device,
                           .bytes = bytes,
                           .references = 1,
                           .version = context->clock,
                           .purpose = is_data ? KEEL_FOR_DATA : keel_purpose_in(origin->pass),
                           .module = origin->module,
                           .made_at = context->clock};
    return storage;
}

static keel_storage *enlist(keel_context *context, keel_storage *storage) {
    storage->next = context->storages;
    storage->link = &context->storages;
    if (storage->next)
        storage->next->link = &storage->next;
    return context->storages = storage;
}

static void note_change(keel_context *context, const keel_device *device, int64_t bytes) {
    keel_recorder *recorder = context->recorder;
    keel_event_record *record =
        keel_records_ops(recorder)
            ? keel_record_at(recorder, keel_record_begin(recorder, KEEL_RECORD_MEMORY,
                                                         keel_span_of(device->name)))
            : NULL;
    if (record) {
        record->bytes = bytes;
        record->total_bytes = (int64_t)keel_device_usage(context, device).used;
    }
}

keel_storage *keel_storage_new(keel_context *context, keel_device *device, size_t bytes) {
    keel_storage *storage = new_record(context, device, bytes);
    if (storage)
        storage->lacks_values = context->skips_init;
    if (!storage || context->tracing || storage->lacks_values)
        return storage;
    keel_poll_follower(context);
    storage->buffer = device->interface->allocate(device, bytes);
    if (!storage->buffer) {
        keel_free(&context->memory, storage);
        return NULL;
    }
    note_change(context, device, (int64_t)bytes);
    return enlist(context, storage);
}

keel_storage *keel_workspace_new(keel_context *context, keel_device *device, size_t bytes,
                                 const char *name) {
    keel_storage *storage = keel_storage_new(context, device, bytes);
    if (storage) {
        storage->purpose = KEEL_FOR_WORKSPACE;
        storage->name = name;
    }
    return storage;
}

keel_storage *keel_storage_wrap(keel_context *context, void *data, size_t bytes) {
    keel_storage *storage = new_record(context, context->cpu, bytes);
    if (storage) {
        storage->buffer = context->cpu->interface->wrap(data);
        storage->wrapped = true;
        enlist(context, storage);
    }
    return storage;
}

void keel_storage_release(keel_context *context, keel_storage *storage) {
    if (!storage || --storage->references > 0)
        return;
    if (storage->link)
        *storage->link = storage->next;
    if (storage->next)
        storage->next->link = storage->link;
    if (!storage->wrapped && storage->buffer) {
        storage->device->interface->release(storage->device, storage->buffer);
        note_change(context, storage->device, -(int64_t)storage->bytes);
    } else if (storage->release) {
        storage->release(storage->user);
    }
    keel_free(&context->memory, storage);
}

void keel_storage_mark_written(keel_context *context, keel_storage *storage) {
    keel_actual(storage)->version = ++context->clock;
}

static bool starts_within(const keel_storage *storage, const keel_storage *other) {
    void *(*address)(keel_buffer * buffer) = storage->device->interface->address;
    return (uintptr_t)address(storage->buffer) - (uintptr_t)address(other->buffer) < other->bytes;
}

bool keel_storages_overlap(keel_storage *a, keel_storage *b) {
    a = keel_actual(a);
    b = keel_actual(b);
    return a == b ||
           (keel_is_shared(a) && keel_is_shared(b) && (starts_within(a, b) || starts_within(b, a)));
}

bool keel_check_computed(keel_context *context, const char *op, const keel_storage *storage) {
    if (storage && storage->lacks_values)
        return KEEL_REFUSE(context, KEEL_ERROR_STATE,
                           "%s: %s %s has no values, since it was made under keel_set_skip_init. "
                           "End that, and load them with keel_load_module.",
                           op, storage->name ? storage->name : "the tensor",
                           KEEL_SHOW(&storage->shape));
    return !storage || storage->buffer ||
           KEEL_REFUSE(
               context, KEEL_ERROR_CAPTURE,
               "%s: the tensor %s was made inside a captured step, and has no values outside it. "
               "Return it as an output, or keel_assign it to a tensor made before the step.",
               op, KEEL_SHOW(&storage->shape));
}
