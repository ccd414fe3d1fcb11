#include "graph/trace.h"

#include "graph/journal.h"
#include "graph/submit.h"

static keel_value *find_value(keel_graph *graph, const char *op, keel_storage *storage) {
    if (graph->values.count > 0 && storage->traced_by == graph->id)
        return graph->values.items[storage->value_index];
    if (storage->made_at < graph->id && !keel_check_computed(graph->context, op, storage))
        return NULL;
    return keel_add_value(graph, storage,
                          storage->buffer ? KEEL_VALUE_EXTERNAL : KEEL_VALUE_TEMPORARY);
}

/* The stack grows down. */
static bool is_local_to_step(const keel_graph *graph, const void *pointer) {
    return (uintptr_t)pointer > (uintptr_t)__builtin_frame_address(0) &&
           (uintptr_t)pointer < graph->stack;
}

bool keel_trace_launch(keel_graph *graph, const keel_launch *launch) {
    keel_context *context = graph->context;
    if (launch->kernel == KEEL_KERNEL_HOST && is_local_to_step(graph, launch->attributes.host.user))
        return KEEL_REFUSE(context, KEEL_ERROR_CAPTURE,
                           "%s: `user` points to a local variable, which is gone when a captured "
                           "step's kernels run. Keep it outside the step's function.",
                           launch->origin.op);
    keel_task *task = keel_task_new(context, launch);
    if (!task || !KEEL_PUSH(&context->memory, &graph->tasks, task)) {
        keel_free(&context->memory, task);
        return false;
    }
    task->first_member = task->last_member = graph->tasks.count - 1;
    for (int operand = 0; operand < keel_operand_count(launch); operand++) {
        keel_view *view = &task->launch.inputs[operand];
        if (!view->storage)
            continue;
        keel_value *value = find_value(graph, launch->origin.op, view->storage);
        if (!value)
            return false;
        view->storage = &value->storage;
        value->written |= operand >= launch->input_count;
    }
    return KEEL_PUSH(&context->memory, &graph->next_member, -1);
}

void keel_keep_gradient(keel_tensor *leaf) {
    keel_context *context = leaf->context;
    if (!leaf->gradient || leaf->gradient == leaf->kept)
        return;
    if (!leaf->kept) {
        keel_graph *tracing = keel_pause_tracing(context);
        keel_scope scope = keel_scope_begin(context);
        leaf->kept = keel_hold(keel_named(
            keel_tensor_new(context, keel_device_of(leaf), leaf->view.dtype, &leaf->view.shape),
            "gradient"));
        keel_held_for(leaf->kept, KEEL_FOR_GRADIENT, leaf->view.storage->module);
        keel_scope_end(scope);
        context->tracing = tracing;
    }
    if (leaf->kept && keel_submit_copy(context, "assign", leaf->kept->view, leaf->gradient->view))
        keel_replace(&leaf->gradient, leaf->kept);
}

void keel_trace_leaf(keel_tensor *leaf) {
    if (!leaf || !keel_usable(leaf->context))
        return;
    keel_graph *graph = leaf->context->tracing;
    if (!graph)
        keel_journal_note_gradient(leaf);
    if (!graph || leaf->made_at >= graph->id || !leaf->view.storage->buffer)
        return;
    keel_context *context = graph->context;
    keel_value *value = find_value(graph, "backward", leaf->view.storage);
    if (value)
        value->trained |= leaf->requires_grad;
    if (leaf->traced_by == graph->id)
        return;
    bool in_place = graph->serves_one_run && leaf->gradient && leaf->gradient != leaf->kept &&
                    !keel_stands_alone(leaf->gradient);
    keel_pause_tracing(context);
    keel_journal_note_gradient(leaf);
    if (!in_place)
        keel_keep_gradient(leaf);
    context->tracing = graph;
    keel_leaf_state state = {leaf, leaf->gradient_kinds, .before = leaf->gradient,
                             .is_used_in_place = in_place};
    if (!keel_usable(context) || !KEEL_PUSH(&context->memory, &graph->leaves, state))
        return;
    keel_hold(state.before);
    keel_hold(leaf)->traced_by = graph->id;
}

static keel_tensor *stand_in(keel_graph *graph, const keel_tensor *input, keel_value **value) {
    keel_context *context = graph->context;
    keel_view view = input->view;
    view.offset = 0;
    view.storage =
        keel_storage_new(context, keel_device_of(input),
                         (size_t)(keel_view_span(&view) * keel_element_bytes(view.dtype)));
    keel_tensor *tensor = keel_tensor_adopt(context, &view);
    *value = tensor ? keel_add_value(graph, view.storage, KEEL_VALUE_INPUT) : NULL;
    if (!*value)
        return NULL;
    (*value)->input = (int)graph->inputs.count;
    view.storage->read_only = input->view.storage->read_only;
    view.storage->stands_for = input->view.storage;
    return tensor;
}

static void note_output(keel_graph *graph, const keel_tensor *output) {
    keel_view view = {0};
    if (output && output->context != graph->context)
        keel_raise(graph->context, KEEL_ERROR_ARGUMENT,
                   "step: an output belongs to another context");
    keel_value *value = output && keel_usable(graph->context)
                            ? find_value(graph, "step", output->view.storage)
                            : NULL;
    if (value) {
        view = output->view;
        view.storage = &value->storage;
        if (value->kind == KEEL_VALUE_TEMPORARY)
            value->kind = KEEL_VALUE_OUTPUT;
    }
    (void)KEEL_PUSH(&graph->context->memory, &graph->outputs, view);
}

static void run_function(keel_graph *graph, const keel_step_call *call) {
    keel_context *context = graph->context;
    keel_tensor *inputs[KEEL_MAX_STEP_TENSORS], *outputs[KEEL_MAX_STEP_TENSORS] = {0};
    for (int i = 0; i < call->input_count; i++) {
        keel_value *value = NULL;
        keel_tensor *input = call->inputs[i];
        bool is_tied_in = input->requires_grad || (input->is_literal && call->rechecks);
        inputs[i] = is_tied_in ? input : stand_in(graph, input, &value);
        (void)KEEL_PUSH(&context->memory, &graph->inputs, value);
    }
    if (keel_usable(context))
        call->function(inputs, outputs, call->user);
    for (int i = 0; i < call->output_count && keel_usable(context); i++)
        note_output(graph, outputs[i]);
    for (int i = 0; i < call->input_count; i++)
        if (inputs[i])
            inputs[i]->view.storage->stands_for = NULL;
}

static void list_lasting(keel_graph *graph, bool written) {
    for (int64_t i = 0; i < graph->values.count; i++) {
        keel_value *value = graph->values.items[i];
        if (keel_outlives_step(value) && value->written == written)
            graph->written += KEEL_PUSH(&graph->context->memory, &graph->lasting, value) && written;
    }
}

/* -1 if the step does not both make it and return it. */
static int64_t find_output(const keel_graph *graph, const keel_tensor *tensor) {
    if (!tensor || tensor->view.storage->traced_by != graph->id)
        return -1;
    keel_view view = tensor->view;
    keel_value *value = graph->values.items[view.storage->value_index];
    view.storage = &value->storage;
    for (int64_t i = 0; value->kind == KEEL_VALUE_OUTPUT && i < graph->outputs.count; i++)
        if (keel_view_equal(&graph->outputs.items[i], &view))
            return i;
    return -1;
}

/* Adds the copies that keep the gradients which the step leaves behind, and then puts the leaves
 * back as they were, since nothing has run yet. If nothing will, those that it clears stay so. */
static void settle_leaves(keel_graph *graph) {
    for (int64_t i = 0; i < graph->leaves.count; i++) {
        keel_leaf_state *state = &graph->leaves.items[i];
        keel_tensor *leaf = state->leaf;
        state->stays = state->is_used_in_place && leaf->gradient == state->before;
        state->output = find_output(graph, leaf->gradient);
        if (!state->stays && state->output < 0)
            keel_keep_gradient(leaf);
        state->kinds_after = leaf->gradient_kinds;
        if (leaf->gradient || keel_usable(graph->context)) {
            leaf->gradient_kinds = state->kinds_before;
            keel_replace(&leaf->gradient, state->before);
        }
        keel_replace(&state->before, NULL);
    }
}

keel_mode keel_current_mode(const keel_context *context) {
    return (keel_mode){context->switches,  context->variant,      context->device,
                       context->precision, context->grad_enabled, context->checks_divergence};
}

bool keel_is_current_mode(const keel_context *context, keel_mode mode) {
    return mode.switches == context->switches && mode.variant == context->variant &&
           mode.device == context->device && mode.precision == context->precision &&
           mode.grad_enabled == context->grad_enabled &&
           mode.checks_divergence == context->checks_divergence;
}

/* Its frame must hold none of the caller's variables. */
__attribute__((noinline)) keel_graph *keel_trace(const keel_step_call *call) {
    keel_context *context = call->context;
    keel_graph *graph = keel_allocate(&context->memory, sizeof *graph);
    if (!graph)
        return NULL;
    keel_publish_random_state(context);
    *graph =
        (keel_graph){.context = context, .id = ++context->clock, .serves_one_run = call->rechecks};
    keel_mode mode = keel_current_mode(context);
    keel_scope scope = keel_scope_begin(context);
    int64_t open_ranges = context->ranges.depth;
    context->tracing = graph;
    graph->stack = (uintptr_t)__builtin_frame_address(0);
    run_function(graph, call);
    keel_unwind_ranges(context, open_ranges);
    settle_leaves(graph);
    context->tracing = NULL;
    keel_scope_end(scope);
    graph->random_streams = context->random.next_stream - context->random.first_stream;
    context->random.next_stream = context->random.first_stream;
    if (!keel_is_current_mode(context, mode))
        keel_raise(context, KEEL_ERROR_CAPTURE,
                   "capture: the step function leaves a mode changed, such as train or evaluate, "
                   "freezing, the precision or the gradient switch, and a replay would not. Set it "
                   "before the step, or set it back.");
    list_lasting(graph, true);
    list_lasting(graph, false);
    if (!keel_usable(context)) {
        keel_graph_free(graph);
        return NULL;
    }
    graph->has_aliases = keel_find_aliases(graph, call->inputs);
    return graph;
}
