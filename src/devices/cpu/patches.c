/* Direct convolution: matrix products over patches.
 *
 * A patch is what one position of the small image sees of the large one. Only a block of patches
 * exists at a time, in a thread's own cache. With P the patches, S the small image and W the
 * weights: a convolution is S = P W, its transpose adds P = S W' into the large image, and the
 * weights' gradient is S' P.
 *
 * A block is part of one image, or if images are small a stack of whole ones. Where the
 * processor multiplies pairs of bf16, a pair of channels is gathered as one word, which the product
 * reads as it is. */
#include "devices/cpu/convolution.h"
#include "devices/cpu/gemm.h"

#include <string.h>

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

typedef struct convolution_job {
    const keel_cpu *cpu;
    const keel_kernels *kernels;
    keel_kernel kernel;
    const keel_view *large, *small, *weight;
    char *turned; /* the weight as [outputs, depth], in the order of a patch */
    const char *bias;
    keel_dtype dtype, precision, gathered; /* the last is that of the patches */
    keel_patches patches;
    int64_t bytes, images, groups, depth, outputs; /* the last two within a group */
    int64_t positions;                             /* of one small image */
    int64_t stack, stacks;                         /* images that go together */
    int64_t block, blocks;                         /* of a stack's positions */
    int64_t patch_stride; /* in elements, where `patches` has it in words */
    int64_t slices;       /* of the blocks, each with its own sum of weights */
    int64_t bands;        /* for threads beyond those: of the outputs, or the transpose's rows */
    keel_gemm gemm;
    char *shared;         /* the packed weights, or the slices' sums */
    int64_t shared_bytes; /* for a group or a slice */
    char *scratch;
    int64_t image_bytes, patch_bytes, sums_bytes, scratch_bytes; /* for each thread */
} convolution_job;

typedef struct worker {
    const convolution_job *job;
    char *image_stage, *patches, *sums, *scratch;
    int64_t image;        /* the first of the current stack; or -1 */
    char *pixels;         /* of that stack, in the patches' dtype */
    keel_range positions; /* of the current block */
    keel_range rows;      /* of the large image, that it may touch */
} worker;

static int64_t image_values(const convolution_job *job) {
    return keel_shape_count(&job->large->shape) / job->images;
}

static char *large_at(const convolution_job *job, int64_t image) {
    return keel_cpu_address(job->large) +
           image * image_values(job) * keel_element_bytes(job->large->dtype);
}

static char *small_at(const worker *self, int64_t group) {
    const convolution_job *job = self->job;
    return keel_cpu_address(job->small) +
           ((self->image * job->positions + self->positions.begin) * job->groups + group) *
               job->outputs * keel_element_bytes(job->small->dtype);
}

static worker worker_for(const convolution_job *job, int thread) {
    worker self = {job, job->scratch + thread * job->scratch_bytes, .image = -1,
                   .rows = job->patches.rows};
    self.patches = self.image_stage + job->image_bytes;
    self.sums = self.patches + job->patch_bytes;
    self.scratch = self.sums + job->sums_bytes;
    return self;
}

static int64_t stack_size(const convolution_job *job, int64_t first) {
    return keel_smaller(job->stack, job->images - first);
}

static char *pixels_of(const worker *self, int64_t image) {
    const convolution_job *job = self->job;
    if (job->large->dtype == job->gathered)
        return large_at(job, image);
    if (job->kernel != KEEL_KERNEL_CONVOLVE_TRANSPOSED)
        keel_cpu_convert(job->cpu, self->image_stage, job->gathered, 1, large_at(job, image),
                         job->large->dtype, 1, stack_size(job, image) * image_values(job));
    return self->image_stage;
}

/* Returns the block's count of positions. */
static int64_t go_to_block(worker *self, int64_t block) {
    const convolution_job *job = self->job;
    int64_t image = block / job->blocks * job->stack, first = block % job->blocks * job->block;
    if (image != self->image)
        self->pixels = pixels_of(self, image);
    self->image = image;
    self->positions = (keel_range){
        first, keel_smaller(first + job->block, stack_size(job, image) * job->positions)};
    return self->positions.end - first;
}

static void move_patches(const worker *self, int64_t group, bool scatters) {
    const convolution_job *job = self->job;
    keel_patches patches = job->patches;
    patches.rows = self->rows;
    for (int64_t at = self->positions.begin; at < self->positions.end; at += patches.count) {
        patches.patches =
            self->patches + (at - self->positions.begin) * patches.patch_stride * job->bytes;
        patches.image =
            self->pixels +
            at / job->positions * image_values(job) * keel_element_bytes(job->gathered) +
            group * patches.channels * job->bytes;
        patches.first = at % job->positions;
        patches.count = keel_smaller(self->positions.end - at, job->positions - patches.first);
        job->kernels->move_patches[scatters](&patches);
    }
}

/* The two operands of the product, for a block of that many positions, with no data yet. */
static keel_panel left_panel(const convolution_job *job, int64_t count) {
    int64_t small_stride = job->groups * job->outputs;
    if (job->kernel == KEEL_KERNEL_CONVOLVE)
        return (keel_panel){
            NULL, job->gathered, job->precision, count, job->depth, job->patch_stride, 1};
    if (job->kernel == KEEL_KERNEL_CONVOLVE_TRANSPOSED)
        return (keel_panel){
            NULL, job->small->dtype, job->precision, count, job->outputs, small_stride, 1};
    return (keel_panel){NULL, job->small->dtype, job->precision, job->outputs, count,
                        1,    small_stride};
}

static keel_panel right_panel(const convolution_job *job, int64_t count) {
    if (job->kernel == KEEL_KERNEL_CONVOLVE)
        return (keel_panel){
            NULL, job->weight->dtype, job->precision, job->outputs, job->depth, job->depth, 1};
    if (job->kernel == KEEL_KERNEL_CONVOLVE_TRANSPOSED)
        return (keel_panel){NULL, job->weight->dtype, job->precision, job->depth, job->outputs,
                            1,    job->depth};
    return (keel_panel){NULL, job->gathered,    job->precision, job->patch_stride, count,
                        1,    job->patch_stride};
}

static void pack_part(void *argument, keel_range columns, int thread) {
    const convolution_job *job = argument;
    keel_panel b = right_panel(job, 0);
    for (int64_t group = 0; group < job->groups; group++) {
        b.data = job->turned + group * job->outputs * job->depth * keel_element_bytes(b.dtype);
        keel_gemm_pack(&job->gemm, &b, columns, job->shared + group * job->shared_bytes);
    }
}

static void multiply_by_weights(const worker *self, int64_t group, const char *left,
                                keel_range columns, const keel_gemm_target *target) {
    const convolution_job *job = self->job;
    keel_panel a = left_panel(job, self->positions.end - self->positions.begin),
               b = right_panel(job, 0);
    keel_gemm gemm = job->gemm;
    a.data = left;
    b.data = job->turned;
    gemm.packed = gemm.packed ? job->shared + group * job->shared_bytes : NULL;
    keel_gemm_run(&gemm, &a, &b, (keel_range){0, a.width}, columns, target, self->scratch);
}

/* By doubling what has been written. */
static void spread_bias(const char *bias, char *sums, int64_t row_bytes, int64_t count) {
    if (!bias) {
        memset(sums, 0, (size_t)(count * row_bytes));
        return;
    }
    memcpy(sums, bias, (size_t)row_bytes);
    for (int64_t done = 1; done < count; done *= 2)
        memcpy(sums + done * row_bytes, sums,
               (size_t)(keel_smaller(done, count - done) * row_bytes));
}

static void convolve_part(void *argument, keel_range tasks, int thread) {
    const convolution_job *job = argument;
    worker self = worker_for(job, thread);
    int64_t channels = job->groups * job->outputs;
    for (int64_t task = tasks.begin; task < tasks.end; task++) {
        int64_t count = go_to_block(&self, task / job->bands), bytes = job->bytes;
        keel_range band =
            keel_share(job->outputs, job->gemm.kernels->columns, task % job->bands, job->bands);
        /* A band is a piece of each row, so its sums go by way of the thread's own. */
        char *sums =
            job->small->dtype == job->dtype && job->bands == 1 ? small_at(&self, 0) : self.sums;
        if (job->bias)
            spread_bias(job->bias, sums, channels * bytes, count);
        for (int64_t group = 0; group < job->groups; group++) {
            move_patches(&self, group, false);
            multiply_by_weights(&self, group, self.patches, band,
                                &(keel_gemm_target){sums + group * job->outputs * bytes, channels,
                                                    .accumulates = job->bias != NULL});
        }
        int64_t length = job->bands == 1 ? count * channels : band.end - band.begin;
        for (int64_t at = band.begin; sums == self.sums && at < count * channels;
             at += keel_larger(length, channels))
            keel_cpu_convert(job->cpu,
                             small_at(&self, 0) + at * keel_element_bytes(job->small->dtype),
                             job->small->dtype, 1, sums + at * bytes, job->dtype, 1, length);
    }
}

/* The positions whose patches touch the worker's rows. */
static keel_range positions_over(const worker *self) {
    const convolution_job *job = self->job;
    const keel_window *window = &job->patches.window;
    int64_t top = self->rows.begin + window->padding[0] -
                  (window->kernel[0] - 1) * window->dilation[0],
            width = job->patches.small_width,
            end = keel_divide_up(self->rows.end + window->padding[0], window->stride[0]) * width;
    return job->bands == 1
               ? (keel_range){0, stack_size(job, self->image) * job->positions}
               : (keel_range){keel_divide_up(keel_larger(top, 0), window->stride[0]) * width,
                              keel_smaller(end, job->positions)};
}

/* Patches overlap, so each row of an image belongs to one task. With bands, a stack is one image.
 */
static void transpose_part(void *argument, keel_range tasks, int thread) {
    const convolution_job *job = argument;
    worker self = worker_for(job, thread);
    int64_t channels = job->patches.pixel_stride, line = job->patches.width * channels;
    for (int64_t task = tasks.begin; task < tasks.end; task++) {
        go_to_block(&self, task / job->bands * job->blocks);
        self.rows = keel_share(job->patches.rows.end, 1, task % job->bands, job->bands);
        int64_t first = self.rows.begin * line,
                values = stack_size(job, self.image) * (self.rows.end - self.rows.begin) * line;
        spread_bias(job->bias, self.pixels + first * job->bytes, channels * job->bytes,
                    values / channels);
        keel_range all = positions_over(&self);
        for (int64_t at = all.begin; at < all.end; at += job->block) {
            self.positions = (keel_range){at, keel_smaller(at + job->block, all.end)};
            for (int64_t group = 0; group < job->groups; group++) {
                multiply_by_weights(&self, group, small_at(&self, group),
                                    (keel_range){0, job->depth},
                                    &(keel_gemm_target){self.patches, job->patch_stride});
                move_patches(&self, group, true);
            }
        }
        if (job->large->dtype != job->dtype)
            keel_cpu_convert(
                job->cpu, large_at(job, self.image) + first * keel_element_bytes(job->large->dtype),
                job->large->dtype, 1, self.pixels + first * job->bytes, job->dtype, 1, values);
    }
}

/* The slices follow from the shapes alone, so the order of the sum does too. Threads beyond their
 * number share out the outputs. */
static void weights_part(void *argument, keel_range tasks, int thread) {
    const convolution_job *job = argument;
    worker self = worker_for(job, thread);
    int64_t stride = job->patch_stride, bands = job->bands;
    memset(self.patches, 0, (size_t)job->patch_bytes);
    for (int64_t task = tasks.begin; task < tasks.end; task++) {
        keel_range blocks = keel_share(job->stacks * job->blocks, 1, task / bands, job->slices);
        keel_range rows = keel_share(job->outputs, job->gemm.kernels->rows, task % bands, bands);
        for (int64_t block = blocks.begin; block < blocks.end; block++) {
            int64_t count = go_to_block(&self, block);
            for (int64_t group = 0; group < job->groups; group++) {
                keel_panel a = left_panel(job, count), b = right_panel(job, count);
                a.data = small_at(&self, group);
                b.data = self.patches;
                move_patches(&self, group, false);
                keel_gemm_run(&job->gemm, &a, &b, rows, (keel_range){0, stride},
                              &(keel_gemm_target){job->shared + task / bands * job->shared_bytes +
                                                      group * job->outputs * stride * job->bytes,
                                                  stride, .accumulates = block > blocks.begin},
                              self.scratch);
            }
        }
    }
}

static void turn_part(void *argument, keel_range outputs, int thread) {
    const convolution_job *job = argument;
    bool back = job->kernel == KEEL_KERNEL_CONVOLVE_WEIGHTS;
    keel_turn_filters(job->weight, outputs, back ? job->shared : job->turned,
                      back ? job->patch_stride : job->depth, back);
}

/* The order of the weights' sum follows the blocks, so there they do not depend on the threads. */
static void choose_blocks(convolution_job *job) {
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

static convolution_job describe(const keel_cpu *cpu, const keel_launch *launch) {
    const keel_convolution_settings *settings = &launch->attributes.convolution;
    keel_convolution_operands operands = keel_sort_convolution(launch);
    convolution_job job = {.cpu = cpu,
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
            : keel_round_up(job.stack * image_values(&job) * job.bytes, KEEL_ALIGNMENT);
    job.patch_bytes =
        keel_round_up(job.block * job.patches.patch_stride * job.bytes, KEEL_ALIGNMENT);
    job.sums_bytes = keel_round_up(job.block * small[3] * job.bytes, KEEL_ALIGNMENT);
    return job;
}

static keel_shares share_out(convolution_job *job) {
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

void keel_convolve_patches(keel_cpu *cpu, const keel_launch *launch) {
    convolution_job job = describe(cpu, launch);
    bool for_weights = job.kernel == KEEL_KERNEL_CONVOLVE_WEIGHTS,
         transposed = job.kernel == KEEL_KERNEL_CONVOLVE_TRANSPOSED;
    keel_panel a = left_panel(&job, job.block), b = right_panel(&job, job.block);
    job.gemm = keel_gemm_choose(cpu, &b, false);
    /* Weights that serve a single block are packed as it goes, and so stay in the cache. */
    bool is_single = !transposed && job.groups == 1 && job.stacks * job.blocks == 1;
    job.gemm.packed = for_weights || is_single ? NULL : "";
    job.scratch_bytes = job.image_bytes + job.patch_bytes + job.sums_bytes +
                        keel_gemm_fit(&job.gemm, cpu, &a, a.width, b.width);
    job.shared_bytes = keel_round_up(for_weights ? job.groups * job.outputs * b.width * job.bytes
                                                 : keel_gemm_packed_bytes(&job.gemm, &b),
                                     KEEL_ALIGNMENT);
    keel_shares shares = share_out(&job);
    int64_t outputs = job.groups * job.outputs, weights = outputs * job.depth,
            shared = job.shared_bytes * (for_weights ? job.slices : job.groups),
            own = shares.threads * job.scratch_bytes;
    job.shared = keel_cpu_scratch(cpu, shared + own + (for_weights ? 0 : weights * job.bytes));
    if (!job.shared)
        return;
    job.scratch = job.shared + shared;
    job.turned = job.scratch + own;
    if (!for_weights)
        keel_cpu_run(cpu, 4 * weights, outputs, 1, turn_part, &job);
    if (job.gemm.packed)
        keel_cpu_run(cpu, weights, b.width, job.gemm.kernels->columns, pack_part, &job);
    keel_pool_run(cpu->pool, shares,
                  for_weights  ? weights_part
                  : transposed ? transpose_part
                               : convolve_part,
                  &job);
    if (for_weights) {
        keel_add_slices(cpu, job.dtype, job.shared, job.shared + job.shared_bytes, job.slices - 1,
                        job.shared_bytes / job.bytes);
        keel_cpu_run(cpu, 4 * weights, outputs, 1, turn_part, &job);
    }
}
