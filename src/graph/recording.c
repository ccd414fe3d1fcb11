#include "graph/recording.h"

#include "graph/exchange.h"

static bool is_copied(const keel_value *value) {
    return value->kind == KEEL_VALUE_OUTPUT || !value->written;
}

void keel_prepare_recording(keel_recorded_tasks *self, const keel_graph *graph,
                            keel_device *device) {
    keel_context *context = graph->context;
    self->device = device;
    for (int64_t i = 0; i < graph->values.count && keel_usable(context); i++) {
        keel_value *value = graph->values.items[i];
        if (value->storage.device != device ||
            (value->kind != KEEL_VALUE_INPUT && value->kind != KEEL_VALUE_OUTPUT))
            continue;
        keel_stage stage = {value, is_copied(value)
                                       ? keel_workspace_new(context, device, value->storage.bytes,
                                                            "staged input or output")
                                       : NULL};
        if (!keel_usable(context) || !KEEL_PUSH(&context->memory, &self->stages, stage))
            keel_storage_release(context, stage.storage);
    }
}

void keel_forget_recording(keel_recorded_tasks *self) {
    while (self->pieces.count > 0)
        self->device->interface->forget(self->device, self->pieces.items[--self->pieces.count]);
}

static void enter_stage(keel_recorded_tasks *self, keel_context *context, keel_stage *stage) {
    keel_value *value = stage->value;
    if (is_copied(value)) {
        stage->bound = value->storage;
        if (value->kind == KEEL_VALUE_INPUT)
            self->device->interface->copy(self->device, stage->storage, &stage->bound,
                                          value->storage.bytes);
        value->storage.buffer = stage->storage->buffer;
        value->storage.offset = 0;
    } else if (stage->storage != value->source || stage->offset != value->storage.offset) {
        keel_forget_recording(self);
        keel_storage_hold(value->source);
        keel_storage_release(context, stage->storage);
        stage->storage = value->source;
        stage->offset = value->storage.offset;
    }
}

static bool replay_piece(keel_recorded_tasks *self, keel_context *context, int64_t piece,
                         int64_t count, keel_task *const *tasks) {
    keel_device *device = self->device;
    if (piece == self->pieces.count) {
        /* A task starts with its launch. */
        keel_recording *recording =
            KEEL_RESERVE(&context->memory, &self->pieces, piece + 1)
                ? device->interface->record(device, count, (const keel_launch *const *)tasks)
                : NULL;
        if (!recording)
            return false;
        self->pieces.items[self->pieces.count++] = recording;
    }
    device->interface->replay(device, self->pieces.items[piece]);
    return true;
}

static bool is_recorded(const keel_task *task) {
    return !task->varies && !keel_kernel_of(&task->launch)->runs_on_host;
}

static void run_pieces(keel_recorded_tasks *self, keel_context *context, const keel_tasks *tasks,
                       keel_error *failure) {
    bool going = true;
    /* A recording has no time for each kernel, so a profiler has them launched one by one. */
    bool is_timed = keel_records_ops(context->recorder);
    for (int64_t first = 0, end = 0, piece = 0; going && first < tasks->count; first = end + 1) {
        for (end = first; end < tasks->count && !is_timed && is_recorded(tasks->items[end]);)
            end++;
        going = (end == first ||
                 replay_piece(self, context, piece++, end - first, tasks->items + first)) &&
                (end == tasks->count ||
                 keel_run_launch(context, self->device, &tasks->items[end]->launch, failure));
    }
    if (!keel_usable(context))
        keel_error_set(failure, context->error.code, "%s", context->error.message);
}

void keel_replay_recording(keel_recorded_tasks *self, keel_context *context,
                           const keel_tasks *tasks, keel_error *failure) {
    keel_device *device = self->device;
    for (int64_t i = 0; i < self->stages.count; i++)
        enter_stage(self, context, &self->stages.items[i]);
    run_pieces(self, context, tasks, failure);
    for (int64_t i = 0; i < self->stages.count; i++) {
        const keel_stage *stage = &self->stages.items[i];
        if (stage->value->kind == KEEL_VALUE_OUTPUT)
            device->interface->copy(device, &stage->bound, stage->storage, stage->bound.bytes);
    }
}

void keel_free_recording(keel_recorded_tasks *self, keel_context *context) {
    keel_forget_recording(self);
    for (int64_t i = 0; i < self->stages.count; i++)
        keel_storage_release(context, self->stages.items[i].storage);
    keel_free(&context->memory, self->stages.items);
    keel_free(&context->memory, self->pieces.items);
}
