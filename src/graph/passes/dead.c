/* Dropping dead tasks. */
#include "graph/passes/passes.h"

static bool is_needed(const keel_task *task) {
    for (int i = 0; i < task->launch.output_count; i++) {
        const keel_value *value = keel_value_of(&task->launch.outputs[i]);
        if (value->kind != KEEL_VALUE_TEMPORARY || value->last_read >= 0)
            return true;
    }
    return task->launch.output_count == 0 || keel_kernel_of(&task->launch)->is_collective;
}

void keel_drop_dead_tasks(keel_graph *graph, keel_tasks *tasks) {
    keel_count_reads(graph, NULL);
    for (int64_t i = tasks->count - 1; i >= 0; i--) {
        if (is_needed(tasks->items[i])) {
            keel_note_position(tasks->items[i], i);
        } else {
            keel_free(&graph->context->memory, tasks->items[i]);
            tasks->items[i] = NULL;
        }
    }
    keel_tasks_close_holes(tasks);
}
