/* The ready-made modules. */
#include "nn/layers.h"

#include "ops/index.h"

#include <keel/keel.h>

#include <math.h>
#include <stdio.h>
#include <string.h>

keel_module *keel_layer_new(keel_context *context, keel_forward_function forward,
                            const void *settings, size_t size) {
    keel_module *module = keel_module_new(context, forward, size);
    if (module)
        memcpy(keel_module_state(module), settings, size);
    return module;
}

bool keel_check_lengths(const char *op, keel_tensor *lengths, keel_tensor *sequences) {
    if (!lengths)
        return keel_usable(sequences->context);
    return keel_check_tensors(op, KEEL_TENSORS(sequences, lengths)) &&
           keel_check_indices(op, "lengths", lengths) &&
           ((keel_rank(lengths) == 1 && keel_numel(lengths) == keel_size(sequences, 0)) ||
            KEEL_REFUSE(lengths->context, KEEL_ERROR_SHAPE,
                        "%s: the lengths %s must have one value for each row of %s", op,
                        KEEL_SHOW(&lengths->view.shape), KEEL_SHOW(&sequences->view.shape)));
}

keel_tensor *keel_within_lengths(keel_tensor *lengths, int64_t time) {
    return keel_lt(keel_arange_like(lengths, 0, time), keel_unsqueeze(lengths, 1));
}

keel_module *keel_finish_layer(keel_scope scope, keel_module *module) {
    keel_scope_end(scope);
    if (keel_usable_module(module))
        return module;
    keel_module_free(module);
    return NULL;
}

static keel_tensor *run_sequential(keel_module *self, keel_tensor *x) {
    /* With gradients off, each result is released as soon as the next exists. */
    keel_tensor *current = keel_hold(x);
    for (int64_t i = 0; i < self->members.count; i++) {
        if (!self->members.items[i].child)
            continue;
        keel_scope scope = keel_scope_begin(self->object.context);
        keel_replace(&current, keel_forward(self->members.items[i].child, current));
        keel_scope_end(scope);
    }
    keel_tensor *result = keel_own(current);
    keel_release(current);
    return result;
}

keel_module *keel_sequential(keel_context *context) {
    return keel_module_new(context, run_sequential, 0);
}

bool keel_is_sequential(const keel_module *module) {
    return module && module->forward == run_sequential;
}

keel_module *keel_append(keel_module *sequential, keel_module *child) {
    char name[24];
    snprintf(name, sizeof name, "%" PRId64, sequential ? sequential->members.count : 0);
    return keel_add_module(sequential, name, child);
}

static keel_tensor *run_activation(keel_module *self, keel_tensor *x) {
    return (*(keel_activation_function *)keel_module_state(self))(x);
}

keel_module *keel_activation(keel_context *context, keel_activation_function function) {
    if (!function)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "activation: the function is NULL");
    return keel_layer_new(context, run_activation, &function, sizeof function);
}

static keel_module *with_setting(keel_context *context, keel_forward_function forward,
                                 double setting) {
    return keel_layer_new(context, forward, &setting, sizeof setting);
}

static double setting_of(keel_module *module) {
    return *(double *)keel_module_state(module);
}

typedef struct linear_layout {
    bool has_bias, is_transposed;
} linear_layout;

static keel_tensor *run_linear(keel_module *self, keel_tensor *x) {
    keel_quantized weight = keel_layer_quantized(self);
    return weight.format ? keel_quantized_linear(x, weight, keel_linear_bias(self))
                         : keel_apply_linear(x, keel_linear_weight(self), keel_linear_bias(self));
}

static const linear_layout *layout_of(const keel_module *module) {
    return module && module->forward == run_linear ? (const void *)module->state : NULL;
}

bool keel_is_transposed(const keel_module *module) {
    return layout_of(module) && layout_of(module)->is_transposed;
}

keel_tensor *keel_linear_weight(keel_module *module) {
    if (!layout_of(module) || keel_layer_quantized(module).format)
        return NULL;
    keel_tensor *weight = keel_own(keel_own_tensor(module, 0));
    return keel_is_transposed(module) ? keel_transpose(weight, 0, 1) : weight;
}

/* `axis` is that of [outputs, inputs]. */
static int64_t linear_size(const keel_module *module, int axis) {
    keel_quantized weight = keel_layer_quantized(module);
    if (!layout_of(module) || (!weight.format && keel_rank(keel_own_tensor(module, 0)) != 2))
        return -1;
    if (weight.format)
        return axis == 0 ? keel_size(weight.blocks, 0) : keel_quantized_width(weight);
    return keel_size(keel_own_tensor(module, 0), keel_is_transposed(module) ? 1 - axis : axis);
}

int64_t keel_linear_inputs(keel_module *module) {
    return linear_size(module, 1);
}

int64_t keel_linear_outputs(keel_module *module) {
    return linear_size(module, 0);
}

keel_tensor *keel_linear_bias(keel_module *module) {
    const linear_layout *layout = layout_of(module);
    return layout && layout->has_bias ? keel_own(keel_own_tensor(module, 1)) : NULL;
}

keel_module *keel_linear_new(keel_context *context, int64_t inputs, int64_t outputs, bool has_bias,
                             bool is_transposed) {
    keel_shape shape = {
        .rank = 2, .sizes = {is_transposed ? inputs : outputs, is_transposed ? outputs : inputs}};
    if (!keel_check_shape(context, "linear", &shape))
        return NULL;
    keel_scope scope = keel_scope_begin(context);
    linear_layout layout = {.has_bias = has_bias, .is_transposed = is_transposed};
    keel_module *module = keel_layer_new(context, run_linear, &layout, sizeof layout);
    double bound = inputs > 0 ? 1 / sqrt((double)inputs) : 0;
    keel_add_parameter(module, "weight",
                       keel_uniform(context, -bound, bound, KEEL_F32, shape.rank, shape.sizes));
    if (has_bias)
        keel_add_parameter(module, "bias",
                           keel_uniform(context, -bound, bound, KEEL_F32, KEEL_SHAPE(outputs)));
    return keel_finish_layer(scope, module);
}

keel_module *keel_linear(keel_context *context, int64_t inputs, int64_t outputs) {
    return keel_linear_new(context, inputs, outputs, true, false);
}

keel_module *keel_linear_without_bias(keel_context *context, int64_t inputs, int64_t outputs) {
    return keel_linear_new(context, inputs, outputs, false, false);
}

static keel_tensor *run_embedding(keel_module *self, keel_tensor *indices) {
    keel_quantized weight = keel_layer_quantized(self);
    return weight.format ? keel_quantized_embedding(indices, weight)
                         : keel_apply_embedding(indices, keel_own_tensor(self, 0));
}

bool keel_has_weight_matrix(const keel_module *module) {
    return module && (module->forward == run_linear || module->forward == run_embedding);
}

keel_quantized keel_layer_quantized(const keel_module *module) {
    const keel_member *weight = keel_has_weight_matrix(module) ? module->members.items : NULL;
    return weight && weight->format
               ? (keel_quantized){.blocks = weight->tensor, .format = weight->format}
               : (keel_quantized){0};
}

keel_module *keel_embedding(keel_context *context, int64_t count, int64_t width) {
    if (!keel_check_shape(context, "embedding", &(keel_shape){2, {count, width}}))
        return NULL;
    keel_scope scope = keel_scope_begin(context);
    keel_module *module = keel_module_new(context, run_embedding, 0);
    keel_add_parameter(module, "weight",
                       keel_normal(context, 0, 1, KEEL_F32, KEEL_SHAPE(count, width)));
    return keel_finish_layer(scope, module);
}

static keel_tensor *run_layer_norm(keel_module *self, keel_tensor *x) {
    return keel_apply_layer_norm(x, keel_own_tensor(self, 0), keel_own_tensor(self, 1),
                                 setting_of(self));
}

keel_module *keel_layer_norm(keel_context *context, int64_t width, double epsilon) {
    if (!keel_check_shape(context, "layer_norm", &(keel_shape){1, {width}}))
        return NULL;
    keel_scope scope = keel_scope_begin(context);
    keel_module *module = with_setting(context, run_layer_norm, epsilon);
    keel_add_parameter(module, "weight", keel_ones(context, KEEL_F32, KEEL_SHAPE(width)));
    keel_add_parameter(module, "bias", keel_zeros(context, KEEL_F32, KEEL_SHAPE(width)));
    return keel_finish_layer(scope, module);
}

static keel_tensor *run_rms_norm(keel_module *self, keel_tensor *x) {
    return keel_apply_rms_norm(x, keel_own_tensor(self, 0), setting_of(self));
}

keel_module *keel_rms_norm(keel_context *context, int64_t width, double epsilon) {
    if (!keel_check_shape(context, "rms_norm", &(keel_shape){1, {width}}))
        return NULL;
    keel_scope scope = keel_scope_begin(context);
    keel_module *module = with_setting(context, run_rms_norm, epsilon);
    keel_add_parameter(module, "weight", keel_ones(context, KEEL_F32, KEEL_SHAPE(width)));
    return keel_finish_layer(scope, module);
}

static bool check_probability(keel_context *context, double probability) {
    return (probability >= 0 && probability <= 1) ||
           KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                       "dropout: the probability %g is not between 0 and 1", probability);
}

keel_tensor *keel_apply_dropout(keel_tensor *x, double probability) {
    keel_context *context = keel_check_tensors("dropout", 1, &x);
    if (!context || !keel_check_float("dropout", x) || !check_probability(context, probability))
        return NULL;
    if (probability == 0)
        return keel_own(x);
    keel_scope scope = keel_scope_begin(context);
    keel_device *device = keel_work_on(context, keel_device_of(x));
    keel_tensor *kept = keel_bernoulli(context, 1 - probability, keel_rank(x), keel_sizes(x));
    context->device = device;
    return keel_scope_escape(
        scope, keel_mul_scalar(keel_mul(x, kept), probability < 1 ? 1 / (1 - probability) : 0));
}

static keel_tensor *run_dropout(keel_module *self, keel_tensor *x) {
    return keel_is_training(self) ? keel_apply_dropout(x, setting_of(self)) : x;
}

keel_module *keel_dropout(keel_context *context, double probability) {
    return check_probability(context, probability) ? with_setting(context, run_dropout, probability)
                                                   : NULL;
}
