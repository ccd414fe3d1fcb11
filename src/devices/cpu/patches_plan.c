/* Cutting a direct convolution into blocks, and those into tasks. */
#include "devices/cpu/patches.h"

enum {
    BLOCK_BYTES = 128 << 10,
    FEWEST_PATCHES = 48,
    MOST_PATCHES = 480,
    LARGE_WEIGHT_BYTES = 512 << 10,
    PATCHES_FOR_LARGE_WEIGHTS =
        192,             /* each block takes a pass over weights that the cache cannot hold */
    SLICE_PATCHES = 512, /* the least that have a sum of weights of their own */
    MOST_PARTIAL_BYTES = 16 << 20
};

/* The order of the weights' sum follows the blocks, so there they do not depend on the threads. */
static void choose_blocks(keel_patches_job *job) {
    bool has_large_weights =
        job->outputs * job->depth * keel_element_bytes(job->precision) > LARGE_WEIGHT_BYTES;
    int64_t most =
        keel_smaller(keel_larger(BLOCK_BYTES / (job->depth * keel_element_bytes(job->gathered)),
                                 has_large_weights ? PATCHES_FOR_LARGE_WEIGHTS : FEWEST_PATCHES),
                     MOST_PATCHES);
    /* There each block reads and writes the whole gradient. */
    most = has_large_weights && job->kernel == KEEL_KERNEL_CONVOLVE_WEIGHTS ? MOST_PATCHES : most;
    int64_t stacks = keel_divide_up(job->images, keel_larger(most / job->positions, 1));
    if (job->kernel != KEEL_KERNEL_CONVOLVE_WEIGHTS)
        stacks = keel_round_up(
            stacks,
            keel_cpu_threads(job->cpu, job->images * job->positions * job->outputs * job->depth,
                             job->images));
    job->stack = keel_divide_up(job->images, stacks);
    job->stacks = keel_divide_up(job->images, job->stack);
    int64_t positions = job->stack * job->positions;
    job->block = keel_round_up(keel_divide_up(positions, keel_divide_up(positions, most)), 6);
    job->blocks = keel_divide_up(positions, job->block);
}

keel_patches_job keel_plan_patches(const keel_cpu *cpu, const keel_launch *launch) {
    const keel_convolution_settings *settings = &launch->attributes.convolution;
    keel_convolution_operands operands = keel_sort_convolution(launch);
    keel_patches_job job = {.cpu = cpu,
                            .kernel = launch->kernel,
                            .large = operands.large,
                            .small = operands.small,
                            .weight = operands.weight,
                            .bias = operands.bias,
                            .dtype = keel_compute_dtype(settings->precision),
                            .precision = settings->precision,
                            .groups = settings->groups};
    const int64_t *large = job.large->shape.sizes, *small = job.small->shape.sizes;
    job.kernels = keel_cpu_kernels(cpu, job.dtype);
    job.bytes = keel_element_bytes(job.dtype);
    job.images = large[0];
    job.outputs = small[3] / job.groups;
    job.depth = settings->window.kernel[0] * settings->window.kernel[1] * large[3] / job.groups;
    job.positions = small[1] * small[2];
    bool is_paired = job.precision == KEEL_BF16 && job.kernels->gemm_bf16 &&
                     large[3] / job.groups % 2 == 0 &&
                     job.kernel != KEEL_KERNEL_CONVOLVE_TRANSPOSED;
    int64_t per_word = is_paired ? 2 : 1;
    job.gathered = is_paired ? KEEL_BF16 : job.dtype;
    job.patch_stride = keel_round_up(job.depth, KEEL_MAX_LANES);
    job.patches = (keel_patches){settings->window,
                                 .rows = {0, large[1]},
                                 .width = large[2],
                                 .small_width = small[2],
                                 .channels = large[3] / job.groups / per_word,
                                 .pixel_stride = large[3] / per_word,
                                 .patch_stride = job.patch_stride / per_word};
    choose_blocks(&job);
    job.image_bytes =
        job.large->dtype == job.gathered
            ? 0
            : keel_round_up(job.stack * keel_image_values(&job) * job.bytes, KEEL_ALIGNMENT);
    job.patch_bytes =
        keel_round_up(job.block * job.patches.patch_stride * job.bytes, KEEL_ALIGNMENT);
    job.sums_bytes = keel_round_up(job.block * small[3] * job.bytes, KEEL_ALIGNMENT);
    return job;
}

keel_shares keel_share_patches(keel_patches_job *job) {
    int64_t blocks = job->stacks * job->blocks, positions = job->images * job->positions,
            work = positions * job->groups * job->depth * (job->outputs / 8 + 1), tasks = blocks,
            bands = job->groups == 1 ? keel_divide_up(job->outputs, job->gemm.kernels->columns) : 1;
    if (job->kernel == KEEL_KERNEL_CONVOLVE_WEIGHTS) {
        tasks = keel_smaller(positions / SLICE_PATCHES, MOST_PARTIAL_BYTES / job->shared_bytes);
        tasks = job->slices = keel_larger(keel_smaller(tasks, blocks), 1);
        bands = keel_divide_up(job->outputs, job->gemm.kernels->rows);
    } else if (job->kernel == KEEL_KERNEL_CONVOLVE_TRANSPOSED) {
        tasks = job->stacks;
        bands = job->stack == 1 ? job->patches.rows.end : 1;
    }
    job->bands = keel_divide_up(keel_cpu_threads(job->cpu, work, tasks * bands), tasks);
    return keel_cpu_share(job->cpu, work, tasks * job->bands, 1);
}
