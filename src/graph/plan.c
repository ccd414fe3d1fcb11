/* Making a plan. */
#include "graph/plan.h"

#include "graph/passes/passes.h"

#include <keel/memory.h>

/* Packed copies of a large frozen model, one for each pass, would take several times its memory. A
 * batch has rows enough to pay for packing on the way. */
enum {
    MOST_PACKED_IN_TRAINING = 64 << 20
};

/* A task that computes more than this waits for arithmetic, and any other for memory. */
enum {
    FLOPS_A_BYTE = 10
};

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

static int64_t bytes_to_pack(const keel_plan *plan) {
    int64_t bytes = 0;
    for (int64_t i = 0; i < plan->tasks.count && keel_usable(plan->graph->context); i++)
        bytes += (int64_t)keel_bytes_to_pack(plan->tasks.items[i]);
    return bytes;
}

static void pack_constants(keel_plan *plan) {
    keel_context *context = plan->graph->context;
    bool serves_training = plan->graph->leaves.count > 0 || plan->arena != &plan->own_arena;
    if (serves_training && bytes_to_pack(plan) > MOST_PACKED_IN_TRAINING)
        return;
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
        const keel_kernel_info *kernel = keel_kernel_of(&task->launch);
        if (!is_committed || kernel->can_fail)
            plan->last_stop = i;
        is_committed |= keel_is_effect(task);
        last_exchange = kernel->is_collective && kernel->can_fail ? i : last_exchange;
    }
    plan->last_stop = keel_smaller(plan->last_stop, last_exchange);
}

bool keel_plan_enter_arena(keel_plan *plan) {
    keel_graph *graph = plan->graph;
    keel_context *context = graph->context;
    if (!keel_usable(context))
        return false;
    keel_storage *arena = *plan->arena;
    if (arena && (arena->device != plan->device || arena->bytes < plan->arena_bytes)) {
        keel_storage_release(context, arena);
        keel_trim_memory(context); /* or the cache would keep each size that it has had */
        arena = NULL;
    }
    if (!arena)
        arena = keel_workspace_new(context, plan->device, plan->arena_bytes, "gaps in the arena");
    *plan->arena = arena;
    if (!arena)
        return false;
    /* A memory profile explains a shared arena by the plan that has set its size. */
    if (!arena->portions || plan->arena_bytes >= arena->bytes)
        arena->portions = &plan->portions;
    if (plan->bound_at == arena->made_at)
        return true;
    plan->bound_at = arena->made_at;
    keel_forget_recording(&plan->recorded);
    for (int64_t i = 0; i < graph->values.count; i++)
        if (graph->values.items[i]->kind == KEEL_VALUE_TEMPORARY)
            graph->values.items[i]->storage.buffer = arena->buffer;
    return true;
}

static void place_values(keel_plan *plan) {
    keel_graph *graph = plan->graph;
    plan->arena_bytes = keel_plan_memory(graph, &plan->tasks, &plan->portions);
    bool has_arena = keel_plan_enter_arena(plan);
    for (int64_t i = 0; has_arena && i < graph->values.count; i++)
        if (graph->values.items[i]->kind == KEEL_VALUE_OUTPUT)
            (void)KEEL_PUSH(&graph->context->memory, &plan->outputs, graph->values.items[i]);
}

static keel_plan *optimize(keel_graph *graph) {
    static void (*const passes[])(keel_graph *, keel_tasks *) = {
        keel_drop_dead_tasks, keel_defer_effects, keel_round_operands, keel_fuse_tasks};
    keel_plan *plan = graph ? keel_allocate_zeroed(&graph->context->memory, 1, sizeof *plan) : NULL;
    if (!plan) {
        keel_graph_free(graph);
        return NULL;
    }
    plan->graph = graph;
    plan->arena = &plan->own_arena;
    copy_tasks(plan);
    int pass_count = graph->has_aliases ? 1 : KEEL_COUNT(passes);
    for (int i = 0; i < pass_count && keel_usable(graph->context); i++)
        passes[i](graph, &plan->tasks);
    choose_device(plan);
    return plan;
}

static void add_cost(keel_plan_cost *cost, const keel_launch *launch) {
    double flops = keel_launch_flops(launch), bytes = (double)keel_launch_bytes(launch);
    if (launch->kernel == KEEL_KERNEL_ATTENTION || launch->kernel == KEEL_KERNEL_ATTENTION_GRADIENT)
        cost->attention_flops += flops;
    else if (flops > FLOPS_A_BYTE * bytes)
        cost->product_flops += flops;
    else
        cost->other_bytes += bytes;
}

keel_plan_cost keel_cost_of_plan(const keel_step_call *call) {
    keel_context *context = call->context;
    keel_plan_cost cost = {0};
    keel_plan *plan = optimize(keel_trace(call));
    if (plan && keel_usable(context)) {
        cost.arena_bytes = (int64_t)keel_plan_memory(plan->graph, &plan->tasks, &plan->portions);
        cost.draws_random = plan->graph->random_streams > 0;
        cost.packed_bytes = bytes_to_pack(plan);
        cost.packed_bytes = cost.packed_bytes > MOST_PACKED_IN_TRAINING ? 0 : cost.packed_bytes;
        for (int64_t i = 0; i < plan->tasks.count; i++)
            add_cost(&cost, &plan->tasks.items[i]->launch);
    }
    size_t with_plan = context->memory.used;
    keel_plan_free(plan);
    cost.own_bytes = (int64_t)(with_plan - context->memory.used);
    return cost;
}

keel_plan *keel_plan_new(keel_graph *graph, keel_storage **shared_arena) {
    keel_plan *plan = optimize(graph);
    if (!plan)
        return NULL;
    plan->arena = shared_arena ? shared_arena : plan->arena;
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
    if (*plan->arena && (*plan->arena)->portions == &plan->portions)
        (*plan->arena)->portions = NULL;
    keel_storage_release(context, plan->own_arena);
    keel_graph_free(plan->graph);
    keel_free(&context->memory, plan->portions.items);
    keel_free(&context->memory, plan->packings.items);
    keel_free(&context->memory, plan->outputs.items);
    keel_free(&context->memory, plan->places.views.items);
    keel_free(&context->memory, plan->places.offsets.items);
    keel_free(&context->memory, plan);
}
