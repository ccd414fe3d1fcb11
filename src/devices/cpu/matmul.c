/* The driver for matrix products: the batch, each thread's share, and the program that follows. */
#include "devices/cpu/finish.h"
#include "devices/cpu/gemm.h"

#include <stdatomic.h>

/* Packing one value of an operand costs about as much as this many multiply-adds. */
enum {
    PACKING_COST = 8,
    SLICE_SIDE = 32, /* a slice's own work, over the cost of reading the other operand again */
    SLICE_WORK = 1 << 20
};

typedef struct matmul_job {
    const keel_cpu *cpu;
    const keel_launch *launch;
    keel_gemm gemm;
    keel_panel a, b;
    keel_walk batch;
    int operand_count;
    const keel_view *views[KEEL_MAX_OPERANDS];
    char *bases[KEEL_MAX_OPERANDS];
    int64_t row_parts, column_parts, column_unit;
    int64_t slices; /* of each of those parts, which are the tasks */
    bool slices_rows;
    atomic_bool nonfinite;
    char *scratch;
    int64_t scratch_bytes; /* for each thread */
} matmul_job;

/* The next rows' other operands arrive while the microkernel runs. */
static void finish_and_fetch(void *user, char *sums, int64_t stride, keel_range rows,
                             keel_range columns) {
    const keel_shape *domain = &((const keel_finisher *)user)->launch->domain;
    int64_t end = keel_smaller(2 * rows.end - rows.begin, domain->sizes[domain->rank - 2]);
    keel_finish_sums(user, sums, stride, rows, columns);
    keel_finisher_fetch(user, (keel_range){rows.end, end}, columns);
}

static keel_range sliced(keel_range whole, int64_t unit, keel_range slices, int64_t count) {
    int64_t length = whole.end - whole.begin;
    return (keel_range){whole.begin + keel_share(length, unit, slices.begin, count).begin,
                        whole.begin + keel_share(length, unit, slices.end - 1, count).end};
}

static void run_part(void *argument, keel_range tasks, int thread) {
    matmul_job *job = argument;
    bool nonfinite = false;
    const keel_launch *launch = job->launch;
    keel_finisher own;
    keel_finisher_start(&own, job->cpu, launch, job->gemm.dtype);
    bool is_large = keel_shape_count(&launch->domain) * keel_element_bytes(job->gemm.dtype) >
                    job->cpu->cache_bytes / 2;
    int64_t grid = job->row_parts * job->column_parts;
    for (int64_t task = tasks.begin / job->slices; task * job->slices < tasks.end; task++) {
        keel_walk_seek(&job->batch, task / grid, job->bases, own.corner);
        keel_panel a = job->a, b = job->b;
        a.data = own.corner[0];
        b.data = own.corner[1];
        keel_range rows = keel_share(a.width, job->gemm.kernels->rows,
                                     task % grid / job->column_parts, job->row_parts);
        keel_range columns =
            keel_share(b.width, job->column_unit, task % job->column_parts, job->column_parts);
        keel_range slices = {keel_larger(tasks.begin - task * job->slices, 0),
                             keel_smaller(tasks.end - task * job->slices, job->slices)};
        if (job->slices_rows)
            rows = sliced(rows, job->gemm.kernels->rows, slices, job->slices);
        else
            columns = sliced(columns, job->gemm.kernels->columns, slices, job->slices);
        keel_gemm_target target = {own.corner[launch->input_count],
                                   keel_stride_from_end(launch->outputs, 2),
                                   is_large ? finish_and_fetch : keel_finish_sums, &own,
                                   launch->attributes.matmul.checks ? &nonfinite : NULL};
        keel_gemm_run(&job->gemm, &a, &b, rows, columns, &target,
                      job->scratch + thread * job->scratch_bytes);
    }
    if (nonfinite)
        atomic_store(&job->nonfinite, true);
}

static int64_t largest_share(int64_t total, int64_t unit, int64_t parts) {
    return keel_share(total, unit, 0, parts).end;
}

/* Picks the grid over each matrix that ends soonest, counting what each thread has to pack. */
static void choose_grid(matmul_job *job, int64_t parts) {
    const keel_gemm *gemm = &job->gemm;
    int64_t matrices = keel_walk_count(&job->batch), best = INT64_MAX;
    int64_t each = keel_divide_up(parts, matrices);
    for (int64_t row_parts = 1; row_parts <= each; row_parts++) {
        int64_t column_parts = each / row_parts;
        int64_t rows = largest_share(job->a.width, gemm->kernels->rows, row_parts);
        int64_t columns = keel_round_up(largest_share(job->b.width, job->column_unit, column_parts),
                                        gemm->kernels->lanes);
        int64_t rounds = keel_divide_up(matrices * row_parts * column_parts, parts);
        int64_t cost =
            rounds * (rows * columns +
                      PACKING_COST *
                          (columns + (keel_gemm_reads_directly(gemm, &job->a) ? rows / 4 : rows)));
        if (cost < best) {
            best = cost;
            job->row_parts = row_parts;
            job->column_parts = column_parts;
        }
    }
}

/* Slices let a quicker thread take over the end of a part. A thread takes its own in halving runs,
 * and each run reads the other operand again, so there are only as many as that leaves cheap. */
static void choose_slices(matmul_job *job, int64_t rows, int64_t columns, int64_t work) {
    const keel_gemm *gemm = &job->gemm;
    int64_t by_rows = gemm->packed ? rows / 2 : rows / PACKING_COST,
            by_columns = gemm->direct ? columns / 2 : columns / PACKING_COST;
    job->slices_rows = by_rows > by_columns;
    int64_t units =
        job->slices_rows ? rows / gemm->kernels->rows : columns / gemm->kernels->columns;
    job->slices =
        keel_larger(keel_smaller(keel_smaller(keel_larger(by_rows, by_columns) / SLICE_SIDE, units),
                                 work / SLICE_WORK),
                    1);
}

static keel_panel panel_of(const keel_view *view, keel_dtype precision, int width_back,
                           int depth_back) {
    const int64_t *end = view->shape.sizes + view->shape.rank;
    return (keel_panel){NULL,
                        view->dtype,
                        precision,
                        end[-width_back],
                        end[-depth_back],
                        keel_stride_from_end(view, width_back),
                        keel_stride_from_end(view, depth_back)};
}

void keel_cpu_matmul(keel_cpu *cpu, const keel_launch *launch) {
    matmul_job job;
    job.cpu = cpu;
    job.launch = launch;
    job.operand_count = keel_cpu_list_operands(launch, job.views, job.bases);
    keel_walk_init(&job.batch, &launch->domain, (1u << (launch->domain.rank - 2)) - 1,
                   job.operand_count, job.views);
    keel_dtype precision = launch->attributes.matmul.precision;
    job.a = panel_of(&launch->inputs[0], precision, 2, 1);
    job.b = panel_of(&launch->inputs[1], precision, 1, 2);
    job.gemm = keel_gemm_choose(cpu, &job.b, job.a.width <= KEEL_THIN_ROWS);
    job.gemm.staged = launch->program.length > 0 || launch->outputs->dtype != job.gemm.dtype;
    const keel_storage *packed = launch->attributes.matmul.packed;
    job.gemm.packed = packed ? (const char *)packed->buffer + packed->offset : NULL;
    job.column_unit = packed ? job.gemm.kernels->columns : job.gemm.kernels->lanes;
    atomic_init(&job.nonfinite, false);

    /* A multiply-add in registers is about an eighth of the cheapest pass over memory. */
    int64_t matrices = keel_walk_count(&job.batch), results = keel_shape_count(&launch->domain);
    double work = (double)matrices * (double)(job.a.width + PACKING_COST) *
                  (double)keel_larger(job.b.width, KEEL_MAX_LANES) *
                  (double)(job.a.depth + PACKING_COST) / 8;
    int64_t cost = work < 1e18 ? (int64_t)work : INT64_MAX;
    choose_grid(&job, keel_cpu_threads(cpu, cost, results));
    int64_t rows = largest_share(job.a.width, job.gemm.kernels->rows, job.row_parts),
            columns = largest_share(job.b.width, job.column_unit, job.column_parts),
            parts = matrices * job.row_parts * job.column_parts;
    job.scratch_bytes = keel_gemm_fit(&job.gemm, cpu, &job.a, rows, columns);
    choose_slices(&job, rows, columns, keel_pool_threads(cpu->pool) > 1 ? cost / parts : 0);
    keel_shares shares = keel_cpu_share(cpu, cost, parts * job.slices, 1);
    job.scratch = keel_cpu_scratch(cpu, shares.threads * job.scratch_bytes);
    if (job.scratch)
        keel_pool_run(cpu->pool, shares, run_part, &job);
    if (launch->attributes.matmul.checks)
        *(bool *)keel_cpu_address(&launch->outputs[1]) = atomic_load(&job.nonfinite);
}

size_t keel_cpu_packed_bytes(keel_device *device, const keel_launch *matmul) {
    if (matmul->domain.rank != 2 || matmul->domain.sizes[0] <= KEEL_THIN_ROWS)
        return 0;
    keel_panel b = panel_of(&matmul->inputs[1], matmul->attributes.matmul.precision, 1, 2);
    keel_gemm gemm = keel_gemm_choose((keel_cpu *)device, &b, false);
    return (size_t)keel_gemm_packed_bytes(&gemm, &b);
}

typedef struct pack_job {
    keel_gemm gemm;
    keel_panel b;
    char *packed;
} pack_job;

static void pack_part(void *argument, keel_range columns, int thread) {
    const pack_job *job = argument;
    keel_gemm_pack(&job->gemm, &job->b, columns, job->packed);
}

void keel_cpu_pack(keel_cpu *cpu, const keel_launch *launch) {
    keel_panel b = panel_of(launch->inputs, launch->attributes.matmul.precision, 1, 2);
    b.data = keel_cpu_address(launch->inputs);
    pack_job job = {keel_gemm_choose(cpu, &b, false), b, keel_cpu_address(launch->outputs)};
    keel_cpu_run(cpu, b.width * b.depth, b.width, job.gemm.kernels->columns, pack_part, &job);
}
