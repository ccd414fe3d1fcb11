/* The drivers for pooling, and for the sums over each channel that batch norm needs. */
#include "devices/cpu/cpu.h"

#include <string.h>

enum {
    VALUES_PER_BLOCK = 4096, /* of the sums: both operands stay in the first cache */
    MOST_SLICES = 64,
    ROWS_AT_ONCE = 256
};

typedef struct channels_job {
    const keel_cpu *cpu;
    const keel_launch *launch;
    keel_dtype dtype;
    int64_t rows, channels, block_rows, slices;
    char *scratch;
    int64_t scratch_bytes; /* for each thread */
    double *totals;        /* for each slice */
} channels_job;

static char *element_at(const keel_view *view, int64_t index) {
    return view->storage ? keel_cpu_address(view) + index * keel_element_bytes(view->dtype) : NULL;
}

static void pool_part(void *argument, keel_range images, int thread) {
    const channels_job *job = argument;
    const keel_launch *launch = job->launch;
    bool backward = launch->kernel == KEEL_KERNEL_POOL_GRADIENT;
    const keel_view *from = launch->inputs, *to = launch->outputs, *large = backward ? to : from,
                    *small = backward ? from : to;
    int64_t from_count = keel_shape_count(&from->shape) / job->rows,
            to_count = keel_shape_count(&to->shape) / job->rows;
    char *from_stage = job->scratch + thread * job->scratch_bytes,
         *to_stage = from_stage + from_count * keel_element_bytes(job->dtype);
    for (int64_t image = images.begin; image < images.end; image++) {
        char *source = keel_cpu_as_reals(job->cpu, element_at(from, image * from_count),
                                         from->dtype, from_count, from_stage);
        char *result = to->dtype == job->dtype ? element_at(to, image * to_count) : to_stage;
        keel_pooling pooling = {
            &launch->attributes.pool,
            backward ? result : source,
            backward ? source : result,
            launch->attributes.pool.takes_maximum
                ? element_at(small + 1, image * (backward ? from_count : to_count))
                : NULL,
            large->shape.sizes[1],
            large->shape.sizes[2],
            small->shape.sizes[1],
            small->shape.sizes[2],
            job->channels};
        keel_cpu_kernels(job->cpu, job->dtype)->pool[backward](&pooling);
        if (result == to_stage)
            keel_cpu_convert(job->cpu, element_at(to, image * to_count), to->dtype, 1, result,
                             job->dtype, 1, to_count);
    }
}

void keel_cpu_pool(keel_cpu *cpu, const keel_launch *launch) {
    const keel_view *from = launch->inputs, *to = launch->outputs;
    channels_job job = {cpu, launch, keel_compute_dtype(from->dtype), from->shape.sizes[0],
                        from->shape.sizes[3]};
    int64_t values = keel_shape_count(&from->shape) + keel_shape_count(&to->shape);
    keel_shares shares = keel_cpu_share(cpu, 2 * values, job.rows, 1);
    job.scratch_bytes = keel_round_up(from->dtype == job.dtype && to->dtype == job.dtype
                                          ? 1
                                          : values / job.rows * keel_element_bytes(job.dtype),
                                      KEEL_ALIGNMENT);
    job.scratch = keel_cpu_scratch(cpu, shares.threads * job.scratch_bytes);
    if (job.scratch)
        keel_pool_run(cpu->pool, shares, pool_part, &job);
}

static void sum_part(void *argument, keel_range slices, int thread) {
    const channels_job *job = argument;
    const keel_view *inputs = job->launch->inputs;
    char *stage = job->scratch + thread * job->scratch_bytes;
    for (int64_t slice = slices.begin; slice < slices.end; slice++) {
        keel_range rows = keel_share(job->rows, job->block_rows, slice, job->slices);
        double *totals = memset(job->totals + slice * 2 * job->channels, 0,
                                (size_t)job->channels * 2 * sizeof *totals);
        for (int64_t row = rows.begin; row < rows.end; row += job->block_rows) {
            int64_t count = keel_smaller(job->block_rows, rows.end - row);
            const void *operands[] = {NULL, NULL, keel_cpu_address(&inputs[2]),
                                      keel_cpu_address(&inputs[3])};
            for (int i = 0; i < 2; i++)
                operands[i] =
                    i == 1 && keel_view_equal(inputs, inputs + 1)
                        ? operands[0]
                        : keel_cpu_as_reals(job->cpu, element_at(&inputs[i], row * job->channels),
                                            inputs[i].dtype, count * job->channels,
                                            stage + i * job->scratch_bytes / 2);
            keel_cpu_kernels(job->cpu, job->dtype)
                ->channel_sums(totals, operands, count, job->channels);
        }
    }
}

void keel_cpu_channel_sums(keel_cpu *cpu, const keel_launch *launch) {
    const keel_shape *shape = &launch->inputs->shape;
    channels_job job = {cpu, launch, launch->outputs->dtype, shape->sizes[0], shape->sizes[1]};
    job.block_rows = keel_larger(VALUES_PER_BLOCK / job.channels, KEEL_MAX_LANES);
    job.slices = keel_smaller(keel_divide_up(job.rows, job.block_rows), MOST_SLICES);
    job.scratch_bytes =
        2 * keel_round_up(job.block_rows * job.channels * keel_element_bytes(job.dtype),
                          KEEL_ALIGNMENT);
    keel_shares shares = keel_cpu_share(cpu, job.rows * job.channels, job.slices, 1);
    job.scratch =
        keel_cpu_scratch(cpu, shares.threads * job.scratch_bytes +
                                  job.slices * 2 * job.channels * (int64_t)sizeof(double));
    if (!job.scratch)
        return;
    job.totals = (double *)(job.scratch + shares.threads * job.scratch_bytes);
    keel_pool_run(cpu->pool, shares, sum_part, &job);
    for (int64_t slice = 1; slice < job.slices; slice++)
        for (int64_t i = 0; i < 2 * job.channels; i++)
            job.totals[i] += job.totals[slice * 2 * job.channels + i];
    for (int i = 0; i < 2; i++)
        keel_convert(keel_cpu_address(&launch->outputs[i]), job.dtype, 1,
                     job.totals + i * job.channels, KEEL_F64, 1, job.channels);
}

static void sum_in_unit(const keel_launch *launch, int64_t channel, double unit) {
    const keel_view *inputs = launch->inputs;
    int64_t rows = inputs->shape.sizes[0], channels = inputs->shape.sizes[1];
    double a_unit = inputs[2].storage ? unit : 1, totals[2] = {0};
    double a_centre = keel_cpu_number(&inputs[2], channel, 0) * unit,
           b_centre = keel_cpu_number(&inputs[3], channel, 0) * unit;
    for (int64_t first = 0; first < rows; first += ROWS_AT_ONCE) {
        int64_t count = keel_smaller(ROWS_AT_ONCE, rows - first);
        double values[2][ROWS_AT_ONCE];
        for (int i = 0; i < 2; i++)
            keel_convert(values[i], KEEL_F64, 1, element_at(&inputs[i], first * channels + channel),
                         inputs[i].dtype, channels, count);
        for (int64_t row = 0; row < count; row++) {
            double offset = values[0][row] * a_unit - a_centre;
            totals[0] += offset;
            totals[1] += offset * (values[1][row] * unit - b_centre);
        }
    }
    for (int i = 0; i < 2; i++)
        keel_convert(element_at(&launch->outputs[i], channel), launch->outputs->dtype, 1,
                     &totals[i], KEEL_F64, 1, 1);
}

/* Few launches have any work, so one thread does it, in f64. */
void keel_cpu_rescaled_sums(keel_cpu *cpu, const keel_launch *launch) {
    const keel_view *inputs = launch->inputs;
    int64_t channels = inputs->shape.sizes[1];
    for (int i = 0; i < 2; i++)
        memset(keel_cpu_address(&launch->outputs[i]), 0,
               (size_t)(channels * keel_element_bytes(launch->outputs->dtype)));
    for (int64_t channel = 0; channel < channels; channel++) {
        double unit = launch->outputs->dtype == KEEL_F32
                          ? ((const float *)keel_cpu_address(&inputs[4]))[channel]
                          : ((const double *)keel_cpu_address(&inputs[4]))[channel];
        if (unit != 1)
            sum_in_unit(launch, channel, unit);
    }
}
