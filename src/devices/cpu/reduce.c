/* The driver for reductions.
 *
 * The results are cut into tiles along the innermost kept axis, and the reduced positions into
 * segments along the innermost reduced one. A tile and a segment make one block of the routine,
 * whose columns run along whichever of the two is contiguous. For a single result with short
 * rows, a segment is several of those. When tiles are few, the segments are
 * also split into ranges whose totals are merged in order. All this follows from the shapes alone,
 * so the bits do not depend on the thread count. */
#include "devices/cpu/totals.h"

enum {
    ENOUGH_TASKS = 64,
    VALUES_PER_SPLIT = 32768,
    MOST_VALUES_PER_SPLIT = 262144,
    FETCHED_ROWS_AHEAD = 4,
    ROWS_SIDE_BY_SIDE = 2
};

typedef struct reduce_job {
    const keel_launch *launch;
    keel_routine routine;
    keel_folder folder;
    keel_walk kept, reduced; /* without their innermost axes */
    const keel_axis *kept_axis, *reduced_axis;
    keel_axis only_result; /* the kept axis, where both of the routine's are reduced */
    char *bases[KEEL_MAX_OPERANDS];
    int64_t tile_width, tiles_per_line, tiles;
    int64_t segment_length, segments_per_line, segments;
    int64_t splits;
    keel_totals *partials; /* for each split and tile, if there are several splits */
} reduce_job;

/* Points at a tile's corner, and returns its width. */
static int64_t seek_tile(const reduce_job *job, int64_t tile, char **pointers) {
    int64_t first = tile % job->tiles_per_line * job->tile_width;
    keel_walk_seek(&job->kept, tile / job->tiles_per_line, job->bases, pointers);
    keel_axis_seek(job->kept_axis, job->routine.operand_count, first, pointers);
    return keel_smaller(job->tile_width, job->kept_axis->size - first);
}

/* Halves a block's rows while their count is even, so that few are left to fold one by one. If that
 * overflows, all are left, for the totals in f64. */
static const char *add_rows_in_pairs(const keel_routine *routine, keel_registers *registers,
                                     const char *values, int64_t *rows, int64_t columns) {
    const keel_kernels *kernels = routine->cpu->kernels;
    char *spare = keel_routine_spare(routine, registers);
    const char *sums = values;
    int64_t left = *rows;
    for (; left % 2 == 0 && left > 0; sums = spare) {
        left /= 2;
        int64_t count = left * columns;
        kernels->arithmetic[KEEL_CODE_ADD](
            spare, (keel_stream[]){{sums, 1}, {sums + count * (int64_t)sizeof(float), 1}}, count);
    }
    if (left == *rows || kernels->fold(KEEL_FOLD_NONFINITE, sums, left * columns) != 0)
        return values;
    *rows = left;
    return sums;
}

/* A tile goes down the rows in hops that the processor does not foresee. */
static void fetch_later_row(const reduce_job *job, char *const *pointers, int64_t columns) {
    const keel_routine *routine = &job->routine;
    for (int i = 0; i < job->launch->input_count; i++) {
        int64_t step = routine->columns.strides[i], hop = routine->rows.strides[i];

        for (int64_t offset = 0; hop > columns * step && step <= 8 && offset < columns * step;
             offset += KEEL_CACHE_LINE)
            __builtin_prefetch(pointers[i] + FETCHED_ROWS_AHEAD * hop + offset);
    }
}

/* One stream that stops for each block's work is too slow for the processor to fetch far ahead. */
static void fetch_later_segment(const reduce_job *job, char *const *pointers, int64_t columns) {
    for (int i = 0; i < job->launch->input_count; i++) {
        int64_t step = job->routine.columns.strides[i], bytes = step <= 8 ? columns * step : 0;
        for (int64_t offset = 0; offset < bytes; offset += KEEL_CACHE_LINE)
            __builtin_prefetch(pointers[i] + 2 * bytes + offset, 0, 2);
    }
}

static void start_totals(const reduce_job *job, keel_totals *totals, int64_t width,
                         int64_t segment) {
    int64_t position = segment / job->segments_per_line * job->reduced_axis->size +
                       segment % job->segments_per_line * job->segment_length;
    keel_totals_start(&job->folder, totals, width,
                      job->kept_axis == &job->only_result ? position * job->routine.columns.size
                                                          : position);
}

static void fold_segments(const reduce_job *job, keel_registers *registers, char *const *corner,
                          int64_t width, keel_range segments, keel_totals *totals) {
    const keel_routine *routine = &job->routine;
    bool along_rows = job->reduced_axis == &routine->columns;
    int64_t line = segments.begin / job->segments_per_line, line_length = job->reduced_axis->size;
    int64_t first = segments.begin % job->segments_per_line * job->segment_length;
    bool folds_whole = job->kept_axis == &job->only_result;
    int64_t row_length = folds_whole ? routine->columns.size : 1;
    for (int64_t segment = segments.begin; segment < segments.end; segment++) {
        char *pointers[KEEL_MAX_OPERANDS];
        keel_walk_seek(&job->reduced, line, corner, pointers);
        keel_axis_seek(job->reduced_axis, routine->operand_count, first, pointers);
        int64_t length = keel_smaller(job->segment_length, line_length - first),
                position = line * line_length + first;
        int64_t rows = along_rows ? width : length,
                columns = along_rows ? length : width * row_length;
        if (!along_rows && !routine->short_rows)
            fetch_later_row(job, pointers, columns);
        if (along_rows && line_length - first >= 3 * length)
            fetch_later_segment(job, pointers, columns);
        keel_routine_run_block(routine, registers, pointers, rows, columns);
        const char *values = keel_routine_result(routine, registers, rows * columns);
        if (folds_whole) {
            keel_totals_fold_run(&job->folder, totals, 0, values, rows * columns,
                                 position * row_length);
            rows = 0;
        }
        if (!along_rows && job->folder.fold == KEEL_FOLD_SUM && job->folder.dtype == KEEL_F32)
            values = add_rows_in_pairs(routine, registers, values, &rows, columns);
        for (int64_t row = 0; row < rows;
             row++, values += columns * keel_element_bytes(job->folder.dtype)) {
            if (along_rows)
                keel_totals_fold_run(&job->folder, totals, row, values, columns, position);
            else
                keel_totals_fold_each(&job->folder, totals, values, columns, position + row);
        }
        first += length;
        if (first == line_length) {
            first = 0;
            line++;
        }
    }
}

static void write_tile(const reduce_job *job, char *const *corner, int64_t width,
                       keel_totals *totals) {
    int output = job->launch->input_count;
    keel_dtype dtype = job->launch->outputs[0].dtype;
    keel_totals_write(&job->folder, totals, width, job->launch->attributes.reduce.divisor,
                      corner[output], dtype,
                      job->kept_axis->strides[output] / keel_element_bytes(dtype));
}

/* Some tiles of one split go down its rows side by side, so that they read the memory in order. */
static void fold_side_by_side(const reduce_job *job, keel_registers *registers, keel_range tasks) {
    keel_range all = keel_share(job->segments, 1, tasks.begin / job->tiles, job->splits);
    int64_t at_once = job->reduced_axis == &job->routine.rows && tasks.end - tasks.begin > 1
                          ? ROWS_SIDE_BY_SIDE
                          : job->segments;
    for (int64_t first = all.begin; first == all.begin || first < all.end; first += at_once)
        for (int64_t task = tasks.begin; task < tasks.end; task++) {
            char *corner[KEEL_MAX_OPERANDS];
            int64_t width = seek_tile(job, task % job->tiles, corner);
            if (first == all.begin)
                start_totals(job, &job->partials[task], width, first);
            fold_segments(job, registers, corner, width,
                          (keel_range){first, keel_smaller(first + at_once, all.end)},
                          &job->partials[task]);
        }
}

/* A split's tiles follow each other, so a thread has the rows that it had in the launch before. */
static void run_part(void *argument, keel_range tasks, int thread) {
    const reduce_job *job = argument;
    keel_registers registers;
    keel_routine_start(&job->routine, &registers);
    for (int64_t task = tasks.begin, end; job->partials && task < tasks.end; task = end) {
        end = keel_smaller(keel_round_up(task + 1, job->tiles), tasks.end);
        fold_side_by_side(job, &registers, (keel_range){task, end});
    }
    for (int64_t tile = tasks.begin; !job->partials && tile < tasks.end; tile++) {
        char *corner[KEEL_MAX_OPERANDS];
        keel_totals totals;
        int64_t width = seek_tile(job, tile, corner);
        start_totals(job, &totals, width, 0);
        fold_segments(job, &registers, corner, width, (keel_range){0, job->segments}, &totals);
        write_tile(job, corner, width, &totals);
    }
}

static void merge_partials(const reduce_job *job) {
    for (int64_t tile = 0; tile < job->tiles; tile++) {
        char *corner[KEEL_MAX_OPERANDS];
        int64_t width = seek_tile(job, tile, corner);
        keel_totals *totals = &job->partials[tile];
        for (int64_t split = 1; split < job->splits; split++)
            keel_totals_merge(&job->folder, totals, totals + split * job->tiles, width);
        write_tile(job, corner, width, totals);
    }
}

/* How many inputs are contiguous along the walk's innermost axis; -1 if it has none. */
static int contiguous_inputs(const keel_walk *walk, const keel_launch *launch) {
    if (walk->rank == 0)
        return -1;
    int count = 0;
    for (int i = 0; i < launch->input_count; i++)
        count += walk->strides[walk->rank - 1][i] == keel_element_bytes(launch->inputs[i].dtype);
    return count;
}

static void choose_blocks(reduce_job *job) {
    keel_routine *routine = &job->routine;
    const keel_walk *reduced = &job->reduced;
    bool folds_whole = job->kept.rank == 0 && reduced->rank > 1 &&
                       reduced->sizes[reduced->rank - 1] <= KEEL_SHORT_ROW &&
                       keel_walk_count(reduced) > 0;
    bool along_rows = !folds_whole && contiguous_inputs(reduced, job->launch) >=
                                          contiguous_inputs(&job->kept, job->launch);
    if (folds_whole)
        keel_walk_pop(&job->reduced, &routine->columns);
    keel_walk_pop(&job->reduced, along_rows ? &routine->columns : &routine->rows);
    keel_axis *kept_axis = folds_whole  ? &job->only_result
                           : along_rows ? &routine->rows
                                        : &routine->columns;
    keel_walk_pop(&job->kept, kept_axis);
    job->reduced_axis = along_rows ? &routine->columns : &routine->rows;
    job->kept_axis = kept_axis;
    keel_routine_prepare(routine, job->launch);

    int64_t block_rows =
        routine->short_rows ? routine->capacity / keel_larger(routine->columns.size, 1) : 1;
    job->tile_width = along_rows ? block_rows : routine->capacity;
    job->segment_length = along_rows ? routine->capacity : block_rows;
    job->tiles_per_line = keel_divide_up(job->kept_axis->size, job->tile_width);
    job->tiles = keel_walk_count(&job->kept) * job->tiles_per_line;
    job->segments_per_line = keel_divide_up(job->reduced_axis->size, job->segment_length);
    job->segments = keel_walk_count(&job->reduced) * job->segments_per_line;
    job->segments_per_line = keel_larger(job->segments_per_line, 1);
}

/* One block of contiguous floats to one sum, as for a loss or a bias's check, needs no routine. */
static bool sum_directly(const keel_cpu *cpu, const keel_launch *launch) {
    const keel_view *input = launch->inputs;
    keel_fold fold = launch->attributes.reduce.fold;
    int64_t count = keel_shape_count(&launch->domain);
    bool plain = launch->program.length == 1 && launch->input_count == 1 &&
                 input->dtype == KEEL_F32 && launch->program.instructions->dtype == KEEL_F32;
    if (!plain || (fold != KEEL_FOLD_SUM && fold != KEEL_FOLD_NONFINITE) || count > KEEL_BLOCK ||
        keel_shape_count(&launch->outputs->shape) != 1 || !keel_view_is_contiguous(input))
        return false;
    double total = cpu->kernels->fold(fold, keel_cpu_address(input), count) /
                   launch->attributes.reduce.divisor;
    keel_convert(keel_cpu_address(launch->outputs), launch->outputs->dtype, 1, &total, KEEL_F64, 1,
                 1);
    return true;
}

void keel_cpu_reduce(keel_cpu *cpu, const keel_launch *launch) {
    if (sum_directly(cpu, launch))
        return;
    reduce_job job;
    job.launch = launch;
    keel_routine *routine = &job.routine;
    keel_routine_bind(routine, cpu, launch, job.bases);
    unsigned axes = launch->attributes.reduce.axes;
    keel_walk_init(&job.kept, &launch->domain, ~axes, routine->operand_count, routine->views);
    keel_walk_init(&job.reduced, &launch->domain, axes, routine->operand_count, routine->views);
    choose_blocks(&job);
    keel_dtype dtype = routine->steps[routine->result].dtype;
    job.folder = (keel_folder){keel_cpu_kernels(cpu, dtype), launch->attributes.reduce.fold, dtype};

    int64_t count = keel_shape_count(&launch->domain);
    int64_t tasks = keel_larger(keel_smaller(ENOUGH_TASKS, count / VALUES_PER_SPLIT),
                                count / MOST_VALUES_PER_SPLIT);
    job.splits = keel_larger(1, tasks / job.tiles);
    job.partials = NULL;
    if (job.splits > 1) {
        job.partials = (keel_totals *)keel_cpu_scratch(cpu, job.tiles * job.splits *
                                                                (int64_t)sizeof(keel_totals));
        if (!job.partials)
            return;
    }
    keel_cpu_run(cpu, count * (routine->cost + 1) / 2, job.tiles * job.splits,
                 job.splits >= 2L * keel_pool_threads(cpu->pool) ? job.tiles : 1, run_part, &job);
    if (job.partials)
        merge_partials(&job);
}
