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
        keel_mark_constants(task, i);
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
        plan->can_fail |= keel_kernel_of(&task->launch)->can_fail;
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

void keel_plan_unpack(keel_plan *plan, keel_task *product) {
    const keel_storage **packed = &product->launch.attributes.matmul.packed;
    for (int64_t i = 0; *packed && i < plan->packings.count; i++) {
        if (plan->packings.items[i]->packed != *packed)
            continue;
        keel_packing_release(plan->packings.items[i]);
        plan->packings.items[i] = plan->packings.items[--plan->packings.count];
        *packed = NULL;
    }
}

/* Effects that come before a check have backups. After the last exchange, all ranks must commit. */
static void find_last_stop(keel_plan *plan) {
    bool is_committed = false;
    int64_t last_exchange = plan->tasks.count;
    for (int64_t i = 0; i < plan->tasks.count; i++) {
        const keel_task *task = plan->tasks.items[i];
        if (!is_committed || keel_kernel_of(&task->launch)->can_fail)
            plan->last_stop = i;
        is_committed |= keel_is_effect(task);
        last_exchange = keel_kernel_of(&task->launch)->is_collective ? i : last_exchange;
    }
    plan->last_stop = keel_smaller(plan->last_stop, last_exchange);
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
    int pass_count = graph->has_aliases ? 1 : KEEL_COUNT(passes);
    for (int i = 0; i < pass_count && keel_usable(graph->context); i++)
        passes[i](graph, &plan->tasks);
    choose_device(plan);
    keel_plan_backups(graph->context, &plan->tasks, &plan->backups);
    if (keel_usable(graph->context))
        find_last_stop(plan);
    if (!graph->has_aliases)
        pack_constants(plan);
    place_values(plan);
    if (plan->device->interface->record && !graph->has_aliases)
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
    keel_free(&context->memory, plan->places.views.items);
    keel_free(&context->memory, plan->places.offsets.items);
    keel_free(&context->memory, plan);
}
