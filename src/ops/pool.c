/* Pooling. */
#include "ops/window.h"

/* The kernels keep positions as floats, so that they lie in the same vectors as the values. */
#define MOST_POSITIONS (1 << 24)

static keel_tensor *pool_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    static const keel_op op = {.name = "pool_gradient", .kernel = KEEL_KERNEL_POOL_GRADIENT};
    const keel_pool_settings *settings = node->attributes;
    const keel_view *x = keel_input_view(node, input);
    keel_tensor *positions = settings->takes_maximum ? keel_output(node, 1) : NULL;
    return KEEL_APPLY(node->context, &op, KEEL_INPUTS(keel_contiguous(gradient), positions),
                      KEEL_ATTRIBUTES(*settings), KEEL_RESULT(x->dtype, &x->shape));
}

static const keel_op pool_ops[] = {
    {.name = "avg_pool", .kernel = KEEL_KERNEL_POOL, .gradient = pool_gradient},
    {.name = "max_pool", .kernel = KEEL_KERNEL_POOL, .gradient = pool_gradient}};

static keel_tensor *pool(keel_tensor *image, int dimensions, const keel_pool_settings *settings,
                         const keel_shape *shape, keel_tensor **indices) {
    const keel_op *op = &pool_ops[settings->takes_maximum];
    keel_context *context = image->context;
    if (keel_size(image, 1) * keel_size(image, 2) >= MOST_POSITIONS)
        return KEEL_FAIL(context, KEEL_ERROR_SHAPE, "%s: the input %s has 2^24 positions or more",
                         op->name, KEEL_SHOW(&image->view.shape));
    keel_tensor_type types[] = {{image->view.dtype, shape},
                                {keel_compute_dtype(image->view.dtype), shape}};
    keel_tensor *outputs[2] = {0};
    keel_tensor *result =
        KEEL_APPLY(context, op, KEEL_INPUTS(image), KEEL_ATTRIBUTES(*settings),
                   .output_count = 1 + settings->takes_maximum, .types = types, .outputs = outputs);
    if (indices)
        *indices = keel_cast(dimensions == 1 ? keel_squeeze(outputs[1], 1) : outputs[1], KEEL_I64);
    return dimensions == 1 ? keel_squeeze(result, 1) : result;
}

static keel_tensor *pool_windows(keel_tensor *x, int64_t kernel, const keel_window_options *options,
                                 bool takes_maximum, keel_tensor **indices) {
    const char *op = pool_ops[takes_maximum].name;
    keel_tensor *image = keel_as_image(op, x);
    keel_context *context = keel_tensor_context(image);
    keel_window_options given;
    if (!keel_read_window_options(context, options, &given))
        return NULL;
    int64_t sizes[] = {given.kernel[0] ? given.kernel[0] : kernel,
                       given.kernel[1] ? given.kernel[1] : kernel};
    keel_pool_settings settings = {.takes_maximum = takes_maximum};
    keel_shape shape = image->view.shape;
    return keel_make_window(context, op, &given, keel_rank(x) - 2, sizes, KEEL_WINDOW_POOLS,
                            &settings.window) &&
                   keel_count_windows(context, op, &settings.window, &shape)
               ? pool(image, keel_rank(x) - 2, &settings, &shape, indices)
               : NULL;
}

keel_tensor *keel_apply_max_pool(keel_tensor *x, int64_t kernel, const keel_window_options *options,
                                 keel_tensor **indices) {
    if (indices)
        *indices = NULL;
    /* The two commute, and this way round the ReLU and its gradient work on the smaller tensor. */
    const keel_node *before = x && !indices ? x->node : NULL;
    if (before && before->op->opcode == KEEL_CODE_RELU &&
        before->outputs->version == keel_actual(x->view.storage)->version &&
        before->inputs->version == keel_actual(keel_input_view(before, 0)->storage)->version)
        return keel_relu(pool_windows(before->inputs->tensor, kernel, options, true, NULL));
    return pool_windows(x, kernel, options, true, indices);
}

keel_tensor *keel_apply_avg_pool(keel_tensor *x, int64_t kernel,
                                 const keel_window_options *options) {
    return pool_windows(x, kernel, options, false, NULL);
}

static keel_tensor *pool_to(keel_tensor *x, int count, const int64_t *sizes, bool takes_maximum) {
    const char *op = pool_ops[takes_maximum].name;
    keel_tensor *image = keel_as_image(op, x);
    if (!image)
        return NULL;
    if (count != keel_rank(x) - 2 || !sizes || keel_smaller(sizes[0], sizes[count - 1]) < 1 ||
        keel_larger(sizes[0], sizes[count - 1]) >= MOST_POSITIONS)
        return KEEL_FAIL(x->context, KEEL_ERROR_ARGUMENT,
                         "adaptive_%s: needs a size of 1 or more for each dimension of %s", op,
                         KEEL_SHOW(&x->view.shape));
    keel_shape shape = {
        4, {keel_size(x, 0), count == 2 ? sizes[0] : 1, sizes[count - 1], keel_size(x, -1)}};
    return pool(image, count,
                &(keel_pool_settings){.takes_maximum = takes_maximum, .adaptive = true}, &shape,
                NULL);
}

keel_tensor *keel_apply_adaptive_avg_pool(keel_tensor *x, int count, const int64_t *sizes) {
    return pool_to(x, count, sizes, false);
}

keel_tensor *keel_apply_adaptive_max_pool(keel_tensor *x, int count, const int64_t *sizes) {
    return pool_to(x, count, sizes, true);
}
