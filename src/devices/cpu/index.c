/* The drivers for gather and scatter-add. */
#include "devices/cpu/walk.h"

#include <inttypes.h>

/* The operands: the values in the index's shape, the index, and the tensor that it points into. */
enum {
    VALUES,
    INDEX,
    TABLE,
    OPERANDS
};

/* The axes that threads share out. */
typedef enum shared_axes {
    SHARE_OUTER,
    SHARE_INDEXED,
    SHARE_RUN
} shared_axes;

typedef struct index_job {
    const keel_cpu *cpu;
    keel_dtype dtype;
    int64_t bytes;
    int64_t jump;    /* bytes in the table for each unit of an index */
    keel_walk outer; /* the axes before the indexed one */
    keel_axis indexed;
    keel_walk inner; /* those after it, without the innermost */
    keel_axis run;
    char *bases[OPERANDS];
    void (*move)(const struct index_job *job, char *const *pointers, const keel_axis *axis,
                 int64_t count);
    shared_axes shared;
} index_job;

bool keel_cpu_check_indices(keel_cpu *cpu, const keel_launch *launch, const keel_view *indices,
                            int64_t limit, const int64_t *allowed, const char *noun,
                            const char *unit) {
    unsigned varying = 0;
    for (int axis = 0; axis < indices->shape.rank; axis++)
        varying |= (unsigned)(indices->strides[axis] != 0 || indices->shape.sizes[axis] == 0)
                   << axis;
    keel_walk walk;
    keel_axis line;
    keel_walk_init(&walk, &indices->shape, varying, 1, &indices);
    keel_walk_pop(&walk, &line);
    char *base = keel_cpu_address(indices), *first;
    for (int64_t outer = 0; outer < keel_walk_count(&walk); outer++) {
        keel_walk_seek(&walk, outer, &base, &first);
        for (int64_t i = 0; i < line.size; i++) {
            int64_t value = *(const int64_t *)(first + i * line.strides[0]);
            if ((value < 0 || value >= limit) && (!allowed || value != *allowed))
                return keel_error_set(&cpu->status, KEEL_ERROR_INDEX,
                                      "%s: %s %" PRId64 " is out of range for %" PRId64 " %s",
                                      launch->origin.op, noun, value, limit, unit);
        }
    }
    return true;
}

static char *table_element(const index_job *job, char *const *pointers, const keel_axis *axis,
                           int64_t i) {
    return pointers[TABLE] + i * axis->strides[TABLE] +
           *(const int64_t *)(pointers[INDEX] + i * axis->strides[INDEX]) * job->jump;
}

#define EACH_ELEMENT(type, statement)                                                              \
    for (int64_t i = 0; i < count; i++) {                                                          \
        typedef type item;                                                                         \
        item *value = (item *)(pointers[VALUES] + i * axis->strides[VALUES]);                      \
        item *element = (item *)table_element(job, pointers, axis, i);                             \
        statement;                                                                                 \
    }

static void gather_run(const index_job *job, char *const *pointers, const keel_axis *axis,
                       int64_t count) {
    if (axis->strides[INDEX] == 0)
        keel_convert(pointers[VALUES], job->dtype, axis->strides[VALUES] / job->bytes,
                     table_element(job, pointers, axis, 0), job->dtype,
                     axis->strides[TABLE] / job->bytes, count);
    else if (job->bytes == 4)
        EACH_ELEMENT(uint32_t, *value = *element)
    else if (job->bytes == 8)
        EACH_ELEMENT(uint64_t, *value = *element)
    else if (job->bytes == 2)
        EACH_ELEMENT(uint16_t, *value = *element)
    else
        EACH_ELEMENT(uint8_t, *value = *element)
}

static void scatter_run(const index_job *job, char *const *pointers, const keel_axis *axis,
                        int64_t count) {
    if (axis->strides[INDEX] == 0 && axis->strides[VALUES] == job->bytes &&
        axis->strides[TABLE] == job->bytes) {
        char *total = table_element(job, pointers, axis, 0);
        keel_arithmetic add =
            job->dtype == KEEL_I64
                ? keel_integer_arithmetic[KEEL_CODE_ADD]
                : keel_cpu_kernels(job->cpu, job->dtype)->arithmetic[KEEL_CODE_ADD];
        add(total, (keel_stream[]){{total, 1}, {pointers[VALUES], 1}}, count);
    } else if (job->dtype == KEEL_F32)
        EACH_ELEMENT(float, *element += *value)
    else if (job->dtype == KEEL_F64)
        EACH_ELEMENT(double, *element += *value)
    else
        EACH_ELEMENT(uint64_t, *element += *value)
}

static void run_slab(const index_job *job, char *const *corner, keel_range positions,
                     keel_range run) {
    char *pointers[OPERANDS];
    int64_t lines = keel_walk_count(&job->inner);
    if (job->run.size == 1) {
        keel_walk_seek(&job->inner, 0, corner, pointers);
        keel_axis_seek(&job->indexed, OPERANDS, positions.begin, pointers);
        if (run.begin < run.end && positions.begin < positions.end)
            job->move(job, pointers, &job->indexed, positions.end - positions.begin);
        return;
    }
    for (int64_t position = positions.begin; position < positions.end && run.begin < run.end;
         position++) {
        for (int64_t line = 0; line < lines; line++) {
            keel_walk_seek(&job->inner, line, corner, pointers);
            keel_axis_seek(&job->indexed, OPERANDS, position, pointers);
            keel_axis_seek(&job->run, OPERANDS, run.begin, pointers);
            job->move(job, pointers, &job->run, run.end - run.begin);
        }
    }
}

static void run_part(void *argument, keel_range tasks, int thread) {
    const index_job *job = argument;
    keel_range outer = job->shared == SHARE_OUTER ? tasks
                                                  : (keel_range){0, keel_walk_count(&job->outer)},
               positions =
                   job->shared == SHARE_INDEXED ? tasks : (keel_range){0, job->indexed.size},
               run = job->shared == SHARE_RUN ? tasks : (keel_range){0, job->run.size};
    for (int64_t slab = outer.begin; slab < outer.end; slab++) {
        char *corner[OPERANDS];
        keel_walk_seek(&job->outer, slab, job->bases, corner);
        run_slab(job, corner, positions, run);
    }
}

/* A scatter is never cut along the indexed axis: two threads could then add to one element. */
static keel_shares choose_axes(index_job *job, int64_t work, bool scatters) {
    int64_t slabs = keel_walk_count(&job->outer);
    job->shared = slabs >= keel_cpu_threads(job->cpu, work, INT64_MAX) ? SHARE_OUTER
                  : scatters                                           ? SHARE_RUN
                                                                       : SHARE_INDEXED;
    if (job->shared != SHARE_RUN)
        return keel_cpu_share(job->cpu, work,
                              job->shared == SHARE_OUTER ? slabs : job->indexed.size, 1);
    /* Each piece goes through all the indices. */
    keel_shares shares = keel_cpu_share(job->cpu, work, job->run.size, KEEL_MAX_LANES);
    shares.pieces = shares.threads;
    return shares;
}

void keel_cpu_index(keel_cpu *cpu, const keel_launch *launch) {
    bool scatters = launch->kernel == KEEL_KERNEL_SCATTER_ADD;
    const keel_view *values = scatters ? launch->inputs : launch->outputs,
                    *table = scatters ? launch->outputs : launch->inputs;
    const keel_view *index = &launch->inputs[1];
    int axis = launch->attributes.axis;
    int64_t count = keel_shape_count(&index->shape);
    if (count == 0 || !keel_cpu_check_indices(cpu, launch, index, table->shape.sizes[axis], NULL,
                                              "index", "entries"))
        return;
    index_job job;
    job.cpu = cpu;
    job.dtype = table->dtype;
    job.bytes = keel_element_bytes(table->dtype);
    job.jump = table->strides[axis] * job.bytes;
    job.move = scatters ? scatter_run : gather_run;
    keel_view anchored = *table;
    anchored.strides[axis] = 0;
    const keel_view *views[OPERANDS] = {values, index, &anchored};
    for (int i = 0; i < OPERANDS; i++)
        job.bases[i] = keel_cpu_address(views[i]);
    keel_walk_init(&job.inner, &index->shape, 1u << axis, OPERANDS, views);
    keel_walk_pop(&job.inner, &job.indexed);
    keel_walk_init(&job.outer, &index->shape, (1u << axis) - 1, OPERANDS, views);
    keel_walk_init(&job.inner, &index->shape, ~0u << (axis + 1), OPERANDS, views);
    keel_walk_pop(&job.inner, &job.run);
    keel_pool_run(cpu->pool, choose_axes(&job, count * job.bytes / 4, scatters), run_part, &job);
}

void keel_cpu_check_alone(keel_cpu *cpu, const keel_launch *launch) {
    keel_cpu_check_indices(cpu, launch, &launch->inputs[1],
                           launch->inputs->shape.sizes[launch->attributes.axis], NULL, "index",
                           "entries");
}
