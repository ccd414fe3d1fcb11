/* The driver for kernels that work on one row at a time. */
#include "devices/cpu/cpu.h"
#include "tensor/operands.h"

enum {
    MAX_ROW_OPERANDS = 6,
    COST_PER_VALUE = 8,
    COST_PER_ROW = 512
};

typedef struct row_operand {
    char *data;
    keel_dtype dtype;
    int64_t width, step; /* elements in a row, and bytes to the next */
    int64_t period;      /* after so many rows they start again; or 0 */
    int64_t staging;     /* where in a thread's scratch its row is converted; -1 if it is not */
} row_operand;

typedef struct rows_job {
    const keel_cpu *cpu;
    const keel_launch *launch;
    keel_dtype dtype;
    int64_t rows, length;
    row_operand operands[MAX_ROW_OPERANDS];
    char *scratch;
    int64_t scratch_bytes; /* for each thread */
} rows_job;

static void run_row(const rows_job *job, char *scratch, int64_t row) {
    int inputs = job->launch->input_count, count = inputs + job->launch->output_count;
    void *pointers[MAX_ROW_OPERANDS];
    for (int i = 0; i < count; i++) {
        const row_operand *operand = &job->operands[i];
        int64_t own = operand->period > 0 ? row % operand->period : row;
        char *memory = operand->data ? operand->data + own * operand->step : NULL;
        pointers[i] = operand->staging < 0 ? memory : scratch + operand->staging;
        if (operand->staging >= 0 && i < inputs)
            keel_cpu_convert(job->cpu, pointers[i], job->dtype, 1, memory, operand->dtype, 1,
                             operand->width);
    }
    keel_cpu_kernels(job->cpu, job->dtype)
        ->rows[job->launch->kernel](pointers + inputs, (const void *const *)pointers, job->length,
                                    &job->launch->attributes);
    for (int i = inputs; i < count; i++) {
        const row_operand *operand = &job->operands[i];
        if (operand->staging >= 0)
            keel_cpu_convert(job->cpu, operand->data + row * operand->step, operand->dtype, 1,
                             pointers[i], job->dtype, 1, operand->width);
    }
}

static void run_part(void *argument, keel_range rows, int thread) {
    const rows_job *job = argument;
    for (int64_t row = rows.begin; row < rows.end; row++)
        run_row(job, job->scratch + thread * job->scratch_bytes, row);
}

/* `repeated` has a bit for each input that may have fewer rows than the first. */
static void run_rows(keel_cpu *cpu, const keel_launch *launch, unsigned repeated) {
    keel_shape leading = launch->inputs[0].shape;
    rows_job job = {.cpu = cpu,
                    .launch = launch,
                    .dtype = keel_compute_dtype(launch->inputs[0].dtype),
                    .length = leading.sizes[--leading.rank]};
    job.rows = keel_shape_count(&leading);
    const keel_view *views[MAX_ROW_OPERANDS];
    char *addresses[MAX_ROW_OPERANDS];
    for (int i = 0, count = keel_cpu_list_operands(launch, views, addresses); i < count; i++) {
        const keel_view *view = views[i];
        row_operand *operand = &job.operands[i];
        int64_t values = keel_shape_count(&view->shape);
        bool repeats = addresses[i] && values > 0 && (repeated >> i & 1);
        *operand = (row_operand){.data = addresses[i],
                                 .dtype = view->dtype,
                                 .width = repeats ? view->shape.sizes[view->shape.rank - 1]
                                                  : values / job.rows,
                                 .staging = -1};
        operand->step = operand->width * keel_element_bytes(view->dtype);
        operand->period = repeats ? values / operand->width : 0;
        if (operand->data && keel_is_float(view->dtype) && view->dtype != job.dtype) {
            operand->staging = job.scratch_bytes;
            job.scratch_bytes +=
                keel_round_up(operand->width * keel_element_bytes(job.dtype), KEEL_ALIGNMENT);
        }
    }
    keel_shares shares =
        keel_cpu_share(cpu, job.rows * (job.length * COST_PER_VALUE + COST_PER_ROW), job.rows, 1);
    job.scratch = keel_cpu_scratch(cpu, shares.threads * job.scratch_bytes);
    if (job.scratch)
        keel_pool_run(cpu->pool, shares, run_part, &job);
}

void keel_cpu_rows(keel_cpu *cpu, const keel_launch *launch) {
    run_rows(cpu, launch,
             launch->kernel == KEEL_KERNEL_ROTATE ? 1u << ROTATE_COSINES | 1u << ROTATE_SINES : 0);
}

void keel_cpu_cross_entropy(keel_cpu *cpu, const keel_launch *launch) {
    const keel_shape *logits = &launch->inputs[0].shape;
    if (keel_cpu_check_indices(cpu, launch, &launch->inputs[LOSS_TARGETS],
                               logits->sizes[logits->rank - 1],
                               &launch->attributes.cross_entropy.ignore_index, "target", "classes"))
        run_rows(cpu, launch, 1u << LOSS_CLASS_WEIGHTS);
}
