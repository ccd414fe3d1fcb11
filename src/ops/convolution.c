/* Convolution and its transpose. Each is the other's gradient. */
#include "ops/window.h"

enum {
    INPUT,
    WEIGHT,
    BIAS
};

static keel_tensor *convolution_gradient(const keel_node *node, int input, keel_tensor *gradient);

static const keel_op conv_op = {.name = "conv",
                                .precision = KEEL_FAST,
                                .kernel = KEEL_KERNEL_CONVOLVE,
                                .gradient = convolution_gradient};
static const keel_op transpose_op = {.name = "conv_transpose",
                                     .precision = KEEL_FAST,
                                     .kernel = KEEL_KERNEL_CONVOLVE_TRANSPOSED,
                                     .gradient = convolution_gradient};
static const keel_op weight_op = {.name = "conv_weight_gradient",
                                  .kernel = KEEL_KERNEL_CONVOLVE_WEIGHTS};

static keel_tensor *convolution_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    const keel_convolution_settings *settings = node->attributes;
    const keel_view *view = keel_input_view(node, input);
    if (input == BIAS)
        return gradient;
    if (keel_numel(gradient) == 0)
        return keel_filled(gradient, view->dtype, &view->shape, 0);
    if (!node->shared[0])
        keel_replace(&node->shared[0], keel_contiguous(gradient));
    gradient = node->shared[0];
    keel_tensor *other = keel_input(node, input == INPUT ? WEIGHT : INPUT);
    bool transposed = node->op == &transpose_op, swaps = input == WEIGHT && !transposed;
    const keel_op *op = input == WEIGHT ? &weight_op : transposed ? &conv_op : &transpose_op;
    keel_dtype dtype = input == WEIGHT ? keel_compute_dtype(settings->precision) : view->dtype;
    return KEEL_APPLY(node->context, op,
                      KEEL_INPUTS(swaps ? other : gradient, swaps ? gradient : other, NULL),
                      KEEL_ATTRIBUTES(*settings), KEEL_RESULT(dtype, &view->shape));
}

/* The two usual ways in which an input does not fit. `channels` is what the weight asks for. */
static const char *layout_advice(const keel_tensor *x, const keel_tensor *weight,
                                 int64_t channels) {
    if (keel_rank(x) + 1 == keel_rank(weight))
        return ". It needs [batch, height, width, channels]; keel_unsqueeze adds an axis";
    if (keel_rank(x) == keel_rank(weight) && keel_size(x, 1) == channels &&
        keel_size(x, -1) != channels)
        return ". If they are on axis 1, as in PyTorch, move them with keel_permute";
    return "";
}

/* Returns the channels of the result, or 0. */
static int64_t check_weights(const char *op, keel_tensor *x, keel_tensor *weight, keel_tensor *bias,
                             int64_t groups, bool transposed) {
    if (!keel_check_tensors(op, bias ? 3 : 2, (keel_tensor *[]){x, weight, bias}) ||
        !keel_check_float(op, weight))
        return 0;
    bool is_sound = keel_rank(weight) == keel_rank(x) && keel_numel(weight) > 0 && groups >= 1 &&
                    keel_size(weight, 0) % groups == 0;
    int64_t inputs = !is_sound    ? 0
                     : transposed ? keel_size(weight, 0)
                                  : keel_size(weight, 1) * groups;
    if (keel_size(x, -1) != inputs)
        return KEEL_REFUSE(
            x->context, KEEL_ERROR_SHAPE,
            "%s: the input %s, whose channels come last, does not fit the weight %s in %" PRId64
            " group%s%s",
            op, KEEL_SHOW(&x->view.shape), KEEL_SHOW(&weight->view.shape), groups,
            groups == 1 ? "" : "s", layout_advice(x, weight, inputs));
    int64_t channels = transposed ? keel_size(weight, 1) * groups : keel_size(weight, 0);
    if (bias && (keel_rank(bias) != 1 || keel_size(bias, 0) != channels))
        return KEEL_REFUSE(x->context, KEEL_ERROR_SHAPE,
                           "%s: the bias %s does not fit %" PRId64 " channels", op,
                           KEEL_SHOW(&bias->view.shape), channels);
    return channels;
}

static bool widen_shape(keel_context *context, const keel_window *window,
                        const int64_t *output_padding, int dimensions, keel_shape *shape) {
    for (int axis = 2 - dimensions; axis < 2; axis++) {
        int64_t extra = *output_padding++, *size = &shape->sizes[axis + 1];
        bool sound = extra >= 0 &&
                     extra < keel_larger(window->stride[axis], window->dilation[axis]) &&
                     *size <= INT32_MAX;
        if (sound)
            *size = (*size - 1) * window->stride[axis] - 2 * window->padding[axis] +
                    (window->kernel[axis] - 1) * window->dilation[axis] + extra + 1;
        if (!sound || *size < 1)
            return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                               "conv_transpose: the output padding must be below the stride or the "
                               "dilation, and the padding must leave some output");
    }
    return true;
}

static keel_tensor *convolve_points(const keel_call *call) {
    return keel_apply_linear(call->inputs[INPUT], keel_flatten(call->inputs[WEIGHT], 1, -1),
                             call->inputs[BIAS]);
}

/* Such a convolution is a linear layer. As a matmul it gathers no windows, takes in the
 * element-wise ops that follow it, and has its constant weights packed once. */
static bool is_pointwise(const keel_convolution_settings *settings) {
    const keel_window *window = &settings->window;
    bool fits = settings->groups == 1;
    for (int axis = 0; axis < 2; axis++)
        fits &= window->kernel[axis] == 1 && window->stride[axis] == 1 && !window->padding[axis];
    return fits;
}

static keel_tensor *convolve(const keel_op *op, keel_tensor *x, keel_tensor *weight,
                             keel_tensor *bias, const keel_window_options *options) {
    bool transposed = op == &transpose_op;
    keel_tensor *image = keel_as_image(op->name, x);
    keel_context *context = keel_tensor_context(image);
    keel_window_options settings;
    if (!keel_read_window_options(context, options, &settings))
        return NULL;
    if (bias && !settings.bias)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                         "%s: is given a bias, but its options say that it has none", op->name);
    int dimensions = keel_rank(x) - 2;
    keel_convolution_settings attributes = {.groups = settings.groups};
    keel_window *window = &attributes.window;
    keel_shape shape = image->view.shape;
    shape.sizes[3] = check_weights(op->name, x, weight, bias, settings.groups, transposed);
    if (shape.sizes[3] == 0 ||
        !keel_make_window(context, op->name, &settings, dimensions, keel_sizes(weight) + 2,
                          transposed ? KEEL_WINDOW_TRANSPOSES : KEEL_WINDOW_CONVOLVES, window) ||
        !(transposed ? widen_shape(context, window, settings.output_padding, dimensions, &shape)
                     : keel_count_windows(context, op->name, window, &shape)) ||
        !keel_check_shape(context, op->name, &shape))
        return NULL;
    static const keel_op pointwise_op = {.name = "conv", .forward = convolve_points};
    if (!transposed && is_pointwise(&attributes))
        return KEEL_APPLY(context, &pointwise_op, KEEL_INPUTS(x, weight, bias));
    keel_dtype dtype = attributes.precision =
        keel_result_dtype(context, op, keel_promote(x->view.dtype, weight->view.dtype));
    weight = keel_contiguous(dimensions == 1 ? keel_unsqueeze(weight, 2) : weight);
    keel_tensor *inputs[] = {dtype == KEEL_F64 ? keel_cast(image, dtype) : image,
                             dtype == KEEL_F64 ? keel_cast(weight, dtype) : weight,
                             bias ? keel_contiguous(keel_cast(bias, keel_compute_dtype(dtype)))
                                  : NULL};
    keel_tensor *result =
        KEEL_APPLY(context, op, .input_count = KEEL_COUNT(inputs), .inputs = inputs,
                   KEEL_ATTRIBUTES(attributes), KEEL_RESULT(dtype, &shape));
    return dimensions == 1 ? keel_squeeze(result, 1) : result;
}

keel_tensor *keel_apply_conv(keel_tensor *x, keel_tensor *weight, keel_tensor *bias,
                             const keel_window_options *options) {
    return convolve(&conv_op, x, weight, bias, options);
}

keel_tensor *keel_apply_conv_transpose(keel_tensor *x, keel_tensor *weight, keel_tensor *bias,
                                       const keel_window_options *options) {
    return convolve(&transpose_op, x, weight, bias, options);
}
