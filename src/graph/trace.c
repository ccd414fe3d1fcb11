#include "graph/trace.h"

#include <keel/create.h>

static keel_value *add_value(keel_graph *graph, keel_storage *storage, keel_value_kind kind) {
    keel_memory *memory = &graph->context->memory;
    keel_value *value = keel_allocate(memory, sizeof *value);
    if (!value || !KEEL_PUSH(memory, &graph->values, value)) {
        keel_free(memory, value);
        return NULL;
    }
    *value = (keel_value){.storage = *storage, .kind = kind, .index = graph->values.count - 1};
    if (kind == KEEL_VALUE_EXTERNAL) {
        keel_storage_hold(value->source = storage);
        value->made_inside = storage->made_at > graph->id;
    }
    storage->traced_by = graph->id;
    storage->value_index = value->index;
    return value;
}

static keel_value *find_value(keel_graph *graph, const char *op, keel_storage *storage) {
    if (storage->traced_by == graph->id)
        return graph->values.items[storage->value_index];
    if (storage->made_at < graph->id && !keel_check_computed(graph->context, op, storage))
        return NULL;
    return add_value(graph, storage, storage->buffer ? KEEL_VALUE_EXTERNAL : KEEL_VALUE_TEMPORARY);
}

bool keel_trace_launch(keel_graph *graph, const keel_launch *launch) {
    keel_context *context = graph->context;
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

void keel_trace_leaf(keel_tensor *leaf) {
    keel_graph *graph = leaf && keel_usable(leaf->context) ? leaf->context->tracing : NULL;
    if (!graph || leaf->traced_by == graph->id || !leaf->view.storage->buffer)
        return;
    leaf->traced_by = graph->id;
    leaf->keeps_gradient |= leaf->gradient != NULL;
    keel_value *value = find_value(graph, "backward", leaf->view.storage);
    if (!value || !KEEL_PUSH(&graph->context->memory, &graph->leaves,
                             (keel_leaf_state){leaf, leaf->gradient, leaf->requires_grad}))
        return;
    keel_hold(leaf);
    keel_hold(leaf->gradient);
    value->trained |= leaf->requires_grad;
}

static keel_tensor *stand_in(keel_graph *graph, const keel_tensor *input, keel_value **value) {
    keel_context *context = graph->context;
    keel_view view = input->view;
    view.offset = 0;
    view.storage =
        keel_storage_new(context, keel_device_of(input),
                         (size_t)(keel_view_span(&view) * keel_element_bytes(view.dtype)));
    keel_tensor *tensor = keel_tensor_adopt(context, &view);
    *value = tensor ? add_value(graph, view.storage, KEEL_VALUE_INPUT) : NULL;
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

static void run_function(keel_graph *graph, const keel_call *call) {
    keel_context *context = graph->context;
    keel_tensor *inputs[KEEL_MAX_STEP_TENSORS], *outputs[KEEL_MAX_STEP_TENSORS] = {0};
    for (int i = 0; i < call->input_count; i++) {
        keel_value *value = NULL;
        inputs[i] =
            call->pinned >> i & 1 ? call->inputs[i] : stand_in(graph, call->inputs[i], &value);
        (void)KEEL_PUSH(&context->memory, &graph->inputs, value);
    }
    if (keel_usable(context))
        call->function(inputs, outputs, call->user);
    for (int i = 0; i < call->output_count && keel_usable(context); i++)
        note_output(graph, outputs[i]);
}

/* A gradient that the step leaves behind needs memory that lasts. This gives each such leaf zeros
 * to add to from now on, and returns whether there was one: the trace is then out of date. */
static bool keep_gradients(const keel_graph *graph) {
    bool any = false;
    for (int64_t i = 0; i < graph->leaves.count; i++) {
        keel_tensor *leaf = graph->leaves.items[i].leaf;
        if (!leaf->gradient || leaf->keeps_gradient)
            continue;
        keel_replace(&leaf->gradient, keel_zeros_like(leaf));
        leaf->keeps_gradient = leaf->gradient != NULL;
        any = true;
    }
    return any;
}

static keel_graph *trace_once(const keel_call *call, bool *out_of_date) {
    keel_context *context = call->context;
    keel_graph *graph = keel_allocate(&context->memory, sizeof *graph);
    if (!graph)
        return NULL;
    keel_publish_random_state(context);
    *graph = (keel_graph){.context = context, .id = ++context->clock};
    keel_scope scope = keel_scope_begin(context);
    context->tracing = graph;
    run_function(graph, call);
    context->tracing = NULL;
    graph->random_streams = context->random.next_stream - context->random.first_stream;
    context->random.next_stream = context->random.first_stream;
    *out_of_date = keep_gradients(graph);
    keel_scope_end(scope);
    return graph;
}

keel_graph *keel_trace(const keel_call *call) {
    bool out_of_date = false;
    keel_graph *graph = trace_once(call, &out_of_date);
    if (out_of_date && keel_usable(call->context)) {
        keel_graph_free(graph);
        graph = trace_once(call, &out_of_date);
    }
    if (out_of_date)
        keel_raise(call->context, KEEL_ERROR_CAPTURE,
                   "capture: the step gives gradients to other leaves each time that it runs");
    if (keel_usable(call->context))
        return graph;
    keel_graph_free(graph);
    return NULL;
}
