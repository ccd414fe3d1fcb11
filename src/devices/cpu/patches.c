/* The driver for direct convolution. */
#include "devices/cpu/patches.h"

#include <string.h>

typedef struct worker {
    const keel_patches_job *job;
    char *image_stage, *patches, *sums, *scratch;
    int64_t image;        /* the first of the current stack; or -1 */
    char *pixels;         /* of that stack, in the patches' dtype */
    int64_t converted;    /* the end of those that are there */
    keel_range positions; /* of the current block */
    keel_range rows;      /* of the large image, that it may touch */
} worker;

static char *large_at(const keel_patches_job *job, int64_t image) {
    return keel_cpu_address(job->large) +
           image * keel_image_values(job) * keel_element_bytes(job->large->dtype);
}

static char *small_at(const worker *self, int64_t group) {
    const keel_patches_job *job = self->job;
    return keel_cpu_address(job->small) +
           ((self->image * job->positions + self->positions.begin) * job->groups + group) *
               job->outputs * keel_element_bytes(job->small->dtype);
}

static worker worker_for(const keel_patches_job *job, int thread) {
    worker self = {job, job->stages + thread % job->stage_count * job->image_bytes,
                   job->scratch + thread * job->scratch_bytes, .image = -1,
                   .rows = job->patches.rows};
    self.sums = self.patches + job->patch_bytes;
    self.scratch = self.sums + job->sums_bytes;
    return self;
}

static int64_t stack_size(const keel_patches_job *job, int64_t first) {
    return keel_smaller(job->stack, job->images - first);
}

/* The values of the stack that the current block may draw on. */
static keel_range reach_of(const worker *self) {
    const keel_patches_job *job = self->job;
    if (job->stack > 1)
        return (keel_range){0, stack_size(job, self->image) * keel_image_values(job)};
    const int64_t *sizes = job->large->shape.sizes;
    const keel_window *window = &job->patches.window;
    int axis = sizes[1] == 1 && job->small->shape.sizes[1] == 1;
    int64_t each = axis == 0 ? job->patches.small_width : 1,
            line = keel_image_values(job) / keel_larger(sizes[1 + axis], 1),
            first = self->positions.begin / each * window->stride[axis] - window->padding[axis],
            last = (self->positions.end - 1) / each * window->stride[axis] - window->padding[axis] +
                   (window->kernel[axis] - 1) * window->dilation[axis];
    return (keel_range){keel_larger(first, 0) * line,
                        keel_smaller(last + 1, sizes[1 + axis]) * line};
}

/* Returns the block's count of positions. A thread takes blocks in order, so it converts only what
 * the last one did not reach. */
static int64_t go_to_block(worker *self, int64_t block) {
    const keel_patches_job *job = self->job;
    int64_t image = block / job->blocks * job->stack, first = block % job->blocks * job->block;
    self->converted = image == self->image && first >= self->positions.begin ? self->converted : 0;
    self->image = image;
    self->positions = (keel_range){
        first, keel_smaller(first + job->block, stack_size(job, image) * job->positions)};
    self->pixels = job->large->dtype == job->gathered ? large_at(job, image) : self->image_stage;
    if (job->large->dtype != job->gathered && job->kernel != KEEL_KERNEL_CONVOLVE_TRANSPOSED) {
        keel_range reach = reach_of(self);
        int64_t from = keel_larger(reach.begin, self->converted);
        if (from < reach.end)
            keel_cpu_convert(job->cpu, self->pixels + from * keel_element_bytes(job->gathered),
                             job->gathered, 1,
                             large_at(job, image) + from * keel_element_bytes(job->large->dtype),
                             job->large->dtype, 1, reach.end - from);
        self->converted = reach.end;
    }
    return self->positions.end - first;
}

static void move_patches(const worker *self, int64_t group, bool scatters) {
    const keel_patches_job *job = self->job;
    keel_patches patches = job->patches;
    patches.rows = self->rows;
    for (int64_t at = self->positions.begin; at < self->positions.end; at += patches.count) {
        patches.patches =
            self->patches + (at - self->positions.begin) * patches.patch_stride * job->bytes;
        patches.image =
            self->pixels +
            at / job->positions * keel_image_values(job) * keel_element_bytes(job->gathered) +
            group * patches.channels * job->bytes;
        patches.first = at % job->positions;
        patches.count = keel_smaller(self->positions.end - at, job->positions - patches.first);
        job->kernels->move_patches[scatters](&patches);
    }
}

/* The two operands of the product, for a block of that many positions, with no data yet. */
static keel_panel left_panel(const keel_patches_job *job, int64_t count) {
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

static keel_panel right_panel(const keel_patches_job *job, int64_t count) {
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
    const keel_patches_job *job = argument;
    keel_panel b = right_panel(job, 0);
    for (int64_t group = 0; group < job->groups; group++) {
        b.data = job->turned + group * job->outputs * job->depth * keel_element_bytes(b.dtype);
        keel_gemm_pack(&job->gemm, &b, columns, job->shared + group * job->shared_bytes);
    }
}

static void multiply_by_weights(const worker *self, int64_t group, const char *left,
                                keel_range columns, const keel_gemm_target *target) {
    const keel_patches_job *job = self->job;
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
    const keel_patches_job *job = argument;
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
    const keel_patches_job *job = self->job;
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
    const keel_patches_job *job = argument;
    worker self = worker_for(job, thread);
    int64_t channels = job->patches.pixel_stride, line = job->patches.width * channels;
    for (int64_t task = tasks.begin; task < tasks.end; task++) {
        if (job->bands > 1)
            self.image_stage = job->stages + task / job->bands * job->image_bytes;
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
    const keel_patches_job *job = argument;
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
    const keel_patches_job *job = argument;
    bool back = job->kernel == KEEL_KERNEL_CONVOLVE_WEIGHTS;
    keel_turn_filters(job->weight, outputs, back ? job->shared : job->turned,
                      back ? job->patch_stride : job->depth, back);
}

void keel_convolve_patches(keel_cpu *cpu, const keel_launch *launch) {
    keel_patches_job job = keel_plan_patches(cpu, launch);
    bool for_weights = job.kernel == KEEL_KERNEL_CONVOLVE_WEIGHTS,
         transposed = job.kernel == KEEL_KERNEL_CONVOLVE_TRANSPOSED;
    keel_panel a = left_panel(&job, job.block), b = right_panel(&job, job.block);
    job.gemm = keel_gemm_choose(cpu, &b, false);
    /* Weights that serve a single block are packed as it goes, and so stay in the cache. */
    bool is_single = !transposed && job.groups == 1 && job.stacks * job.blocks == 1;
    job.gemm.packed = for_weights || is_single ? NULL : "";
    job.scratch_bytes =
        job.patch_bytes + job.sums_bytes + keel_gemm_fit(&job.gemm, cpu, &a, a.width, b.width);
    job.shared_bytes = keel_round_up(for_weights ? job.groups * job.outputs * b.width * job.bytes
                                                 : keel_gemm_packed_bytes(&job.gemm, &b),
                                     KEEL_ALIGNMENT);
    keel_shares shares = keel_share_patches(&job);
    job.stage_count = transposed && job.bands > 1 ? job.stacks : shares.threads;
    int64_t outputs = job.groups * job.outputs, weights = outputs * job.depth,
            shared = job.shared_bytes * (for_weights ? job.slices : job.groups),
            own = shares.threads * job.scratch_bytes + job.stage_count * job.image_bytes;
    job.shared = keel_cpu_scratch(cpu, shared + own + (for_weights ? 0 : weights * job.bytes));
    if (!job.shared)
        return;
    job.scratch = job.shared + shared;
    job.stages = job.scratch + shares.threads * job.scratch_bytes;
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
