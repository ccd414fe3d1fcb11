/* The modules for convolution and pooling. */
#include "nn/layers.h"
#include "ops/window.h"

#include <math.h>

static keel_tensor *bias_of(keel_module *self) {
    return ((const keel_window_options *)keel_module_state(self))->bias ? keel_own_tensor(self, 1)
                                                                        : NULL;
}

static keel_tensor *run_conv(keel_module *self, keel_tensor *x) {
    return keel_apply_conv(x, keel_own_tensor(self, 0), bias_of(self), keel_module_state(self));
}

bool keel_is_convolution(const keel_module *module) {
    return module && module->forward == run_conv;
}

static keel_tensor *run_conv_transpose(keel_module *self, keel_tensor *x) {
    return keel_apply_conv_transpose(x, keel_own_tensor(self, 0), bias_of(self),
                                     keel_module_state(self));
}

static bool read_settings(keel_context *context, const char *op, int dimensions, int64_t kernel,
                          keel_window_use use, const keel_window_options *options,
                          keel_window_options *settings) {
    if (!keel_read_window_options(context, options, settings))
        return false;
    for (int axis = 0; axis < 2; axis++)
        settings->kernel[axis] = settings->kernel[axis] ? settings->kernel[axis] : kernel;
    return keel_make_window(context, op, settings, dimensions, settings->kernel, use,
                            &(keel_window){0});
}

static keel_module *new_conv(keel_context *context, int dimensions, bool transposed, int64_t inputs,
                             int64_t outputs, int64_t kernel, const keel_window_options *options) {
    keel_window_options settings;
    if (!read_settings(context, "conv", dimensions, kernel,
                       transposed ? KEEL_WINDOW_TRANSPOSES : KEEL_WINDOW_CONVOLVES, options,
                       &settings))
        return NULL;
    int64_t groups = settings.groups;
    if (inputs < 1 || outputs < 1 || groups < 1 || inputs % groups != 0 || outputs % groups != 0)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                         "conv: %" PRId64 " inputs and %" PRId64
                         " outputs do not divide into %" PRId64 " groups",
                         inputs, outputs, groups);
    int64_t shape[] = {transposed ? inputs : outputs, (transposed ? outputs : inputs) / groups,
                       settings.kernel[0], dimensions == 2 ? settings.kernel[1] : 1};
    double bound = 1 / sqrt((double)shape[1] * (double)(shape[2] * shape[3]));
    keel_scope scope = keel_scope_begin(context);
    keel_module *module = keel_layer_new(context, transposed ? run_conv_transpose : run_conv,
                                         &settings, sizeof settings);
    keel_add_parameter(module, "weight",
                       keel_uniform(context, -bound, bound, KEEL_F32, 2 + dimensions, shape));
    if (settings.bias)
        keel_add_parameter(module, "bias",
                           keel_uniform(context, -bound, bound, KEEL_F32, 1, &outputs));
    return keel_finish_layer(scope, module);
}

keel_module *keel_conv1d(keel_context *context, int64_t inputs, int64_t outputs, int64_t kernel,
                         const keel_window_options *options) {
    return new_conv(context, 1, false, inputs, outputs, kernel, options);
}

keel_module *keel_conv2d(keel_context *context, int64_t inputs, int64_t outputs, int64_t kernel,
                         const keel_window_options *options) {
    return new_conv(context, 2, false, inputs, outputs, kernel, options);
}

keel_module *keel_conv_transpose1d(keel_context *context, int64_t inputs, int64_t outputs,
                                   int64_t kernel, const keel_window_options *options) {
    return new_conv(context, 1, true, inputs, outputs, kernel, options);
}

keel_module *keel_conv_transpose2d(keel_context *context, int64_t inputs, int64_t outputs,
                                   int64_t kernel, const keel_window_options *options) {
    return new_conv(context, 2, true, inputs, outputs, kernel, options);
}

static keel_tensor *run_max_pool(keel_module *self, keel_tensor *x) {
    return keel_apply_max_pool(x, 0, keel_module_state(self), NULL);
}

static keel_tensor *run_avg_pool(keel_module *self, keel_tensor *x) {
    return keel_apply_avg_pool(x, 0, keel_module_state(self));
}

keel_module *keel_max_pool(keel_context *context, int64_t kernel,
                           const keel_window_options *options) {
    keel_window_options settings;
    return read_settings(context, "max_pool", 1, kernel, KEEL_WINDOW_POOLS, options, &settings)
               ? keel_layer_new(context, run_max_pool, &settings, sizeof settings)
               : NULL;
}

keel_module *keel_avg_pool(keel_context *context, int64_t kernel,
                           const keel_window_options *options) {
    keel_window_options settings;
    return read_settings(context, "avg_pool", 1, kernel, KEEL_WINDOW_POOLS, options, &settings)
               ? keel_layer_new(context, run_avg_pool, &settings, sizeof settings)
               : NULL;
}
