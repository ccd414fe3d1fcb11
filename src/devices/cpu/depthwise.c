/* The driver for depthwise convolution. A task is a slab of the channels of some images. */
#include "devices/cpu/convolution.h"

#include <string.h>

enum {
    MOST_SLICES = 16,
    ROUNDED_AT_ONCE = 512
};

typedef struct depthwise_job {
    const keel_cpu *cpu;
    keel_kernel kernel;
    keel_convolution_operands operands;
    keel_window window;
    keel_dtype dtype, precision;
    int64_t bytes, images, channels, taps;
    int64_t slices, slabs; /* of the images, each with its own sum of weights; of the channels */
    char *weights;         /* [taps, channels]: as reals, or one sum for each slice */
    char *scratch;
    int64_t large_bytes, scratch_bytes; /* for each thread */
} depthwise_job;

/* Some channels of one image, as reals. */
typedef struct slab {
    const keel_view *view;
    char *stored, *reals;
    int64_t pixels, channels, stride;
} slab;

static void read_rounded(const depthwise_job *job, char *reals, int64_t stride, const char *source,
                         keel_dtype dtype, int64_t count) {
    double rounded[ROUNDED_AT_ONCE];
    if (dtype == job->precision) {
        keel_cpu_convert(job->cpu, reals, job->dtype, stride, source, dtype, 1, count);
        return;
    }
    for (int64_t done = 0; done < count; done += ROUNDED_AT_ONCE) {
        int64_t length = keel_smaller(ROUNDED_AT_ONCE, count - done);
        keel_cpu_convert(job->cpu, rounded, job->precision, 1,
                         source + done * keel_element_bytes(dtype), dtype, 1, length);
        keel_cpu_convert(job->cpu, reals + done * stride * job->bytes, job->dtype, stride, rounded,
                         job->precision, 1, length);
    }
}

static int64_t pixels_of(const keel_view *view) {
    return view->shape.sizes[1] * view->shape.sizes[2];
}

static slab slab_of(const depthwise_job *job, const keel_view *view, int64_t image,
                    keel_range channels, char *stage) {
    slab part = {view,
                 keel_cpu_address(view) +
                     (image * pixels_of(view) * job->channels + channels.begin) *
                         keel_element_bytes(view->dtype),
                 stage,
                 pixels_of(view),
                 channels.end - channels.begin,
                 channels.end - channels.begin};
    if (view->dtype == job->dtype && job->precision == job->dtype) {
        part.reals = part.stored;
        part.stride = job->channels;
    }
    return part;
}

static void move_slab(const depthwise_job *job, const slab *part, bool stores) {
    keel_dtype dtype = part->view->dtype;
    int64_t runs = part->channels == job->channels ? 1 : part->pixels,
            length = part->pixels * part->channels / runs;
    for (int64_t run = 0; run < runs && part->reals != part->stored; run++) {
        char *reals = part->reals + run * length * job->bytes,
             *stored = part->stored + run * job->channels * keel_element_bytes(dtype);
        if (stores)
            keel_cpu_convert(job->cpu, stored, dtype, 1, reals, job->dtype, 1, length);
        else
            read_rounded(job, reals, 1, stored, dtype, length);
    }
}

static void start_sums(const depthwise_job *job, const slab *part, keel_range channels) {
    const char *bias = job->operands.bias ? job->operands.bias + channels.begin * job->bytes : NULL;
    int64_t runs = part->stride == part->channels ? 1 : part->pixels;
    for (int64_t run = 0; run < runs; run++)
        keel_spread_bias(bias, part->reals + run * part->stride * job->bytes,
                         part->channels * job->bytes, part->pixels / runs);
}

static void run_image(const depthwise_job *job, int64_t image, keel_range channels, char *weights,
                      char *stage) {
    slab large = slab_of(job, job->operands.large, image, channels, stage),
         small = slab_of(job, job->operands.small, image, channels, stage + job->large_bytes);
    const slab *result = job->kernel == KEEL_KERNEL_CONVOLVE              ? &small
                         : job->kernel == KEEL_KERNEL_CONVOLVE_TRANSPOSED ? &large
                                                                          : NULL;
    if (result != &large)
        move_slab(job, &large, false);
    if (result != &small)
        move_slab(job, &small, false);
    if (result)
        start_sums(job, result, channels);
    const int64_t *sizes = large.view->shape.sizes, *small_sizes = small.view->shape.sizes;
    keel_cpu_kernels(job->cpu, job->dtype)
        ->depthwise(job->kernel,
                    &(keel_depthwise){job->window, large.reals, small.reals,
                                      weights + channels.begin * job->bytes, sizes[1], sizes[2],
                                      small_sizes[1], small_sizes[2], large.channels, large.stride,
                                      small.stride, job->channels});
    if (result)
        move_slab(job, result, true);
}

static void run_part(void *argument, keel_range tasks, int thread) {
    const depthwise_job *job = argument;
    for (int64_t task = tasks.begin; task < tasks.end; task++) {
        int64_t slice = task / job->slabs;
        keel_range images = keel_share(job->images, 1, slice, job->slices),
                   channels =
                       keel_share(job->channels, KEEL_MAX_LANES, task % job->slabs, job->slabs);
        char *weights = job->weights + (job->kernel == KEEL_KERNEL_CONVOLVE_WEIGHTS
                                            ? slice * job->taps * job->channels * job->bytes
                                            : 0);
        for (int64_t image = images.begin; image < images.end; image++)
            run_image(job, image, channels, weights, job->scratch + thread * job->scratch_bytes);
    }
}

static char *weights_of_channel(const depthwise_job *job, int64_t channel) {
    return keel_cpu_address(job->operands.weight) +
           channel * job->taps * keel_element_bytes(job->operands.weight->dtype);
}

static void write_weights(const depthwise_job *job) {
    int64_t count = job->taps * job->channels;
    for (int64_t slice = 1; slice < job->slices; slice++)
        keel_cpu_kernels(job->cpu, job->dtype)
            ->arithmetic[KEEL_CODE_ADD](
                job->weights,
                (keel_stream[]){{job->weights, 1}, {job->weights + slice * count * job->bytes, 1}},
                count);
    for (int64_t channel = 0; channel < job->channels; channel++)
        keel_convert(weights_of_channel(job, channel), job->operands.weight->dtype, 1,
                     job->weights + channel * job->bytes, job->dtype, job->channels, job->taps);
}

void keel_cpu_convolve_depthwise(keel_cpu *cpu, const keel_launch *launch) {
    const keel_convolution_settings *settings = &launch->attributes.convolution;
    bool for_weights = launch->kernel == KEEL_KERNEL_CONVOLVE_WEIGHTS;
    depthwise_job job = {cpu,
                         launch->kernel,
                         keel_sort_convolution(launch),
                         settings->window,
                         keel_compute_dtype(settings->precision),
                         settings->precision};
    job.bytes = keel_element_bytes(job.dtype);
    job.images = job.operands.large->shape.sizes[0];
    job.channels = settings->groups;
    job.taps = settings->window.kernel[0] * settings->window.kernel[1];
    job.slices = for_weights ? keel_smaller(job.images, MOST_SLICES) : job.images;
    int64_t vectors = keel_divide_up(job.channels, KEEL_MAX_LANES);
    int parts = keel_cpu_threads(cpu, keel_shape_count(&job.operands.small->shape) * job.taps,
                                 job.slices * vectors);
    job.slabs = keel_smaller(keel_divide_up(parts, job.slices), vectors);
    int64_t pixel_bytes = keel_divide_up(vectors, job.slabs) * KEEL_MAX_LANES * job.bytes;
    int64_t weight_bytes = keel_round_up(
        (for_weights ? job.slices : 1) * job.taps * job.channels * job.bytes, KEEL_ALIGNMENT);
    job.large_bytes = pixels_of(job.operands.large) * pixel_bytes;
    job.scratch_bytes = job.large_bytes + pixels_of(job.operands.small) * pixel_bytes;
    job.weights = keel_cpu_scratch(cpu, weight_bytes + parts * job.scratch_bytes);
    if (!job.weights)
        return;
    job.scratch = job.weights + weight_bytes;
    if (for_weights)
        memset(job.weights, 0, (size_t)weight_bytes);
    for (int64_t channel = 0; channel < job.channels && !for_weights; channel++)
        read_rounded(&job, job.weights + channel * job.bytes, job.channels,
                     weights_of_channel(&job, channel), job.operands.weight->dtype, job.taps);
    keel_pool_run(cpu->pool, (keel_shares){job.slices * job.slabs, 1, parts, parts}, run_part,
                  &job);
    if (for_weights)
        write_weights(&job);
}
