/* The gradients that leaves collect. */
#ifndef KEEL_GRAPH_LEAF_H
#define KEEL_GRAPH_LEAF_H

#include "tensor/tensor.h"

/* Adds each leaf's `incoming` to its gradient, for all of them or, after a failure, for none.
 * `incoming` is released either way. */
void keel_deposit_gradients(keel_context *context, int64_t count, keel_tensor *const *leaves);

#endif
