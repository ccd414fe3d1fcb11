/* What the ready-made modules share. */
#ifndef KEEL_NN_LAYERS_H
#define KEEL_NN_LAYERS_H

#include "nn/module.h"
#include "ops/quantized.h"

/* A layer's parameters and buffers, in the order that it added them. */
static inline keel_tensor *keel_own_tensor(const keel_module *module, int index) {
    return module->members.items[index].tensor;
}

/* A module whose state is a copy of the settings. */
keel_module *keel_layer_new(keel_context *context, keel_forward_function forward,
                            const void *settings, size_t size);

/* A transposed one stores its weight as [inputs, outputs], like transformers' Conv1D. */
keel_module *keel_linear_new(keel_context *context, int64_t inputs, int64_t outputs, bool has_bias,
                             bool is_transposed);

/* Whether it is a linear layer or an embedding, whose first member is then its weight; and whether
 * it is a transposed one. The third has no format unless the module is a quantized layer. All
 * accept NULL. */
bool keel_has_weight_matrix(const keel_module *module);
bool keel_is_transposed(const keel_module *module);
keel_quantized keel_layer_quantized(const keel_module *module);

/* They accept NULL. A transposed convolution does not count. */
bool keel_is_sequential(const keel_module *module);
bool keel_is_convolution(const keel_module *module);
bool keel_is_batch_norm(const keel_module *module);

/* What a batch norm makes of one value for each channel, or with NULL of 0, by its running
 * statistics; and through `factor` its slope. */
keel_tensor *keel_norm_of_constant(keel_module *norm, keel_tensor *x, keel_tensor **factor);

/* quantization.c. Whether the layer has a weight of floats that keel_quantize_module would take. */
bool keel_can_quantize(keel_module *root, keel_module *layer, const keel_block_format *format);

/* Gives the layer, and those of the tree that are tied to it, a frozen weight that only the scope
 * holds: interleaved blocks, or with no format floats. */
void keel_replace_weight(keel_module *root, keel_module *layer, keel_tensor *values,
                         const keel_block_format *format);

/* Ends a constructor that began `scope`. */
keel_module *keel_finish_layer(keel_scope scope, keel_module *module);

/* Puts the launches between the two under the module's path. The second takes what the first
 * returns. */
static inline const char *keel_enter_module(const keel_module *module) {
    keel_origin *origin = &module->object.context->origin;
    const char *outer = origin->module;
    origin->module = module->path ? module->path : outer;
    return outer;
}

static inline void keel_leave_module(const keel_module *module, const char *outer) {
    module->object.context->origin.module = outer;
}

/* Raises an error unless `lengths` is NULL, or integers for the rows of `sequences`. */
bool keel_check_lengths(const char *op, keel_tensor *lengths, keel_tensor *sequences);

/* bool [batch, time]. */
keel_tensor *keel_within_lengths(keel_tensor *lengths, int64_t time);

#endif
