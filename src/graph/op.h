/* What an op is: a name, a precision class and a gradient. Its function checks shapes and dtypes,
 * makes the results, submits launches, and records itself on the tape. */
#ifndef KEEL_GRAPH_OP_H
#define KEEL_GRAPH_OP_H

#include "tensor/node.h"

/* Returns the gradient for one input. It may be larger than the input by a broadcast, and of any
 * float dtype: the backward pass sums it down and converts it. NULL means that there is none. */
typedef keel_tensor *(*keel_gradient_function)(const keel_node *node, int input,
                                               keel_tensor *gradient);

/* What mixed precision does to an op. */
typedef enum keel_precision_class {
    KEEL_WIDEST,  /* nothing: it follows its inputs */
    KEEL_PRECISE, /* its result is at least f32 */
    KEEL_FAST     /* its operands and result are half precision, and its sums f32 */
} keel_precision_class;

typedef struct keel_op {
    const char *name;
    keel_gradient_function gradient; /* NULL if none flows */
    keel_precision_class precision;
    /* In place of `gradient`: computes the result again from the node's inputs, this time on the
     * tape. */
    keel_tensor *(*repeat)(const keel_node *node);
} keel_op;

/* The dtype of the op's result, when by promotion it would be `dtype`. */
keel_dtype keel_result_dtype(const keel_context *context, const keel_op *op, keel_dtype dtype);

/* Puts the launches and tape nodes that follow under one name, for an op that is made of others.
 * The caller restores `context->origin.op` to what this returns. */
static inline const char *keel_enter_op(keel_context *context, const char *name) {
    const char *outer = context->origin.op;
    context->origin.op = outer ? outer : name;
    return outer;
}

/* Hands a launch to its device, or to the graph being traced. False if an error stands afterwards.
 */
bool keel_submit(keel_context *context, const char *op, keel_launch *launch);

/* The same for a copy between views of one shape. */
bool keel_submit_copy(keel_context *context, const char *op, keel_view to, keel_view from);

/* The same for a kernel with no program, from tensors. An input may be NULL if it is optional. */
bool keel_submit_tensors(const char *op, keel_kernel kernel, keel_attributes attributes,
                         int input_count, keel_tensor *const *inputs, int output_count,
                         keel_tensor *const *outputs);

#endif
