/* The tape: a node for each op that a gradient can flow through. */
#ifndef KEEL_GRAPH_TAPE_H
#define KEEL_GRAPH_TAPE_H

#include "graph/op.h"

/* For keel_apply. Records a call that has just made `outputs`, if a gradient can flow through it.
 */
void keel_record(const keel_call *call, int output_count, keel_tensor *const *outputs);

/* For gradient functions: the values that the op saw and made. It is an error if they have been
 * overwritten since, so ask only for those that the formula needs. An absent input is NULL. */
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

/* Holds results of one launch in the node's `shared`, for the gradients of several inputs. */
static inline void keel_share_gradients(const keel_node *node, int count,
                                        keel_tensor *const *gradients) {
    for (int i = 0; i < count; i++)
        keel_replace(&node->shared[i], gradients[i]);
}

static inline const keel_view *keel_input_view(const keel_node *node, int index) {
    return &node->inputs[index].tensor->view;
}

#endif
