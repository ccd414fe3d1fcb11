/* The convolutional networks, written from layers. */
#include "training.h"

static keel_tensor *flatten(keel_tensor *x) {
    return keel_flatten(x, 1, -1);
}

static void *prepare_cnn(keel_context *context, const bench_settings *settings) {
    const int64_t width = bench_given_or(settings->width, 32), channels[] = {1, width, 2 * width};
    keel_window_options same;
    keel_window_options_init(&same, sizeof same);
    same.padding[0] = same.padding[1] = 1;
    keel_module *net = keel_sequential(context);
    for (int block = 0; block < 2; block++) {
        keel_append(net, keel_conv2d(context, channels[block], channels[block + 1], 3, &same));
        keel_append(net, keel_batch_norm(context, channels[block + 1], 1e-5, 0.1));
        keel_append(net, keel_activation(context, keel_relu));
        keel_append(net, keel_max_pool(context, 2, NULL));
    }
    keel_append(net, keel_activation(context, flatten));
    keel_append(net, keel_mlp(context, KEEL_SHAPE(channels[2] * 7 * 7, 128, BENCH_CLASSES)));
    return bench_prepare_classifier(context, settings, net,
                                    KEEL_SHAPE(bench_given_or(settings->batch, 64), 28, 28, 1));
}

typedef struct layer {
    int64_t inputs, outputs, kernel, stride, groups;
    bool is_linear; /* no ReLU follows its batch norm */
} layer;

static keel_window_options window(int64_t kernel, int64_t stride) {
    keel_window_options options;
    keel_window_options_init(&options, sizeof options);
    options.stride[0] = options.stride[1] = stride;
    options.padding[0] = options.padding[1] = kernel / 2;
    return options;
}

static void append_layer(keel_module *net, layer shape) {
    keel_context *context = keel_module_context(net);
    keel_window_options options = window(shape.kernel, shape.stride);
    options.groups = shape.groups;
    options.bias = false;
    keel_append(net, keel_conv2d(context, shape.inputs, shape.outputs, shape.kernel, &options));
    keel_append(net, keel_batch_norm(context, shape.outputs, 1e-5, 0.1));
    if (!shape.is_linear)
        keel_append(net, keel_activation(context, keel_relu));
}

static keel_tensor *run_block(keel_module *self, keel_tensor *x) {
    keel_tensor *branch = keel_forward(keel_find_module(self, "branch"), x);
    return keel_relu(keel_add(branch, keel_forward(keel_find_module(self, "shortcut"), x)));
}

/* With groups, it is ResNeXt's bottleneck, half as wide as its outputs. */
static keel_module *new_block(keel_context *context, layer shape) {
    keel_module *self = keel_module_new(context, run_block, 0);
    keel_module *branch = keel_add_module(self, "branch", keel_sequential(context)),
                *shortcut = keel_add_module(self, "shortcut", keel_sequential(context));
    int64_t narrow = shape.outputs / 2;
    if (shape.groups == 1) {
        append_layer(branch, (layer){shape.inputs, shape.outputs, 3, shape.stride, 1});
        append_layer(branch, (layer){shape.outputs, shape.outputs, 3, 1, 1, .is_linear = true});
    } else {
        append_layer(branch, (layer){shape.inputs, narrow, 1, 1, 1});
        append_layer(branch, (layer){narrow, narrow, 3, shape.stride, shape.groups});
        append_layer(branch, (layer){narrow, shape.outputs, 1, 1, 1, .is_linear = true});
    }
    if (shape.inputs != shape.outputs)
        append_layer(shortcut,
                     (layer){shape.inputs, shape.outputs, 1, shape.stride, 1, .is_linear = true});
    return self;
}

static keel_tensor *pool_image(keel_tensor *x) {
    return keel_mean(x, KEEL_AXES(1, 2), false);
}

/* `width` is that of the first stage's outputs. */
static void *prepare_residual(keel_context *context, const bench_settings *settings, int64_t width,
                              int64_t groups, int64_t batch) {
    static const int blocks[] = {3, 4, 6, 3};
    int64_t channels = 64;
    keel_window_options halving = window(3, 2);
    keel_module *net = keel_sequential(context);
    append_layer(net, (layer){3, channels, 7, 2, 1});
    keel_append(net, keel_max_pool(context, 3, &halving));
    for (int stage = 0; stage < 4; stage++) {
        for (int i = 0; i < blocks[stage]; i++) {
            layer shape = {channels, width << stage, 3, stage > 0 && i == 0 ? 2 : 1, groups};
            keel_append(net, new_block(context, shape));
            channels = shape.outputs;
        }
    }
    keel_append(net, keel_activation(context, pool_image));
    keel_append(net, keel_linear(context, channels, BENCH_CLASSES));
    return bench_prepare_classifier(
        context, settings, net, KEEL_SHAPE(bench_given_or(settings->batch, batch), 128, 128, 3));
}

static void *prepare_resnet(keel_context *context, const bench_settings *settings) {
    return prepare_residual(context, settings, 64, 1, 16);
}

static void *prepare_resnext(keel_context *context, const bench_settings *settings) {
    return prepare_residual(context, settings, 256, 32, 8);
}

const bench_workload bench_cnn = BENCH_TRAINING("cnn", prepare_cnn);
const bench_workload bench_resnet = BENCH_TRAINING("resnet", prepare_resnet);
const bench_workload bench_resnext = BENCH_TRAINING("resnext", prepare_resnext);
