/* The tape: a node for each op that a gradient can flow through. */
#ifndef KEEL_GRAPH_TAPE_H
#define KEEL_GRAPH_TAPE_H

#include "graph/op.h"

/* Records the op if a gradient can flow through it. The outputs must be tensors that it has just
 * made. Returns outputs[0], or NULL if an error stands. */
keel_tensor *keel_record_many(const keel_op *op, int input_count, keel_tensor *const *inputs,
                              int output_count, keel_tensor *const *outputs, const void *saved,
                              size_t saved_size);

static inline keel_tensor *keel_record(const keel_op *op, int input_count,
                                       keel_tensor *const *inputs, keel_tensor *output,
                                       const void *saved, size_t saved_size) {
    return keel_record_many(op, input_count, inputs, 1, &output, saved, saved_size);
}

/* For gradient functions: the values that the op saw and made. It is an error if they have been
 * overwritten since, so ask only for those that the formula needs. */
keel_tensor *keel_input(const keel_node *node, int index);
keel_tensor *keel_output(const keel_node *node, int index);

/* Where a backward pass sums the gradients that reach a tensor. */
static inline keel_tensor **keel_gradient_so_far(keel_tensor *tensor) {
    return tensor->node ? &tensor->node->outputs[tensor->output].gradient : &tensor->incoming;
}

/* The sum of the gradients that have reached the input so far, if it is contiguous and nothing else
 * can see it; else NULL. The caller may add to it in place, and must return it as its own gradient.
 */
keel_tensor *keel_take_gradient_so_far(const keel_node *node, int index);

static inline const keel_view *keel_input_view(const keel_node *node, int index) {
    return &node->inputs[index].tensor->view;
}

#endif
