/* The drivers for running sums and arithmetic sequences. */
#include "devices/cpu/walk.h"

/* Neighbouring lines are summed side by side, so that a scan down the columns reads whole lines of
 * the cache. */
enum {
    LINES_AT_ONCE = 16
};

typedef struct scan_job {
    const keel_launch *launch;
    keel_walk outer;
    keel_axis along, beside;
    char *bases[2];
} scan_job;

#define SCAN(type, total_type)                                                                     \
    do {                                                                                           \
        total_type totals[LINES_AT_ONCE] = {0};                                                    \
        for (int64_t step = 0; step < job->along.size; step++) {                                   \
            int64_t position = reverse ? job->along.size - 1 - step : step;                        \
            const char *source = corner[0] + position * job->along.strides[0];                     \
            char *destination = corner[1] + position * job->along.strides[1];                      \
            for (int64_t line = 0; line < lines; line++) {                                         \
                totals[line] += *(const type *)(source + line * job->beside.strides[0]);           \
                *(type *)(destination + line * job->beside.strides[1]) = (type)totals[line];       \
            }                                                                                      \
        }                                                                                          \
    } while (0)

static void scan_lines(const scan_job *job, char *const *corner, int64_t lines) {
    bool reverse = job->launch->attributes.cumsum.reverse;
    keel_dtype dtype = job->launch->outputs[0].dtype;
    if (dtype == KEEL_F32)
        SCAN(float, double);
    else if (dtype == KEEL_F64)
        SCAN(double, double);
    else
        SCAN(uint64_t, uint64_t);
}

static void run_part(void *argument, keel_range tasks, int thread) {
    const scan_job *job = argument;
    int64_t groups = keel_divide_up(job->beside.size, LINES_AT_ONCE);
    for (int64_t task = tasks.begin; task < tasks.end; task++) {
        int64_t first = task % groups * LINES_AT_ONCE;
        char *corner[2];
        keel_walk_seek(&job->outer, task / groups, job->bases, corner);
        keel_axis_seek(&job->beside, 2, first, corner);
        scan_lines(job, corner, keel_smaller(LINES_AT_ONCE, job->beside.size - first));
    }
}

void keel_cpu_cumsum(keel_cpu *cpu, const keel_launch *launch) {
    const keel_view *views[2] = {launch->inputs, launch->outputs};
    const keel_shape *shape = &launch->outputs->shape;
    unsigned axis = 1u << launch->attributes.cumsum.axis;
    scan_job job = {.launch = launch,
                    .bases = {keel_cpu_address(views[0]), keel_cpu_address(views[1])}};
    keel_walk_init(&job.outer, shape, axis, 2, views);
    keel_walk_pop(&job.outer, &job.along);
    keel_walk_init(&job.outer, shape, ~axis, 2, views);
    keel_walk_pop(&job.outer, &job.beside);
    int64_t tasks = keel_walk_count(&job.outer) * keel_divide_up(job.beside.size, LINES_AT_ONCE);
    keel_cpu_run(cpu, 4 * keel_shape_count(shape), tasks, 1, run_part, &job);
}

void keel_cpu_sequence(keel_cpu *cpu, const keel_launch *launch) {
    uint64_t *values = (uint64_t *)keel_cpu_address(launch->outputs);
    uint64_t first = (uint64_t)launch->attributes.sequence.first,
             step = (uint64_t)launch->attributes.sequence.step;
    int64_t count = keel_shape_count(&launch->outputs->shape);
    for (int64_t i = 0; i < count; i++)
        values[i] = first + (uint64_t)i * step;
}
