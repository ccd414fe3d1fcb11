#include "ops/recurrent.h"

#include "ops/product.h"
#include "tensor/operands.h"

/* One launch gives what all the gradients are made from. */
static void run_backward(const keel_node *node) {
    static const keel_op op = {.name = "recurrent_gradient",
                               .kernel = KEEL_KERNEL_RECURRENT_GRADIENT};
    const keel_recurrent_settings *settings = node->attributes;
    keel_tensor *inputs[RNN_BACKWARD_INPUTS] = {
        keel_input(node, RNN_WEIGHT), keel_input(node, RNN_LENGTHS), keel_output(node, RNN_GATES),
        keel_output(node, RNN_STATES), keel_output(node, RNN_CELLS)};
    for (int i = RNN_OUTPUT; i <= RNN_LAST_CELL; i++)
        inputs[RNN_OUTPUT_GRADIENT + i] =
            node->outputs[i].gradient ? keel_contiguous(node->outputs[i].gradient) : NULL;
    keel_dtype dtype = node->outputs[RNN_STATES].view.dtype;
    const keel_shape *projected = &keel_input_view(node, RNN_PROJECTED)->shape, empty = {.rank = 1};
    keel_tensor_type types[RNN_BACKWARD_OUTPUTS] = {
        [RNN_PROJECTED_GRADIENT] = {dtype, projected},
        [RNN_SUMS_GRADIENT] = {dtype, settings->is_lstm ? &empty : projected},
        [RNN_STATE_GRADIENT] = {dtype, &node->outputs[RNN_LAST_STATE].view.shape},
        [RNN_CELL_GRADIENT] = {dtype, &node->outputs[RNN_LAST_CELL].view.shape}};
    keel_tensor *gradients[RNN_BACKWARD_OUTPUTS];
    KEEL_APPLY(node->context, &op, .input_count = RNN_BACKWARD_INPUTS, .inputs = inputs,
               KEEL_ATTRIBUTES(*settings), .output_count = RNN_BACKWARD_OUTPUTS, .types = types,
               .outputs = gradients);
    keel_share_gradients(node, RNN_BACKWARD_OUTPUTS, gradients);
}

static keel_tensor *recurrent_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    const keel_recurrent_settings *settings = node->attributes;
    if (!node->shared[RNN_PROJECTED_GRADIENT])
        run_backward(node);
    if (input != RNN_WEIGHT && input != RNN_BIAS)
        return keel_own(node->shared[input == RNN_PROJECTED ? RNN_PROJECTED_GRADIENT
                                     : input == RNN_STATE   ? RNN_STATE_GRADIENT
                                                            : RNN_CELL_GRADIENT]);
    keel_tensor *of_sums = keel_flatten(
        node->shared[settings->is_lstm ? RNN_PROJECTED_GRADIENT : RNN_SUMS_GRADIENT], 0, 1);
    if (input == RNN_BIAS)
        return of_sums;
    /* One product serves every step of time. */
    return keel_multiply(keel_transpose(of_sums, 0, 1),
                         keel_flatten(keel_output(node, RNN_STATES), 0, 1), settings->precision,
                         keel_input_view(node, RNN_WEIGHT)->dtype);
}

keel_tensor *keel_run_recurrence(keel_recurrence *layer, bool is_lstm, bool reverse) {
    static const keel_op ops[] = {{.name = "gru",
                                   .precision = KEEL_FAST,
                                   .kernel = KEEL_KERNEL_RECURRENT,
                                   .gradient = recurrent_gradient},
                                  {.name = "lstm",
                                   .precision = KEEL_FAST,
                                   .kernel = KEEL_KERNEL_RECURRENT,
                                   .gradient = recurrent_gradient}};
    const keel_op *op = &ops[is_lstm];
    keel_context *context =
        keel_check_tensors(op->name, KEEL_TENSORS(layer->weight, layer->projected));
    if (!context)
        return NULL;
    keel_dtype precision = layer->projected->view.dtype, dtype = keel_compute_dtype(precision);
    keel_tensor *inputs[RNN_INPUTS] = {dtype == KEEL_F64 ? keel_cast(layer->weight, dtype)
                                                         : layer->weight,
                                       layer->lengths,
                                       keel_contiguous(layer->projected),
                                       layer->bias,
                                       layer->state,
                                       is_lstm ? layer->cell : NULL};
    for (int i = RNN_BIAS; i <= RNN_CELL; i++)
        inputs[i] = inputs[i] ? keel_contiguous(keel_cast(inputs[i], dtype)) : NULL;
    int64_t batch = keel_size(layer->projected, 0), time = keel_size(layer->projected, 1),
            hidden = keel_size(layer->weight, 1);
    int64_t cells = is_lstm ? hidden : 0;
    keel_shape shapes[RNN_OUTPUTS] = {{3, {batch, time, hidden}}, {2, {batch, hidden}},
                                      {2, {batch, cells}},        {3, {batch, time, 4 * hidden}},
                                      {3, {batch, time, hidden}}, {3, {batch, time, cells}}};
    keel_tensor_type types[RNN_OUTPUTS];
    for (int i = 0; i < RNN_OUTPUTS; i++)
        types[i] = (keel_tensor_type){dtype, &shapes[i]};
    keel_recurrent_settings settings = {
        .is_lstm = is_lstm, .reverse = reverse, .precision = precision};
    keel_tensor *outputs[RNN_OUTPUTS];
    KEEL_APPLY(context, op, .input_count = RNN_INPUTS, .inputs = inputs, KEEL_ATTRIBUTES(settings),
               .output_count = RNN_OUTPUTS, .types = types, .outputs = outputs);
    layer->state = outputs[RNN_LAST_STATE];
    layer->cell = outputs[RNN_LAST_CELL];
    return outputs[RNN_OUTPUT];
}
