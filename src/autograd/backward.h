/* The backward pass. */
#ifndef KEEL_AUTOGRAD_BACKWARD_H
#define KEEL_AUTOGRAD_BACKWARD_H

#include "graph/tape.h"

/* Checks that `loss` has one element, and returns its context. */
keel_context *keel_check_loss(const char *op, keel_tensor *loss);

/* Finds the gradient of `root`, given `seed` as the gradient with respect to it, for the `count`
 * leaves listed. Each one's new total waits in its `incoming`, for keel_deposit_gradients.
 *
 * `watch`, unless it is NULL, is called whenever more totals are complete: those of the leaves with
 * no `last_user`. */
void keel_find_gradients(keel_tensor *root, keel_tensor *seed, int64_t count,
                         keel_tensor *const *leaves, void (*watch)(void *watcher), void *watcher);

/* A backward pass in the midst of a forward one, over the ops that `op` has run since the clock
 * showed `start`. It only adds to each leaf's `incoming`, which the caller must clear. It is an
 * error if those ops read any other tensor that needs a gradient. */
void keel_add_incoming(const char *op, keel_tensor *root, keel_tensor *seed, uint64_t start,
                       int64_t count, keel_tensor *const *leaves);

/* keel_diagnose_graph for an eager step. The tape under `loss`, which may be NULL, shows the
 * forward pass, and `repeat` does again the work that failed. */
void keel_diagnose_tape(keel_context *context, keel_tensor *loss, void (*repeat)(void *argument),
                        void *argument);

#endif
