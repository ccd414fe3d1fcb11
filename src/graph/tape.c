#include "graph/tape.h"

#include <keel/autograd.h>

#include <string.h>

static uint64_t version_of(const keel_view *view) {
    return view->storage ? keel_actual(view->storage)->version : 0;
}

static keel_node *new_node(keel_context *context, const keel_call *call, int output_count) {
    size_t input_bytes = (size_t)call->input_count * sizeof(keel_node_input);
    size_t output_bytes = (size_t)output_count * sizeof(keel_node_output);
    char *block = keel_allocate(&context->memory, sizeof(keel_node) + input_bytes + output_bytes +
                                                      call->attribute_size);
    if (!block)
        return NULL;
    keel_node *node = (keel_node *)block;
    char *inputs = block + sizeof *node, *outputs = inputs + input_bytes;
    *node = (keel_node){
        .context = context,
        .op = call->op,
        .origin = {context->origin.op, context->origin.module, KEEL_PASS_BACKWARD},
        .after_f16 = context->precision == KEEL_F16,
        .sequence = ++context->clock,
        .input_count = call->input_count,
        .output_count = output_count,
        .inputs = (keel_node_input *)inputs,
        .outputs = (keel_node_output *)outputs,
        .attributes = call->attributes
                          ? memcpy(outputs + output_bytes, call->attributes, call->attribute_size)
                          : NULL,
    };
    return node;
}

static void attach_input(keel_node *node, int index, keel_tensor *input) {
    node->inputs[index] =
        input ? (keel_node_input){keel_hold(input), version_of(&input->view), input->requires_grad}
              : (keel_node_input){0};
    node->after_f16 |= input && input->node && input->node->after_f16;
}

static void attach_output(keel_node *node, int index, keel_tensor *output) {
    keel_storage *storage = output->view.storage;
    keel_node_output *kept = &node->outputs[index];
    kept->view = output->view;
    kept->version = version_of(&output->view);
    kept->gradient = NULL;
    keel_storage_hold(storage);
    bool is_view = false;
    for (int i = 0; i < node->input_count && !is_view; i++)
        is_view = node->inputs[i].tensor && keel_input_view(node, i)->storage == storage;
    storage->recorded |= !is_view;
    output->requires_grad = true;
    output->node = node;
    output->output = index;
    node->references++;
}

void keel_record(const keel_call *call, int output_count, keel_tensor *const *outputs) {
    bool tracked = false;
    for (int i = 0; i < call->input_count && !tracked; i++)
        tracked = call->inputs[i] && call->inputs[i]->requires_grad;
    keel_node *node = tracked && keel_is_float(outputs[0]->view.dtype)
                          ? new_node(outputs[0]->context, call, output_count)
                          : NULL;
    if (!node)
        return;
    for (int i = 0; i < call->input_count; i++)
        attach_input(node, i, call->inputs[i]);
    for (int i = 0; i < output_count; i++)
        attach_output(node, i, outputs[i]);
}

static bool is_unchanged(const keel_node *node, const char *role, const keel_view *view,
                         uint64_t version) {
    return version_of(view) == version ||
           KEEL_REFUSE(node->context, KEEL_ERROR_STATE,
                       "backward: the gradient of %s needs its %s %s, which keel_assign or an "
                       "optimizer step has overwritten since",
                       node->origin.op, role, KEEL_SHOW(&view->shape));
}

keel_tensor *keel_input(const keel_node *node, int index) {
    const keel_node_input *input = &node->inputs[index];
    return input->tensor && is_unchanged(node, "input", &input->tensor->view, input->version)
               ? input->tensor
               : NULL;
}

keel_tensor *keel_output(const keel_node *node, int index) {
    const keel_node_output *output = &node->outputs[index];
    return is_unchanged(node, "result", &output->view, output->version)
               ? keel_tensor_over(node->context, &output->view)
               : NULL;
}

keel_tensor *keel_take_gradient_so_far(const keel_node *node, int index) {
    keel_tensor **total = keel_gradient_so_far(node->inputs[index].tensor);
    if (!*total || !keel_stands_alone(*total) || keel_is_half((*total)->view.dtype))
        return NULL;
    keel_tensor *taken = keel_own(*total);
    keel_replace(total, NULL);
    return taken;
}

bool keel_set_grad_enabled(keel_context *context, bool enabled) {
    if (!context)
        return false;
    bool was = context->grad_enabled;
    context->grad_enabled = enabled;
    return was;
}
