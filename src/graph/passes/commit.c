/* Deferring effects, so that a step computes first and commits last. */
#include "graph/passes/passes.h"

/* The values' positions are those of the later tasks that stay where they are. */
static bool can_move_to_end(const keel_task *task) {
    const keel_launch *launch = &task->launch;
    for (int operand = 0; operand < keel_operand_count(launch); operand++) {
        const keel_value *value = keel_value_of(&launch->inputs[operand]);
        if (value &&
            (value->last_write >= 0 || (operand >= launch->input_count && value->last_read >= 0)))
            return false;
    }
    return true;
}

void keel_defer_effects(keel_graph *graph, keel_tasks *tasks) {
    int64_t count = tasks->count;
    if (!KEEL_RESERVE(&graph->context->memory, tasks, 2 * count))
        return;
    keel_count_reads(graph, NULL);
    for (int64_t i = count - 1; i >= 0; i--) {
        keel_task *task = tasks->items[i];
        bool moves = keel_is_effect(task) && can_move_to_end(task);
        tasks->items[i] = moves ? NULL : task;
        tasks->items[count + i] = moves ? task : NULL;
        if (!moves)
            keel_note_position(task, i);
    }
    tasks->count = 2 * count;
    keel_tasks_close_holes(tasks);
}
