/* The driver for element-wise programs. */
#include "devices/cpu/routine.h"

#include <string.h>

typedef struct map_job {
    keel_routine routine;
    keel_walk planes; /* the axes outside the routine's rows and columns */
    char *bases[KEEL_MAX_OPERANDS];
    int64_t rows; /* of all the planes */
    bool by_rows; /* they are the tasks, and not the columns */
} map_job;

static void run_part(void *argument, keel_range tasks, int thread) {
    const map_job *job = argument;
    const keel_routine *routine = &job->routine;
    int64_t plane_rows = routine->rows.size;
    keel_range rows = job->by_rows ? tasks : (keel_range){0, job->rows},
               columns = job->by_rows ? (keel_range){0, routine->columns.size} : tasks;
    keel_registers registers;
    keel_routine_start(routine, &registers);
    for (int64_t row = rows.begin; row < rows.end;) {
        int64_t first = row % plane_rows, count = keel_smaller(plane_rows - first, rows.end - row);
        char *pointers[KEEL_MAX_OPERANDS];
        keel_walk_seek(&job->planes, row / plane_rows, job->bases, pointers);
        keel_axis_seek(&routine->rows, routine->operand_count, first, pointers);
        keel_axis_seek(&routine->columns, routine->operand_count, columns.begin, pointers);
        keel_routine_run(routine, &registers, pointers, count, columns.end - columns.begin);
        row += count;
    }
}

static void clear_part(void *argument, keel_range bytes, int thread) {
    const keel_view *view = argument;
    memset(keel_cpu_address(view) + bytes.begin, 0, (size_t)(bytes.end - bytes.begin));
}

/* The C library clears memory without reading it first. */
static bool clear_directly(keel_cpu *cpu, const keel_launch *launch) {
    const keel_instruction *first = launch->program.instructions;
    if (launch->program.length != 2 || first->opcode != KEEL_CODE_CONSTANT ||
        first->constant.integer != 0 || !keel_view_is_contiguous(launch->outputs))
        return false;
    int64_t count = keel_shape_count(&launch->domain);
    keel_cpu_run(cpu, count / 2, count * keel_element_bytes(launch->outputs->dtype),
                 KEEL_CACHE_LINE, clear_part, launch->outputs);
    return true;
}

void keel_cpu_map(keel_cpu *cpu, const keel_launch *launch) {
    if (clear_directly(cpu, launch))
        return;
    map_job job;
    keel_routine *routine = &job.routine;
    keel_routine_bind(routine, cpu, launch, job.bases);
    keel_walk_init(&job.planes, &launch->domain, ~0u, routine->operand_count, routine->views);
    keel_walk_pop(&job.planes, &routine->columns);
    keel_walk_pop(&job.planes, &routine->rows);
    keel_routine_prepare(routine, launch);
    int64_t count = keel_shape_count(&launch->domain), work = count * routine->cost / 2;
    job.rows = keel_walk_count(&job.planes) * routine->rows.size;
    job.by_rows = routine->short_rows || job.rows >= 8L * keel_cpu_threads(cpu, work, count);
    keel_cpu_run(cpu, work, job.by_rows ? job.rows : routine->columns.size,
                 job.by_rows ? 1 : KEEL_SHORT_ROW, run_part, &job);
}
