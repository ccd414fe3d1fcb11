/* A node of the tape: what a result remembers of the op that made it.
 *
 * A result holds its node, and a node holds its input tensors. Of its results it holds only the
 * storage, so there is no cycle. */
#ifndef KEEL_TENSOR_NODE_H
#define KEEL_TENSOR_NODE_H

#include "tensor/tensor.h"

typedef struct keel_node keel_node;

enum {
    KEEL_SHARED_TENSORS = 4
};

typedef struct keel_node_input {
    keel_tensor *tensor; /* NULL for an optional one that is absent */
    uint64_t version;
    bool tracked; /* it required a gradient when the op ran */
} keel_node_input;

typedef struct keel_node_output {
    keel_view view;
    uint64_t version;
    keel_tensor *gradient; /* during a backward pass */
} keel_node_output;

struct keel_node {
    keel_context *context;
    const struct keel_op *op;
    keel_origin origin;
    bool after_f16; /* it, or a node under it, ran with the precision f16 */
    int64_t references;
    uint64_t sequence;   /* larger than that of every node it depends on */
    uint64_t visited_by; /* the last backward pass that reached it */
    bool needed;         /* in that pass, it leads to a leaf that is wanted */
    keel_node *next_dying;
    int input_count, output_count;
    keel_node_input *inputs;
    keel_node_output *outputs;
    /* While its gradients are computed: KEEL_SHARED_TENSORS places, which start as NULL, to hold
     * what those of several inputs have in common. */
    keel_tensor **shared;
    const void *attributes; /* a copy of the call's */
};

void keel_node_release(keel_context *context, keel_node *node);

#endif
