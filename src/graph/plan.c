/* Making a plan. */
#include "graph/plan.h"

#include "graph/passes/passes.h"

static void copy_tasks(keel_plan *plan) {
    keel_context *context = plan->graph->context;
    const keel_tasks *traced = &plan->graph->tasks;
    if (!KEEL_RESERVE(&context->memory, &plan->tasks, traced->count))
        return;
    for (int64_t i = 0; i < traced->count; i++) {
        keel_task *task = keel_task_new(context, &traced->items[i]->launch);
        if (!task)
            return;
        task->first_member = task->last_member = i;
        plan->tasks.items[plan->tasks.count++] = task;
    }
}

static void choose_device(keel_plan *plan) {
    keel_context *context = plan->graph->context;
    plan->device = plan->tasks.count > 0 && keel_usable(context)
                       ? keel_task_device(plan->tasks.items[0])
                       : context->device;
    for (int64_t i = 0; i < plan->tasks.count && keel_usable(context); i++) {
        const keel_task *task = plan->tasks.items[i];
        plan->can_diverge |= task->launch.kernel == KEEL_KERNEL_RAISE;
        if (keel_task_device(task) != plan->device)
            keel_raise(context, KEEL_ERROR_DEVICE,
                       "capture: a step runs on one device, but %s is on %s and %s on %s",
                       plan->tasks.items[0]->launch.origin.op, plan->device->name,
                       task->launch.origin.op, keel_task_device(task)->name);
    }
}

static void pack_constants(keel_plan *plan) {
    keel_context *context = plan->graph->context;
    for (int64_t i = 0; i < plan->tasks.count && keel_usable(context); i++) {
        keel_packing *packing = keel_pack_constant(context, plan->tasks.items[i]);
        if (packing && !KEEL_PUSH(&context->memory, &plan->packings, packing))
            keel_packing_release(packing);
    }
}

static void place_values(keel_plan *plan) {
    keel_graph *graph = plan->graph;
    keel_context *context = graph->context;
    size_t bytes = keel_plan_memory(graph, &plan->tasks, &plan->portions);
    plan->arena = keel_usable(context)
                      ? keel_workspace_new(context, plan->device, bytes, "gaps in the arena")
                      : NULL;
    if (plan->arena)
        plan->arena->portions = &plan->portions;
    for (int64_t i = 0; plan->arena && i < graph->values.count; i++) {
        keel_value *value = graph->values.items[i];
        if (value->kind == KEEL_VALUE_TEMPORARY)
            value->storage.buffer = plan->arena->buffer;
        else if (value->kind == KEEL_VALUE_OUTPUT)
            (void)KEEL_PUSH(&context->memory, &plan->outputs, value);
        else if (value->written)
            (void)KEEL_PUSH(&context->memory, &plan->written, value);
    }
}

keel_plan *keel_plan_new(keel_graph *graph) {
    static void (*const passes[])(keel_graph *, keel_tasks *) = {
        keel_drop_dead_tasks, keel_defer_effects, keel_round_operands, keel_fuse_tasks};
    keel_plan *plan = graph ? keel_allocate_zeroed(&graph->context->memory, 1, sizeof *plan) : NULL;
    if (!plan) {
        keel_graph_free(graph);
        return NULL;
    }
    plan->graph = graph;
    copy_tasks(plan);
    for (int i = 0; i < KEEL_COUNT(passes) && keel_usable(graph->context); i++)
        passes[i](graph, &plan->tasks);
    choose_device(plan);
    keel_plan_backups(graph->context, &plan->tasks, &plan->backups);
    pack_constants(plan);
    place_values(plan);
    if (plan->device->interface->record)
        keel_prepare_recording(&plan->recorded, graph, plan->device);
    if (keel_usable(graph->context))
        return plan;
    keel_plan_free(plan);
    return NULL;
}

void keel_plan_free(keel_plan *plan) {
    if (!plan)
        return;
    keel_context *context = plan->graph->context;
    if (context->unsettled == plan)
        keel_settle(context);
    keel_free_recording(&plan->recorded, context);
    for (int64_t i = 0; i < plan->packings.count; i++)
        keel_packing_release(plan->packings.items[i]);
    keel_backups_free(context, &plan->backups);
    keel_tasks_free(context, &plan->tasks);
    keel_storage_release(context, plan->arena);
    keel_graph_free(plan->graph);
    keel_free(&context->memory, plan->portions.items);
    keel_free(&context->memory, plan->packings.items);
    keel_free(&context->memory, plan->outputs.items);
    keel_free(&context->memory, plan->written.items);
    keel_free(&context->memory, plan);
}
