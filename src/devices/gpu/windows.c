/* The drivers for pooling, and for convolution as a product with the patches of some images at a
 * time. */
#include "devices/gpu/drivers.h"

enum {
    MOST_PATCH_VALUES = 1 << 25
};

typedef struct windows {
    keel_window window;
    bool adaptive;
    int64_t groups;
    const keel_shape *large, *small;
} windows;

/* Runs over the elements of `result`, which is `large` or `small`. */
static void run(keel_gpu *gpu, const char *variant, const windows *self, const keel_view *large,
                const keel_view *small, const keel_view *extra, const keel_view *result) {
    int64_t count = keel_shape_count(&result->shape);
    keel_dispatch_begin(gpu, "windows", keel_compute_dtype(result->dtype));
    keel_define_variant(gpu, variant);
    int channels =
        strcmp(variant, "pool") != 0 && self->large->sizes[3] / self->groups % 4 == 0 ? 4 : 1;
    KEEL_DEFINE(gpu, "CHANNELS", keel_digits_of(channels).text);
    KEEL_DEFINE(gpu, "adaptive", self->adaptive ? "1" : "0");
    keel_give_tensor(gpu, "large", large);
    keel_give_tensor(gpu, "small", small);
    keel_give_tensor(gpu, "extra", extra);
    for (int axis = 0; axis < 2; axis++) {
        const char *suffix = axis == 0 ? "_y" : "_x", *size = axis == 0 ? "height" : "width";
        keel_give_stride(gpu, "kernel", suffix, self->window.kernel[axis]);
        keel_give_stride(gpu, "stride", suffix, keel_larger(self->window.stride[axis], 1));
        keel_give_stride(gpu, "padding", suffix, self->window.padding[axis]);
        keel_give_stride(gpu, "dilation", suffix, keel_larger(self->window.dilation[axis], 1));
        keel_give_size(gpu, size, self->large->sizes[1 + axis]);
        keel_give_stride(gpu, "small_", size, self->small->sizes[1 + axis]);
    }
    keel_give_size(gpu, "channels", self->large->sizes[3]);
    keel_give_size(gpu, "groups", self->groups);
    keel_give_size(gpu, "count", count);
    keel_dispatch_each(gpu, count / channels);
}

void keel_gpu_pool(keel_gpu *gpu, const keel_launch *launch) {
    const keel_pool_settings *pool = &launch->attributes.pool;
    bool forward = launch->kernel == KEEL_KERNEL_POOL;
    const keel_view *large = forward ? launch->inputs : launch->outputs,
                    *small = forward ? launch->outputs : launch->inputs;
    run(gpu, keel_launch_name(launch),
        &(windows){pool->window, pool->adaptive, 1, &large->shape, &small->shape}, large, small,
        pool->takes_maximum ? small + 1 : NULL, launch->outputs);
}

/* [groups, positions, each group's values], from contiguous rows of positions. */
static keel_view by_group(keel_view view, int64_t groups, int64_t each) {
    return keel_swapped(
        keel_reshaped(
            view, (keel_shape){3, {keel_shape_count(&view.shape) / (groups * each), groups, each}}),
        0, 1);
}

static void add_bias(keel_gpu *gpu, keel_view sums, keel_view bias, keel_view result) {
    keel_view_expand(&bias, &sums.shape);
    keel_instruction program[] = {{KEEL_CODE_LOAD, sums.dtype, 0},
                                  {KEEL_CODE_LOAD, sums.dtype, 1},
                                  {KEEL_CODE_ADD, sums.dtype, .arguments = {0, 1}},
                                  {KEEL_CODE_STORE, result.dtype, .arguments = {2}}};
    keel_gpu_map(gpu, &(keel_launch){KEEL_KERNEL_MAP,
                                     2,
                                     1,
                                     (keel_view[]){sums, bias},
                                     &result,
                                     sums.shape,
                                     {KEEL_COUNT(program), program}});
}

/* `weight` is [groups, each group's small channels, a patch's values]. */
static void convolve_some(keel_gpu *gpu, const keel_launch *launch, keel_view large,
                          keel_view small, keel_view weight, bool accumulates) {
    const keel_convolution_settings *settings = &launch->attributes.convolution;
    const keel_view *bias = &launch->inputs[2];
    keel_dtype precision = settings->precision, dtype = keel_compute_dtype(precision);
    windows self = {settings->window, false, settings->groups, &large.shape, &small.shape};
    int64_t groups = settings->groups, channels = weight.shape.sizes[1],
            values = weight.shape.sizes[2];
    keel_shape shape = {3, {keel_shape_count(&small.shape) / small.shape.sizes[3], groups, values}};
    bool transposed = launch->kernel == KEEL_KERNEL_CONVOLVE_TRANSPOSED;
    keel_view patches = keel_gpu_scratch(gpu, transposed ? dtype : precision, shape),
              grouped = keel_swapped(patches, 0, 1);
    if (transposed) {
        keel_gpu_multiply(gpu, by_group(small, groups, channels), weight, grouped, precision,
                          false);
        run(gpu, "add_patches", &self, &large, &patches, bias, &large);
        return;
    }
    run(gpu, "patches", &self, &large, &patches, NULL, &patches);
    if (launch->kernel == KEEL_KERNEL_CONVOLVE_WEIGHTS) {
        keel_gpu_multiply(gpu, keel_transposed(by_group(small, groups, channels)), grouped, weight,
                          precision, accumulates);
        return;
    }
    keel_view sums = bias->storage ? keel_gpu_scratch(gpu, dtype, small.shape) : small;
    keel_gpu_multiply(gpu, grouped, keel_transposed(weight), by_group(sums, groups, channels),
                      precision, false);
    if (bias->storage)
        add_bias(gpu, sums, *bias, small);
}

void keel_gpu_convolve(keel_gpu *gpu, const keel_launch *launch) {
    const keel_convolution_settings *settings = &launch->attributes.convolution;
    bool of_weights = launch->kernel == KEEL_KERNEL_CONVOLVE_WEIGHTS,
         transposed = launch->kernel == KEEL_KERNEL_CONVOLVE_TRANSPOSED;
    keel_view large = transposed ? *launch->outputs : launch->inputs[0];
    keel_view small = transposed   ? launch->inputs[0]
                      : of_weights ? launch->inputs[1]
                                   : *launch->outputs;
    /* A patch has its channels last. */
    keel_view stored = keel_swapped(
                  keel_swapped(of_weights ? *launch->outputs : launch->inputs[1], 1, 2), 2, 3),
              weight = keel_gpu_scratch(gpu, stored.dtype, stored.shape);
    if (!of_weights)
        keel_gpu_copy(gpu, weight, &stored);
    int64_t channels = small.shape.sizes[3], values = keel_shape_count(&weight.shape) / channels;
    keel_view grouped = keel_reshaped(
        weight, (keel_shape){3, {settings->groups, channels / settings->groups, values}});
    int64_t images = large.shape.sizes[0];
    int64_t at_once = keel_larger(
        MOST_PATCH_VALUES /
            keel_larger(small.shape.sizes[1] * small.shape.sizes[2] * settings->groups * values, 1),
        1);
    size_t used = gpu->scratch_used;
    for (int64_t first = 0; first < images; first += at_once, gpu->scratch_used = used) {
        int64_t count = keel_smaller(at_once, images - first);
        convolve_some(gpu, launch, keel_narrowed(large, 0, first, count),
                      keel_narrowed(small, 0, first, count), grouped, first > 0);
    }
    if (of_weights)
        keel_gpu_copy(gpu, stored, &weight);
}
