/* Depthwise convolution: each channel has a kernel of its own, so a vector runs along the channels.
 */
#ifndef KEEL_DEVICES_CPU_KERNELS_DEPTHWISE_H
#define KEEL_DEVICES_CPU_KERNELS_DEPTHWISE_H

#include "devices/cpu/kernels/lanes.h"

/* One tap, over `count` positions of one row of the small image. */
typedef struct tap_run {
    real *large, *small, *weight;
    int64_t large_step, small_step, count;
} tap_run;

INLINE void run_tap(keel_kernel kernel, tap_run run, int64_t channel, int64_t lanes) {
    real *large = run.large + channel, *small = run.small + channel;
    vec weight = load(run.weight + channel, lanes), other = vec_splat(0);
#pragma GCC unroll 2
    for (int64_t x = 0; x < run.count; x++, large += run.large_step, small += run.small_step) {
        vec wide = load(large, lanes), narrow = load(small, lanes);
        if (kernel == KEEL_KERNEL_CONVOLVE) {
            store(small, vec_fma(wide, weight, narrow), lanes);
        } else if (kernel == KEEL_KERNEL_CONVOLVE_TRANSPOSED) {
            store(large, vec_fma(narrow, weight, wide), lanes);
        } else {
            /* Two sums take turns, so that their additions overlap. */
            vec sum = vec_fma(wide, narrow, other);
            other = weight;
            weight = sum;
        }
    }
    if (kernel == KEEL_KERNEL_CONVOLVE_WEIGHTS)
        store(run.weight + channel, weight + other, lanes);
}

/* The positions of the small image at which a tap that starts at `lead` lies inside the large. */
INLINE keel_range inside(int64_t lead, int64_t stride, int64_t large, int64_t small) {
    return (keel_range){lead < 0 ? keel_divide_up(-lead, stride) : 0,
                        lead < large ? keel_smaller(keel_divide_up(large - lead, stride), small)
                                     : 0};
}

INLINE void run_taps(keel_kernel kernel, const keel_depthwise *given) {
    const keel_depthwise job = *given;
    const keel_window *window = &job.window;
    for (int64_t row = 0; row < job.small_height; row++) {
        for (int64_t tap = 0; tap < window->kernel[0] * window->kernel[1]; tap++) {
            int64_t y = row * window->stride[0] - window->padding[0] +
                        tap / window->kernel[1] * window->dilation[0];
            int64_t lead = tap % window->kernel[1] * window->dilation[1] - window->padding[1];
            keel_range columns = inside(lead, window->stride[1], job.width, job.small_width);
            if (y < 0 || y >= job.height || columns.begin >= columns.end)
                continue;
            tap_run run = {
                (real *)job.large +
                    (y * job.width + lead + columns.begin * window->stride[1]) * job.large_stride,
                (real *)job.small + (row * job.small_width + columns.begin) * job.small_stride,
                (real *)job.weights + tap * job.weight_stride,
                window->stride[1] * job.large_stride,
                job.small_stride,
                columns.end - columns.begin};
            EACH_VECTOR(job.channels, run_tap(kernel, run, i, lanes));
        }
    }
}

static void depthwise(keel_kernel kernel, const keel_depthwise *job) {
    if (kernel == KEEL_KERNEL_CONVOLVE)
        run_taps(KEEL_KERNEL_CONVOLVE, job);
    else if (kernel == KEEL_KERNEL_CONVOLVE_TRANSPOSED)
        run_taps(KEEL_KERNEL_CONVOLVE_TRANSPOSED, job);
    else
        run_taps(KEEL_KERNEL_CONVOLVE_WEIGHTS, job);
}

#endif
