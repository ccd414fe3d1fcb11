/* The drivers for the sums over each channel that batch norm needs. A task is a band of the
 * channels in a slice of the rows. It adds some rows at a time in reals, and those sums in f64. */
#include "devices/cpu/cpu.h"

#include <string.h>

enum {
    BAND = 512,
    ROWS_IN_REALS = 128,
    STAGED_VALUES = 4 * BAND,
    SLICE_VALUES = 65536,
    ROWS_AT_ONCE = 256
};

typedef struct sums_job {
    const keel_cpu *cpu;
    const keel_view *inputs;
    keel_dtype dtype;
    int64_t rows, channels, slices, bands;
    double *totals; /* for each slice */
} sums_job;

static char *element_at(const keel_view *view, int64_t index) {
    return view->storage ? keel_cpu_address(view) + index * keel_element_bytes(view->dtype) : NULL;
}

static keel_rows as_reals(const sums_job *job, const keel_view *view, keel_range rows,
                          keel_range band, float *stage) {
    char *first = element_at(view, rows.begin * job->channels + band.begin);
    if (view->dtype == job->dtype)
        return (keel_rows){first, job->channels};
    int64_t width = band.end - band.begin,
            runs = width == job->channels ? 1 : rows.end - rows.begin;
    for (int64_t run = 0; run < runs; run++)
        job->cpu->kernels->widen(stage + run * width,
                                 first + run * job->channels * keel_element_bytes(view->dtype),
                                 view->dtype, (rows.end - rows.begin) * width / runs);
    return (keel_rows){stage, width};
}

static void add_rows(const sums_job *job, keel_range rows, keel_range band, double *totals) {
    const keel_kernels *kernels = keel_cpu_kernels(job->cpu, job->dtype);
    const keel_view *inputs = job->inputs;
    _Alignas(KEEL_ALIGNMENT) char sums[2][BAND * sizeof(double)];
    _Alignas(KEEL_ALIGNMENT) float stages[2][STAGED_VALUES];
    keel_channel_rows part = {.sums = sums[0],
                              .products = sums[1],
                              .a_centre = element_at(&inputs[2], band.begin),
                              .b_centre = element_at(&inputs[3], band.begin),
                              .channels = band.end - band.begin};
    int64_t at_once = inputs[0].dtype == job->dtype && inputs[1].dtype == job->dtype
                          ? ROWS_IN_REALS
                          : STAGED_VALUES / part.channels / 4 * 4;
    for (int i = 0; i < 2; i++)
        memset(sums[i], 0,
               (size_t)(keel_round_up(part.channels, KEEL_MAX_LANES) *
                        keel_element_bytes(job->dtype)));
    for (int64_t first = rows.begin; first < rows.end; first += part.rows) {
        part.rows = keel_smaller(at_once, rows.end - first);
        keel_range some = {first, first + part.rows};
        part.a = as_reals(job, &inputs[0], some, band, stages[0]);
        part.b = keel_view_equal(inputs, inputs + 1)
                     ? part.a
                     : as_reals(job, &inputs[1], some, band, stages[1]);
        kernels->channel_sums(&part);
    }
    for (int i = 0; i < 2; i++)
        kernels->fold_each(KEEL_FOLD_SUM, totals + i * job->channels, sums[i], part.channels);
}

static void run_tasks(void *argument, keel_range tasks, int thread) {
    const sums_job *job = argument;
    for (int64_t task = tasks.begin; task < tasks.end; task++) {
        keel_range rows = keel_share(job->rows, ROWS_IN_REALS, task / job->bands, job->slices),
                   band = keel_share(job->channels, KEEL_MAX_LANES, task % job->bands, job->bands);
        double *totals = job->totals + task / job->bands * 2 * job->channels + band.begin;
        for (int i = 0; i < 2; i++)
            memset(totals + i * job->channels, 0, (size_t)(band.end - band.begin) * sizeof *totals);
        for (int64_t row = rows.begin; row < rows.end; row += ROWS_IN_REALS)
            add_rows(job, (keel_range){row, keel_smaller(row + ROWS_IN_REALS, rows.end)}, band,
                     totals);
    }
}

void keel_cpu_channel_sums(keel_cpu *cpu, const keel_launch *launch) {
    const keel_shape *shape = &launch->inputs->shape;
    sums_job job = {cpu, launch->inputs, launch->outputs->dtype, shape->sizes[0], shape->sizes[1]};
    job.bands = keel_divide_up(job.channels, BAND);
    job.slices = keel_divide_up(
        job.rows, keel_round_up(SLICE_VALUES / keel_smaller(job.channels, BAND), ROWS_IN_REALS));
    int64_t length = 2 * job.channels;
    job.totals = (double *)keel_cpu_scratch(cpu, job.slices * length * (int64_t)sizeof(double));
    if (!job.totals)
        return;
    keel_cpu_run(cpu, job.rows * job.channels, job.slices * job.bands, 1, run_tasks, &job);
    keel_add_slices(cpu, KEEL_F64, (char *)job.totals, (char *)(job.totals + length),
                    job.slices - 1, length);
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
