/* Running a plan, and taking a failed run back. */
#include "graph/diagnose.h"
#include "graph/exchange.h"
#include "graph/journal.h"
#include "graph/plan.h"

static void bind(keel_value *value, keel_storage *source, int64_t offset) {
    value->source = source;
    value->storage.buffer = source ? source->buffer : NULL;
    value->storage.offset = source ? source->offset + (size_t)offset : 0;
}

/* The same elements, in the storage that the value is bound to. */
static keel_view in_source(keel_view view) {
    const keel_value *value = keel_value_of(&view);
    view.storage = value->source;
    view.offset +=
        (int64_t)(value->storage.offset - value->source->offset) / keel_element_bytes(view.dtype);
    return view;
}

/* The outputs' tensors are made first, so that nothing can fail after the commit. */
static void bind_tensors(keel_plan *plan, keel_tensor *const *inputs, keel_tensor **outputs) {
    const keel_graph *graph = plan->graph;
    keel_context *context = graph->context;
    for (int64_t i = 0; i < graph->inputs.count; i++)
        if (graph->inputs.items[i])
            bind(graph->inputs.items[i], inputs[i]->view.storage,
                 inputs[i]->view.offset * keel_element_bytes(inputs[i]->view.dtype));
    for (int64_t i = 0; i < plan->outputs.count; i++) {
        keel_value *value = plan->outputs.items[i];
        bind(value, keel_storage_new(context, value->storage.device, value->storage.bytes), 0);
    }
    for (int64_t i = 0; i < graph->outputs.count; i++) {
        if (graph->outputs.items[i].storage && keel_usable(context)) {
            keel_view view = in_source(graph->outputs.items[i]);
            outputs[i] = keel_tensor_over(context, &view);
        }
    }
    for (int64_t i = 0; i < plan->outputs.count; i++)
        keel_storage_release(context, plan->outputs.items[i]->source);
}

/* A step that clears its gradients does so even when it fails, as keel_minimize does. */
static void leave_gradients(const keel_graph *graph, keel_tensor *const *outputs) {
    for (int64_t i = 0; i < graph->leaves.count; i++) {
        const keel_leaf_state *state = &graph->leaves.items[i];
        keel_tensor *leaf = state->leaf;
        if (state->stays || (state->kinds_after != 0 && !keel_usable(graph->context)))
            continue;
        leaf->gradient_kinds = state->kinds_after;
        keel_replace(&leaf->gradient, state->kinds_after == 0 ? NULL
                                      : state->output >= 0    ? outputs[state->output]
                                                              : leaf->kept);
    }
}

/* An error that stood already stays, and there is then no diagnosis. */
static void take_back(keel_plan *plan, const keel_error *failure) {
    keel_context *context = plan->graph->context;
    bool is_first = keel_usable(context);
    keel_error_set(&context->error, failure->code, "%s", failure->message);
    keel_abandon_exchange(context);
    context->random.next_stream = plan->first_stream;
    keel_copy_backups(&plan->backups, true);
    if (is_first && failure->code == KEEL_ERROR_DIVERGED)
        keel_diagnose_graph(plan->graph, &plan->tasks);
}

static void collect(keel_plan *plan, bool wait, keel_error *failure) {
    plan->device->interface->collect(plan->device, wait || failure->code != KEEL_OK, failure);
    if (failure->code != KEEL_OK)
        take_back(plan, failure);
}

static void settle(keel_plan *plan) {
    keel_error failure;
    failure.code = KEEL_OK;
    collect(plan, true, &failure);
}

static bool makes_gradients(const keel_graph *graph) {
    for (int64_t i = 0; i < graph->leaves.count; i++)
        if (graph->leaves.items[i].kinds_after != 0 && !graph->leaves.items[i].stays)
            return true;
    return false;
}

/* A GPU tells of a failure late. That will do for the diagnosis, the backups and the random numbers
 * of a recorded plan, which still has its inputs then. But the leaves get their gradients now. */
static void await_outcome(keel_plan *plan, keel_error *failure) {
    const keel_graph *graph = plan->graph;
    bool waits = plan->can_fail && (!plan->recorded.device || makes_gradients(graph));
    collect(plan, waits, failure);
    if (plan->can_fail && !waits && keel_usable(graph->context) &&
        (plan->can_diverge || plan->backups.count > 0 || graph->random_streams > 0)) {
        graph->context->unsettled = plan;
        graph->context->settle = settle;
    }
}

static void replay(keel_plan *plan) {
    keel_context *context = plan->graph->context;
    keel_device *device = plan->device;
    plan->first_stream = context->random.next_stream;
    context->random.next_stream += plan->graph->random_streams;
    keel_copy_backups(&plan->backups, false);
    keel_error failure;
    failure.code = KEEL_OK;
    if (plan->recorded.device && !keel_take_interrupt(context, &failure))
        keel_replay_recording(&plan->recorded, context, &plan->tasks, &failure);
    for (int64_t i = 0; !plan->recorded.device && i < plan->tasks.count; i++)
        if ((i <= plan->last_stop && keel_take_interrupt(context, &failure)) ||
            !keel_run_launch(context, device, &plan->tasks.items[i]->launch, &failure))
            break;
    keel_replay_ranges(context, NULL);
    for (int64_t i = 0; i < plan->graph->written; i++)
        keel_storage_mark_written(context, plan->graph->lasting.items[i]->source);
    await_outcome(plan, &failure);
}

static void tell_journals(const keel_plan *plan) {
    for (int64_t i = 0; i < plan->tasks.count; i++) {
        const keel_launch *launch = &plan->tasks.items[i]->launch;
        for (int output = 0; output < launch->output_count; output++) {
            if (!keel_outlives_step(keel_value_of(&launch->outputs[output])))
                continue;
            keel_view view = in_source(launch->outputs[output]);
            keel_journal_note_view(plan->graph->context, &view);
        }
    }
}

bool keel_plan_run(keel_plan *plan, keel_tensor *const *inputs, keel_tensor **outputs) {
    const keel_graph *graph = plan->graph;
    keel_context *context = graph->context;
    keel_poll_follower(context);
    keel_plan_enter_arena(plan);
    bind_tensors(plan, inputs, outputs);
    for (int64_t i = 0; i < graph->leaves.count; i++) {
        const keel_leaf_state *state = &graph->leaves.items[i];
        keel_journal_note_gradient(state->leaf);
        if (!state->is_used_in_place)
            keel_keep_gradient(state->leaf);
    }
    for (int64_t i = 0; i < plan->packings.count; i++)
        keel_packing_refresh(plan->packings.items[i]);
    if (keel_journals_listen(context) && keel_usable(context))
        tell_journals(plan);
    if (graph->random_streams > 0)
        keel_publish_random_state(context);
    /* A GPU that has met an error would make no backups, and then restore older ones. */
    if (plan->backups.count > 0)
        keel_collect(context, plan->device, true);
    if (keel_usable(context))
        replay(plan);
    leave_gradients(graph, outputs);
    return keel_usable(context);
}
