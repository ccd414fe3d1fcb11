#include "graph/diagnose.h"
#include "graph/submit.h"

/* One run of some tasks, with memory of its own for everything that they write. */
typedef struct rerun {
    keel_graph *graph;
    keel_inspector *inspector;
    keel_storage **own; /* by value */
} rerun;

keel_inspector keel_start_inspector(keel_context *context) {
    context->error.code = KEEL_OK;
    return (keel_inspector){
        .context = context, .id = ++context->clock, .suspect = -1, .culprit = -1};
}

static void copy_bytes(keel_context *context, keel_storage *destination, keel_storage *source) {
    keel_shape shape = {1, {(int64_t)source->bytes}};
    keel_submit_copy(context, "copy", keel_view_row_major(destination, KEEL_U8, &shape),
                     keel_view_row_major(source, KEEL_U8, &shape));
}

static keel_storage *storage_for(const rerun *self, keel_value *value, bool writing) {
    keel_storage **own = &self->own[value->index];
    if (*own || (keel_outlives_step(value) && !writing))
        return *own ? *own : value->kind == KEEL_VALUE_EXTERNAL ? value->source : &value->storage;
    *own = keel_storage_new(self->graph->context, value->storage.device, value->storage.bytes);
    if (*own && keel_outlives_step(value))
        copy_bytes(self->graph->context, *own, &value->storage);
    return *own;
}

/* A fused task goes by the names of all its ops. */
static const char *group_name(const keel_graph *graph, const keel_task *task) {
    keel_context *context = graph->context;
    const char *name = "";
    for (int64_t member = task->first_member; name; member = graph->next_member.items[member]) {
        name = keel_intern_joined(&context->memory, &context->names, name, '+',
                                  graph->tasks.items[member]->launch.origin.op);
        if (member == task->last_member)
            break;
    }
    return name;
}

static void run_task(const rerun *self, const keel_task *task, int64_t position) {
    keel_context *context = self->graph->context;
    keel_launch launch = task->launch;
    keel_view views[KEEL_MAX_OPERANDS];
    /* Outputs first, so that an input that is also written sees the copy. */
    for (int i = keel_operand_count(&launch) - 1; i >= 0; i--) {
        views[i] = task->launch.inputs[i];
        if (views[i].storage)
            views[i].storage = storage_for(self, keel_value_of(&views[i]), i >= launch.input_count);
    }
    launch.inputs = views;
    launch.outputs = views + launch.input_count;
    launch.origin.op = group_name(self->graph, task);
    if (keel_usable(context) && !keel_kernel_of(&launch)->is_collective)
        keel_inspect_launch(self->inspector, keel_task_device(task), &launch);
    keel_collect(context, keel_task_device(task), true);
    for (int i = 0; i < keel_operand_count(&launch); i++) {
        const keel_value *value = keel_value_of(&task->launch.inputs[i]);
        if (value && keel_larger(value->last_read, value->last_write) == position) {
            keel_storage_release(context, self->own[value->index]);
            self->own[value->index] = NULL;
        }
    }
}

static void run_tasks(keel_graph *graph, const keel_tasks *tasks, keel_inspector *inspector) {
    keel_context *context = graph->context;
    rerun self = {graph, inspector,
                  keel_allocate_zeroed(&context->memory, (size_t)graph->values.count,
                                       sizeof(keel_storage *))};
    if (!self.own)
        return;
    keel_count_reads(graph, NULL);
    for (int64_t i = 0; i < tasks->count; i++)
        keel_note_position(tasks->items[i], i);
    for (int64_t i = 0; i < tasks->count && keel_usable(context); i++) {
        run_task(&self, tasks->items[i], i);
        /* Only a task that the passes dropped as dead can meet a bad index now. */
        if (context->error.code == KEEL_ERROR_INDEX)
            context->error.code = KEEL_OK;
    }
    for (int64_t i = 0; i < graph->values.count; i++)
        keel_storage_release(context, self.own[i]);
    keel_free(&context->memory, self.own);
}

void keel_diagnose_graph(keel_graph *graph, const keel_tasks *fused) {
    keel_context *context = graph->context;
    keel_error original = context->error;
    keel_inspector inspector = keel_start_inspector(context);
    run_tasks(graph, &graph->tasks, &inspector);
    if (keel_usable(context))
        run_tasks(graph, fused, &inspector);
    keel_report_divergence(&inspector, &original);
    keel_free(&context->memory, inspector.findings.items);
}
