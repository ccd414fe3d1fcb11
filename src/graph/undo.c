#include "graph/undo.h"

static void add_backup(keel_context *context, const keel_view *view, keel_backups *backups) {
    size_t bytes = (size_t)(keel_shape_count(&view->shape) * keel_element_bytes(view->dtype));
    keel_storage *storage = keel_workspace_new(context, view->storage->device, bytes, "backup");
    if (storage &&
        !KEEL_PUSH(&context->memory, backups,
                   (keel_backup){*view, keel_view_row_major(storage, view->dtype, &view->shape)}))
        keel_storage_release(context, storage);
}

void keel_plan_backups(keel_context *context, const keel_tasks *tasks, keel_backups *backups) {
    bool check_follows = false;
    for (int64_t i = tasks->count - 1; i >= 0 && keel_usable(context); i--) {
        const keel_launch *launch = &tasks->items[i]->launch;
        check_follows |= keel_kernel_of(launch)->can_fail;
        for (int output = 0; check_follows && output < launch->output_count; output++)
            if (keel_outlives_step(keel_value_of(&launch->outputs[output])) &&
                keel_shape_count(&launch->outputs[output].shape) > 0)
                add_backup(context, &launch->outputs[output], backups);
    }
}

void keel_copy_backups(const keel_backups *backups, bool restoring) {
    for (int64_t i = 0; i < backups->count; i++) {
        keel_backup *backup = &backups->items[i];
        keel_instruction program[2];
        keel_launch copy = restoring ? keel_copy_launch(&backup->original, &backup->copy, program)
                                     : keel_copy_launch(&backup->copy, &backup->original, program);
        keel_device *device = backup->copy.storage->device;
        device->interface->launch(device, &copy);
    }
}

void keel_backups_free(keel_context *context, keel_backups *backups) {
    for (int64_t i = 0; i < backups->count; i++)
        keel_storage_release(context, backups->items[i].copy.storage);
    keel_free(&context->memory, backups->items);
}
