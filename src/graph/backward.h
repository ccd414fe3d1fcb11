/* The backward pass. */
#ifndef KEEL_GRAPH_BACKWARD_H
#define KEEL_GRAPH_BACKWARD_H

#include "graph/tape.h"

/* Checks that `loss` has one element, and returns its context. */
keel_context *keel_check_loss(const char *op, keel_tensor *loss);

/* Adds the gradient of `root`, given `seed` as the gradient with respect to it, to the `count`
 * leaves listed, or to every leaf if `leaves` is NULL. */
void keel_backpropagate(keel_tensor *root, keel_tensor *seed, int64_t count,
                        keel_tensor *const *leaves);

#endif
