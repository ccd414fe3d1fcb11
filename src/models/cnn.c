/* Blocks of convolution, batch norm, ReLU and max-pooling, and then two linear layers. */
#include "models/architectures.h"
#include "tensor/object.h"

static keel_tensor *add_channel(keel_tensor *x) {
    return keel_unsqueeze(x, 3);
}

static keel_tensor *put_channels_last(keel_tensor *x) {
    return keel_permute(x, KEEL_AXES(0, 2, 3, 1));
}

/* In PyTorch's order, so that the weights carry over. */
static keel_tensor *flatten(keel_tensor *x) {
    return keel_flatten(keel_permute(x, KEEL_AXES(0, 3, 1, 2)), 1, -1);
}

keel_module *keel_build_cnn(const keel_blueprint *blueprint) {
    keel_context *context = blueprint->context;
    const keel_predictor_info *info = blueprint->info;
    int64_t widths[KEEL_MOST_LAYERS], hidden = keel_blueprint_size(blueprint, "hidden");
    int blocks = keel_blueprint_sizes(blueprint, "channels", widths);
    bool channels_first = json_is_true(json_object_get(blueprint->model, "channels_first"));
    if (info->rank != 3 && (info->rank != 2 || channels_first))
        keel_set_error(context, KEEL_ERROR_FORMAT, "cnn: the inputs must have two or three axes");
    int64_t height = info->shape[channels_first], width = info->shape[channels_first + 1];
    int64_t channels = info->rank == 2 ? 1 : info->shape[channels_first ? 0 : 2];

    keel_module *net = keel_sequential(context);
    if (info->rank == 2 || channels_first)
        keel_add_module(net, "layout",
                        keel_activation(context, channels_first ? put_channels_last : add_channel));
    keel_window_options same;
    keel_window_options_init(&same, sizeof same);
    same.padding[0] = same.padding[1] = 1;
    same.bias = false;
    keel_module *features = keel_add_module(net, "features", keel_sequential(context));
    for (int block = 0; block < blocks; channels = widths[block++]) {
        keel_append(features, keel_conv2d(context, channels, widths[block], 3, &same));
        keel_append(features, keel_batch_norm(context, widths[block], 1e-5, 0.1));
        keel_append(features, keel_activation(context, keel_relu));
        if (height < 2 || width < 2)
            continue;
        keel_append(features, keel_max_pool(context, 2, NULL));
        height /= 2;
        width /= 2;
    }
    int64_t flat;
    if (__builtin_mul_overflow(height * width, channels, &flat))
        keel_error_set(keel_context_memory(context)->error, KEEL_ERROR_FORMAT,
                       "%s: the inputs' shape is too large for the model", blueprint->source);
    keel_module *head = keel_add_module(net, "head", keel_sequential(context));
    keel_append(head, keel_activation(context, flatten));
    keel_append(head, keel_dropout(context, keel_blueprint_real(blueprint, "dropout")));
    keel_append(head, keel_linear(context, flat, hidden));
    keel_append(head, keel_activation(context, keel_relu));
    keel_append(head, keel_linear(context, hidden, info->output_count));
    return net;
}
