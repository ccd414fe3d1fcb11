/* The driver for pooling. A task is a band of the rows of one image of the result. */
#include "devices/cpu/cpu.h"

typedef struct pooling_job {
    const keel_cpu *cpu;
    const keel_launch *launch;
    keel_dtype dtype;
    int64_t from_count, to_count; /* of one image */
    int64_t bands;
    char *scratch;
    int64_t scratch_bytes; /* for each thread, or with several bands for each image */
} pooling_job;

static char *element_at(const keel_view *view, int64_t index) {
    return keel_cpu_address(view) + index * keel_element_bytes(view->dtype);
}

/* Some values of the batch, into their stages. */
static void widen(void *argument, keel_range values, int thread) {
    const pooling_job *job = argument;
    const keel_view *from = job->launch->inputs;
    for (int64_t first = values.begin, end; first < values.end; first = end) {
        char *stage =
            job->scratch + (job->bands > 1 ? first / job->from_count : thread) * job->scratch_bytes;
        end = keel_smaller(keel_round_up(first + 1, job->from_count), values.end);
        job->cpu->kernels->widen((float *)stage + first % job->from_count, element_at(from, first),
                                 from->dtype, end - first);
    }
}

static void run_tasks(void *argument, keel_range tasks, int thread) {
    const pooling_job *job = argument;
    const keel_launch *launch = job->launch;
    bool backward = launch->kernel == KEEL_KERNEL_POOL_GRADIENT;
    const keel_view *from = launch->inputs, *to = launch->outputs, *large = backward ? to : from,
                    *small = backward ? from : to;
    int64_t bytes = keel_element_bytes(job->dtype), line = job->to_count / to->shape.sizes[1];
    for (int64_t task = tasks.begin; task < tasks.end; task++) {
        int64_t image = task / job->bands;
        char *from_stage = job->scratch + (job->bands > 1 ? image : thread) * job->scratch_bytes,
             *to_stage = from_stage + job->from_count * bytes,
             *source =
                 from->dtype == job->dtype ? element_at(from, image * job->from_count) : from_stage;
        if (source == from_stage && job->bands == 1)
            widen(argument, (keel_range){image * job->from_count, (image + 1) * job->from_count},
                  thread);
        char *result = to->dtype == job->dtype ? element_at(to, image * job->to_count) : to_stage;
        keel_pooling pooling = {
            .settings = &launch->attributes.pool,
            .large = backward ? result : source,
            .small = backward ? source : result,
            .positions =
                launch->attributes.pool.takes_maximum
                    ? element_at(small + 1, image * (backward ? job->from_count : job->to_count))
                    : NULL,
            .height = large->shape.sizes[1],
            .width = large->shape.sizes[2],
            .small_height = small->shape.sizes[1],
            .small_width = small->shape.sizes[2],
            .channels = large->shape.sizes[3],
            .rows = keel_share(to->shape.sizes[1], 1, task % job->bands, job->bands)};
        keel_cpu_kernels(job->cpu, job->dtype)->pool[backward](&pooling);
        int64_t first = pooling.rows.begin * line;
        if (result == to_stage)
            keel_cpu_convert(job->cpu, element_at(to, image * job->to_count + first), to->dtype, 1,
                             result + first * bytes, job->dtype, 1,
                             pooling.rows.end * line - first);
    }
}

void keel_cpu_pool(keel_cpu *cpu, const keel_launch *launch) {
    const keel_view *from = launch->inputs, *to = launch->outputs;
    int64_t images = from->shape.sizes[0];
    pooling_job job = {cpu, launch, keel_compute_dtype(from->dtype),
                       keel_shape_count(&from->shape) / images,
                       keel_shape_count(&to->shape) / images};
    int64_t values = job.from_count + job.to_count, work = 2 * images * values;
    job.bands = keel_divide_up(keel_cpu_threads(cpu, work, images * to->shape.sizes[1]), images);
    keel_shares shares = keel_cpu_share(cpu, work, images * job.bands, 1);
    bool is_staged = from->dtype != job.dtype || to->dtype != job.dtype;
    job.scratch_bytes =
        keel_round_up(is_staged ? values * keel_element_bytes(job.dtype) : 1, KEEL_ALIGNMENT);
    job.scratch =
        keel_cpu_scratch(cpu, (job.bands > 1 ? images : shares.threads) * job.scratch_bytes);
    if (job.scratch && job.bands > 1 && from->dtype != job.dtype)
        keel_cpu_run(cpu, images * job.from_count, images * job.from_count, KEEL_MAX_LANES, widen,
                     &job);
    if (job.scratch)
        keel_pool_run(cpu->pool, shares, run_tasks, &job);
}
