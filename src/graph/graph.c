#include "graph/graph.h"

bool keel_is_effect(const keel_task *task) {
    for (int i = 0; i < task->launch.output_count; i++)
        if (keel_outlives_step(keel_value_of(&task->launch.outputs[i])))
            return true;
    return false;
}

keel_value *keel_add_value(keel_graph *graph, keel_storage *storage, keel_value_kind kind) {
    keel_memory *memory = &graph->context->memory;
    keel_value *value = keel_allocate(memory, sizeof *value);
    if (!value || !KEEL_PUSH(memory, &graph->values, value)) {
        keel_free(memory, value);
        return NULL;
    }
    *value = (keel_value){.storage = *storage, .kind = kind, .index = graph->values.count - 1};
    if (kind == KEEL_VALUE_EXTERNAL)
        keel_storage_hold(value->source = storage);
    storage->traced_by = graph->id;
    storage->value_index = value->index;
    return value;
}

keel_task *keel_task_new(keel_context *context, const keel_launch *launch) {
    size_t view_bytes = (size_t)keel_operand_count(launch) * sizeof(keel_view);
    keel_task *task = keel_allocate(&context->memory,
                                    sizeof *task + view_bytes +
                                        (size_t)launch->program.length * sizeof(keel_instruction));
    if (!task)
        return NULL;
    *task = (keel_task){.launch = *launch};
    keel_launch *copy = &task->launch;
    copy->inputs = (keel_view *)(task + 1);
    copy->outputs = copy->inputs + launch->input_count;
    copy->program.instructions = (keel_instruction *)(copy->outputs + launch->output_count);
    for (int i = 0; i < launch->input_count; i++)
        copy->inputs[i] = launch->inputs[i];
    for (int i = 0; i < launch->output_count; i++)
        copy->outputs[i] = launch->outputs[i];
    for (int i = 0; i < launch->program.length; i++)
        copy->program.instructions[i] = launch->program.instructions[i];
    return task;
}

void keel_tasks_close_holes(keel_tasks *tasks) {
    int64_t kept = 0;
    for (int64_t i = 0; i < tasks->count; i++)
        if (tasks->items[i])
            tasks->items[kept++] = tasks->items[i];
    tasks->count = kept;
}

void keel_tasks_free(keel_context *context, keel_tasks *tasks) {
    for (int64_t i = 0; i < tasks->count; i++)
        keel_free(&context->memory, tasks->items[i]);
    keel_free(&context->memory, tasks->items);
    *tasks = (keel_tasks){0};
}

void keel_count_reads(const keel_graph *graph, const keel_tasks *tasks) {
    for (int64_t i = 0; i < graph->values.count; i++) {
        keel_value *value = graph->values.items[i];
        value->reads = 0;
        value->last_read = value->last_write = -1;
    }
    for (int64_t i = 0; tasks && i < tasks->count; i++) {
        const keel_launch *launch = &tasks->items[i]->launch;
        int count = keel_kernel_of(launch)->updates_in_place ? keel_operand_count(launch)
                                                             : launch->input_count;
        for (int operand = 0; operand < count; operand++)
            if (launch->inputs[operand].storage)
                keel_value_of(&launch->inputs[operand])->reads++;
    }
}

void keel_note_position(const keel_task *task, int64_t position) {
    const keel_launch *launch = &task->launch;
    for (int operand = 0; operand < keel_operand_count(launch); operand++) {
        keel_value *value = keel_value_of(&launch->inputs[operand]);
        if (!value)
            continue;
        int64_t *latest = operand < launch->input_count ? &value->last_read : &value->last_write;
        *latest = keel_larger(*latest, position);
    }
}

void keel_graph_free(keel_graph *graph) {
    if (!graph)
        return;
    keel_context *context = graph->context;
    keel_memory *memory = &context->memory;
    for (int64_t i = 0; i < graph->values.count; i++) {
        if (graph->values.items[i]->kind == KEEL_VALUE_EXTERNAL)
            keel_storage_release(context, graph->values.items[i]->source);
        keel_free(memory, graph->values.items[i]);
    }
    for (int64_t i = 0; i < graph->leaves.count; i++)
        keel_release(graph->leaves.items[i].leaf);
    keel_tasks_free(context, &graph->tasks);
    keel_free(memory, graph->values.items);
    keel_free(memory, graph->next_member.items);
    keel_free(memory, graph->inputs.items);
    keel_free(memory, graph->outputs.items);
    keel_free(memory, graph->lasting.items);
    keel_free(memory, graph->leaves.items);
    keel_free(memory, graph);
}
