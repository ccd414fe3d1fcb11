/* The gradients that leaves collect. */
#ifndef KEEL_AUTOGRAD_LEAF_H
#define KEEL_AUTOGRAD_LEAF_H

#include "tensor/tensor.h"

/* Adds to each leaf's `incoming`, if it has one, the gradient that the leaf has collected so far.
 */
void keel_total_gradients(keel_context *context, int64_t count, keel_tensor *const *leaves);

/* Makes those totals the leaves' gradients, unless an error stands, and releases them either way.
 */
void keel_deposit_gradients(keel_context *context, int64_t count, keel_tensor *const *leaves,
                            unsigned kind);

#endif
