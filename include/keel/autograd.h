/* Reverse-mode differentiation, and ops of your own.
 *
 * An op with an input that requires a gradient is recorded. The record lives as long as the result
 * does, so a backward pass can run more than once. Gradients are of first order only. */
#ifndef KEEL_AUTOGRAD_H
#define KEEL_AUTOGRAD_H

#include <keel/types.h>

KEEL_BEGIN_DECLARATIONS

/* Makes a float leaf (a tensor that no recorded op produced) collect gradients, or freezes it.
 * Returns `leaf`. */
KEEL_API keel_tensor *keel_set_requires_grad(keel_tensor *leaf, bool requires_grad);
KEEL_API bool keel_requires_grad(const keel_tensor *tensor);

/* Switches recording, and returns the earlier setting for the caller to restore:
 *
 *     bool was = keel_set_grad_enabled(context, false);
 *     ...
 *     keel_set_grad_enabled(context, was);
 */
KEEL_API bool keel_set_grad_enabled(keel_context *context, bool enabled);

/* A view of `x` through which no gradient flows. */
KEEL_API keel_tensor *keel_detach(keel_tensor *x);

/* Adds the gradient of a one-element `loss` to that of every leaf that it depends on. If the pass
 * fails, no leaf's gradient changes. */
KEEL_API void keel_backward(keel_tensor *loss);

/* The same for any tensor, given the gradient with respect to it, which has its shape. */
KEEL_API void keel_backward_with(keel_tensor *output, keel_tensor *output_gradient);

/* The gradient that a leaf has collected, or NULL, with no error, if it has none. Only
 * leaves collect one. keel_zero_grad takes it away. */
KEEL_API keel_tensor *keel_grad(keel_tensor *leaf);
KEEL_API void keel_zero_grad(keel_tensor *leaf);

/* Computes an op of your own, from other ops or with keel_run_kernel. Nothing in it is recorded. */
typedef keel_tensor *(*keel_custom_forward)(keel_tensor *const *inputs, void *user);

/* Returns the gradient for inputs[input], in that input's shape, or NULL if it has none. It is
 * called once for each input that needs one. */
typedef keel_tensor *(*keel_custom_gradient)(int input, keel_tensor *const *inputs,
                                             keel_tensor *output, keel_tensor *output_gradient,
                                             void *user);

/* Applies an op of your own to 1 to 16 inputs. `name` is copied, and appears in errors. `user` must
 * stay valid for as long as the result lives, or anything that is computed from it. */
KEEL_API keel_tensor *keel_custom_op(const char *name, keel_custom_forward forward,
                                     keel_custom_gradient gradient, void *user, int count,
                                     keel_tensor *const *inputs);

/* Plain C over host memory: it fills `output` from `inputs`, all row-major. It must not call keel.
 * It returns NULL, or a message that becomes a KEEL_ERROR_USER. */
typedef const char *(*keel_host_kernel)(void *output, int64_t output_count,
                                        const void *const *inputs, const int64_t *input_counts,
                                        void *user);

/* Runs `kernel` on 1 to 16 inputs and returns its output, which has no gradient of its own. In a
 * captured step, `user` must stay valid for as long as the step does. */
KEEL_API keel_tensor *keel_run_kernel(const char *name, keel_host_kernel kernel, void *user,
                                      int count, keel_tensor *const *inputs, keel_dtype dtype,
                                      int rank, const int64_t *shape);

KEEL_END_DECLARATIONS

#endif
