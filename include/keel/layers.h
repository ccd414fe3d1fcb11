/* Ready-made modules, with the parameter names, layouts and initial values of PyTorch.
 *
 * Here and in convolution.h, keel_NAME makes a module for keel_forward, and keel_apply_NAME is the
 * same computation on tensors that you hold. */
#ifndef KEEL_LAYERS_H
#define KEEL_LAYERS_H

#include <keel/types.h>

KEEL_BEGIN_DECLARATIONS

/* Runs its children in order. With none, it gives back its input. */
KEEL_API keel_module *keel_sequential(keel_context *context);

/* keel_add_module under the names "0", "1", ... It returns the child. A parent that is not
 * sequential only holds it, as PyTorch's ModuleList does. */
KEEL_API keel_module *keel_append(keel_module *sequential, keel_module *child);

/* Any function of one tensor, such as keel_relu, as a module. */
typedef keel_tensor *(*keel_activation_function)(keel_tensor *x);
KEEL_API keel_module *keel_activation(keel_context *context, keel_activation_function function);

/* [..., inputs] to [..., outputs], with "weight" [outputs, inputs] and "bias" [outputs]. */
KEEL_API keel_module *keel_linear(keel_context *context, int64_t inputs, int64_t outputs);
KEEL_API keel_module *keel_linear_without_bias(keel_context *context, int64_t inputs,
                                               int64_t outputs);

/* The weight of a linear layer, as [outputs, inputs], and its bias. The result is NULL, with no
 * error, for any other module, for a quantized weight, or if there is no bias. GPT-2 stores its
 * weights transposed, so there the first is a view. */
KEEL_API keel_tensor *keel_linear_weight(keel_module *module);
KEEL_API keel_tensor *keel_linear_bias(keel_module *module);

/* The sizes of a linear layer, quantized or not; -1, with no error, for any other module. */
KEEL_API int64_t keel_linear_inputs(keel_module *module);
KEEL_API int64_t keel_linear_outputs(keel_module *module);

/* Indices [...] to rows [..., width] of "weight" [count, width]. */
KEEL_API keel_module *keel_embedding(keel_context *context, int64_t count, int64_t width);
KEEL_API keel_tensor *keel_apply_embedding(keel_tensor *indices, keel_tensor *weight);

typedef enum keel_bag_mode {
    KEEL_BAG_SUM = 0,
    KEEL_BAG_MEAN = 1,
    KEEL_BAG_MAX = 2
} keel_bag_mode;

typedef struct keel_bag_options {
    uint32_t size, marker; /* set by the init function */
    int64_t mode;          /* a keel_bag_mode; default the mean */
    int64_t padding_index; /* an index that does not count; default -1 */
    keel_tensor *weights;  /* for a sum: one for each index; or NULL */
    /* Not for a maximum: where each bag starts in indices of one axis; or NULL. */
    keel_tensor *offsets;
} keel_bag_options;

KEEL_API void keel_bag_options_init(keel_bag_options *options, size_t size);

/* Bags of indices [..., length] to one row each, [..., width]. An empty bag gives zeros. In the
 * module, -1 pads a bag. */
KEEL_API keel_module *keel_embedding_bag(keel_context *context, int64_t count, int64_t width,
                                         keel_bag_mode mode);
KEEL_API keel_tensor *keel_apply_embedding_bag(keel_tensor *indices, keel_tensor *weight,
                                               const keel_bag_options *options);

/* Normalises the last axis, then scales by "weight" and shifts by "bias", both [width]. PyTorch's
 * epsilon is 1e-5. The function accepts NULL for either tensor. */
KEEL_API keel_module *keel_layer_norm(keel_context *context, int64_t width, double epsilon);
KEEL_API keel_tensor *keel_apply_layer_norm(keel_tensor *x, keel_tensor *weight, keel_tensor *bias,
                                            double epsilon);

/* Divides the last axis by the root of its mean square plus epsilon, then scales by "weight"
 * [width], for which the function accepts NULL. */
KEEL_API keel_module *keel_rms_norm(keel_context *context, int64_t width, double epsilon);
KEEL_API keel_tensor *keel_apply_rms_norm(keel_tensor *x, keel_tensor *weight, double epsilon);

/* Zeroes each element with the given probability, and scales the rest to keep the mean. The module
 * does so in train mode only; the function always does. */
KEEL_API keel_module *keel_dropout(keel_context *context, double probability);
KEEL_API keel_tensor *keel_apply_dropout(keel_tensor *x, double probability);

KEEL_END_DECLARATIONS

#endif
