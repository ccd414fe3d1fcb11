#include "ops/window.h"

#include "base/options.h"

#define LARGEST_SETTING (1 << 24)

static const keel_window_options default_options = {.dilation = {1, 1}, .groups = 1, .bias = 1};

void keel_window_options_init(keel_window_options *options, size_t size) {
    keel_options_init(options, size, &default_options, sizeof default_options);
}

bool keel_read_window_options(keel_context *context, const keel_window_options *options,
                              keel_window_options *settings) {
    keel_window_options_init(settings, sizeof *settings);
    if (!keel_usable(context) || !keel_options_read(&context->error, "keel_window_options",
                                                    settings, sizeof *settings, options))
        return false;
    settings->size = sizeof *settings;
    return true;
}

keel_tensor *keel_as_image(const char *op, keel_tensor *x) {
    if (!keel_check_tensors(op, 1, &x) || !keel_check_float(op, x))
        return NULL;
    if (keel_rank(x) < 3 || keel_rank(x) > 4 || keel_size(x, 1) == 0 || keel_size(x, -2) == 0 ||
        keel_size(x, -1) == 0)
        return KEEL_FAIL(x->context, KEEL_ERROR_SHAPE,
                         "%s: the input %s must be [batch, length, channels] or [batch, height, "
                         "width, channels], and only the batch may be empty",
                         op, KEEL_SHOW(&x->view.shape));
    return keel_contiguous(keel_rank(x) == 3 ? keel_unsqueeze(x, 1) : x);
}

static bool check_use(keel_context *context, const char *op, const keel_window_options *settings,
                      int dimensions, const int64_t *kernel, keel_window_use use) {
    for (int i = 0; i < dimensions; i++) {
        if (settings->kernel[i] != 0 && settings->kernel[i] != kernel[i])
            return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                               "%s: the options have a kernel of %" PRId64
                               ", but the weight has one of %" PRId64,
                               op, settings->kernel[i], kernel[i]);
        if (settings->output_padding[i] != 0 && use != KEEL_WINDOW_TRANSPOSES)
            return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                               "%s: output_padding applies only to a transposed convolution", op);
    }
    return use != KEEL_WINDOW_POOLS || settings->groups == 1 ||
           KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT, "%s: groups apply only to a convolution", op);
}

bool keel_make_window(keel_context *context, const char *op, const keel_window_options *settings,
                      int dimensions, const int64_t *kernel, keel_window_use use,
                      keel_window *window) {
    bool pools = use == KEEL_WINDOW_POOLS;
    *window = (keel_window){{1, 1}, {1, 1}, {0, 0}, {1, 1}};
    for (int given = 0, axis = 2 - dimensions; axis < 2; given++, axis++) {
        int64_t stride = settings->stride[given] ? settings->stride[given]
                         : pools                 ? kernel[given]
                                                 : 1;
        int64_t padding = settings->padding[given], dilation = settings->dilation[given];
        if (keel_smaller(keel_smaller(kernel[given], stride),
                         keel_smaller(dilation, padding < 0 ? 0 : 1)) < 1 ||
            keel_larger(keel_larger(kernel[given], stride), keel_larger(dilation, padding)) >
                LARGEST_SETTING ||
            (pools && padding > kernel[given] / 2))
            return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                               "%s: the kernel %" PRId64 ", stride %" PRId64 ", padding %" PRId64
                               " or dilation %" PRId64 " is out of range",
                               op, kernel[given], stride, padding, dilation);
        window->kernel[axis] = kernel[given];
        window->stride[axis] = stride;
        window->padding[axis] = padding;
        window->dilation[axis] = dilation;
    }
    return check_use(context, op, settings, dimensions, kernel, use);
}

bool keel_count_windows(keel_context *context, const char *op, const keel_window *window,
                        keel_shape *shape) {
    for (int axis = 0; axis < 2; axis++) {
        int64_t padded = shape->sizes[axis + 1] + 2 * window->padding[axis],
                span = (window->kernel[axis] - 1) * window->dilation[axis] + 1;
        if (padded < span)
            return KEEL_REFUSE(context, KEEL_ERROR_SHAPE,
                               "%s: a window of %" PRId64 " does not fit in %" PRId64
                               " positions, padding included",
                               op, span, padded);
        shape->sizes[axis + 1] = (padded - span) / window->stride[axis] + 1;
    }
    return true;
}
