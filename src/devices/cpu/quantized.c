/* The drivers for quantized weights. Each result is one chain of sums in the order of the runs, so
 * its bits depend on neither the threads nor the other rows. */
#include "devices/cpu/finish.h"
#include "devices/cpu/gemm.h"

#include <stdatomic.h>
#include <string.h>

enum {
    MOST_THIN_ROWS = 3,
    STAGED_VALUES = 512,
    FEWEST_BLOCK_ROWS = 192, /* so that reading a panel is a small part of using it */
    TASKS_PER_THREAD = 16,
    SHORTEST_THIN_TASK =
        192 << 10,       /* in bytes of the weight, since each starts with cold streams */
    UNPACKED_ROWS = 512, /* of the weight, which are the depth of the gradient's product */
    UNPACKED_COLUMNS = 256,
    UNPACKED_STRIDE = UNPACKED_ROWS + KEEL_MAX_LANES,
    COLUMN_UNIT = 64 /* whole runs, and whole panels of matmul */
};

typedef struct weight {
    const keel_block_format *format;
    const keel_quantized_loops *loops;
    uint8_t *data;
    int64_t rows, blocks, row_bytes, width;
} weight;

static weight weight_of(const keel_cpu *cpu, const keel_launch *launch) {
    const keel_view *view = &launch->inputs[1];
    const keel_block_format *format = keel_block_format_of(launch->attributes.quantized.format);
    return (weight){.format = format,
                    .loops = &cpu->quantized[format->id - KEEL_Q8_0],
                    .data = (uint8_t *)keel_cpu_address(view),
                    .rows = view->shape.sizes[0],
                    .blocks = view->shape.sizes[1],
                    .row_bytes = view->shape.sizes[1] * format->bytes,
                    .width = view->shape.sizes[1] * format->values};
}

static int64_t room_for_a_group(const weight *self) {
    return keel_round_up(KEEL_GROUP_ROWS * self->row_bytes, KEEL_ALIGNMENT);
}

/* A last group of fewer rows is padded in `room`, so that the loops meet only whole ones. */
static keel_groups groups_of(const weight *self, char *room) {
    keel_groups groups = {.data = self->data,
                          .last_group = self->data,
                          .whole = self->rows / KEEL_GROUP_ROWS,
                          .bytes = KEEL_GROUP_ROWS * self->row_bytes};
    if (self->rows % KEEL_GROUP_ROWS != 0)
        groups.last_group = memset(room, 0, (size_t)groups.bytes);
    for (int64_t row = groups.whole * KEEL_GROUP_ROWS; row < self->rows; row++) {
        keel_group_row padded = {
            .group = (uint8_t *)room, .height = KEEL_GROUP_ROWS, .row = row % KEEL_GROUP_ROWS};
        keel_copy_block_row(self->format, padded,
                            keel_find_block_row(self->data, self->rows, self->row_bytes, row),
                            self->blocks);
    }
    return groups;
}

typedef struct product_job {
    const keel_cpu *cpu;
    const keel_quantized_loops *loops;
    const keel_launch *launch;
    keel_rounded_run *rounded;
    keel_quantized_part whole;
    int64_t panel_bytes; /* for each thread */
    int64_t threads, row_blocks, column_blocks;
    atomic_llong next_task, next_column;
} product_job;

static void round_rows(void *argument, keel_range share, int thread) {
    const product_job *job = argument;
    const keel_view *x = job->launch->inputs;
    int64_t run = job->loops->run, bytes = keel_element_bytes(x->dtype);
    float stage[STAGED_VALUES];
    for (int64_t first = share.begin; first < share.end; first += STAGED_VALUES) {
        int64_t count = keel_smaller(STAGED_VALUES, share.end - first);
        const char *values = keel_cpu_as_reals(job->cpu, keel_cpu_address(x) + first * bytes,
                                               x->dtype, count, (char *)stage);
        job->loops->round(job->rounded + first / run, (const float *)values, count);
    }
}

/* Tasks shrink as the columns run out, so that the threads end together whatever their speeds. */
static void multiply_thin(void *argument, keel_range tasks, int thread) {
    product_job *job = argument;
    keel_quantized_part own = job->whole;
    int64_t groups = keel_divide_up(SHORTEST_THIN_TASK, keel_larger(own.weight.bytes, 1)),
            fewest =
                keel_smaller(groups * KEEL_GROUP_ROWS, keel_divide_up(own.stride, job->threads));
    for (long long first = atomic_load(&job->next_column); first < own.stride;) {
        int64_t left = own.stride - first,
                count = keel_round_up(keel_larger(left / (2 * job->threads - 1), fewest),
                                      KEEL_WIDEST_PANEL);
        own.columns = (keel_range){first, first + keel_smaller(count, left)};
        own.result = job->whole.result + first;
        if (atomic_compare_exchange_weak(&job->next_column, &first, own.columns.end))
            job->loops->multiply_thin(&own);
    }
}

static void finish_thin(const product_job *job) {
    keel_finisher finisher;
    keel_finisher_start(&finisher, job->cpu, job->launch, KEEL_F32);
    keel_finish_sums(&finisher, (char *)job->whole.result, job->whole.stride,
                     (keel_range){0, job->whole.rows}, (keel_range){0, job->whole.stride});
}

/* One tile of rows, by all the columns of a task. Its results are fetched a panel at a time, while
 * the loop leaves the memory system idle. */
static void multiply_strip(const product_job *job, keel_finisher *finisher, keel_quantized_part own,
                           keel_range rows) {
    _Alignas(KEEL_ALIGNMENT) float stage[KEEL_MOST_TILE_ROWS * KEEL_BLOCK];
    const keel_range columns = own.columns;
    bool is_staged = job->launch->program.length > 0;
    own.x += rows.begin * own.runs;
    own.rows = rows.end - rows.begin;
    own.result = is_staged ? stage : own.result + rows.begin * own.stride + columns.begin;
    own.stride = is_staged ? columns.end - columns.begin : own.stride;
    char *panel = own.panel;
    float *result = own.result;
    for (int64_t first = columns.begin; first < columns.end; first += KEEL_WIDEST_PANEL) {
        own.columns = (keel_range){first, keel_smaller(first + KEEL_WIDEST_PANEL, columns.end)};
        own.result = result + (first - columns.begin);
        own.panel = panel;
        keel_finisher_fetch(finisher, rows, own.columns);
        job->loops->multiply(&own);
        panel += own.runs * job->loops->panel_bytes;
    }
    if (is_staged)
        keel_finish_sums(finisher, (char *)stage, own.stride, rows, columns);
}

/* Tasks come from a counter, so that a slower core takes fewer. */
static void multiply_in_tiles(void *argument, keel_range tasks, int thread) {
    product_job *job = argument;
    keel_quantized_part own = job->whole;
    own.panel = (char *)own.panel + thread * job->panel_bytes;
    keel_finisher finisher;
    keel_finisher_start(&finisher, job->cpu, job->launch, KEEL_F32);
    int64_t height = job->loops->tile_rows;
    for (int64_t task, held = -1;
         (task = atomic_fetch_add(&job->next_task, 1)) < job->row_blocks * job->column_blocks;) {
        if (held != task / job->row_blocks) {
            held = task / job->row_blocks;
            own.columns = keel_share(own.stride, KEEL_WIDEST_PANEL, held, job->column_blocks);
            job->loops->read_panels(&own);
        }
        keel_range rows = keel_share(own.rows, height, task % job->row_blocks, job->row_blocks);
        for (int64_t top = rows.begin; top < rows.end; top += height)
            multiply_strip(job, &finisher, own,
                           (keel_range){top, keel_smaller(top + height, rows.end)});
    }
}

/* A block of the weight's panels stays in the cache while the input's rows go by. Each thread that
 * takes some of those rows reads the block, so the fewer the rows, the more the blocks. */
static void choose_tasks(product_job *job, int parts) {
    const keel_quantized_part *whole = &job->whole;
    int64_t panels = keel_divide_up(whole->stride, KEEL_WIDEST_PANEL),
            bytes = keel_larger(whole->runs, 1) * job->loops->panel_bytes,
            fitting = keel_smaller(keel_larger(job->cpu->cache_bytes / 3 / bytes, 1),
                                   KEEL_BLOCK / KEEL_WIDEST_PANEL),
            tasks = (int64_t)parts * TASKS_PER_THREAD;
    int64_t wanted =
        whole->rows < FEWEST_BLOCK_ROWS ? tasks : (int64_t)parts * FEWEST_BLOCK_ROWS / whole->rows;
    job->column_blocks = keel_larger(keel_divide_up(panels, fitting), keel_smaller(wanted, panels));
    job->row_blocks = keel_smaller(
        keel_divide_up(whole->rows < FEWEST_BLOCK_ROWS ? parts : tasks, job->column_blocks),
        keel_divide_up(whole->rows, job->loops->tile_rows));
    job->panel_bytes =
        keel_round_up(keel_divide_up(panels, job->column_blocks) * bytes, KEEL_ALIGNMENT);
}

static int parts_for(const keel_cpu *cpu, double work, int64_t limit) {
    return keel_cpu_threads(cpu, work < 1e18 ? (int64_t)work : INT64_MAX, limit);
}

void keel_cpu_quantized_product(keel_cpu *cpu, const keel_launch *launch) {
    weight w = weight_of(cpu, launch);
    int64_t rows = launch->inputs->shape.sizes[0], runs = w.width / w.loops->run;
    bool is_thin = rows <= MOST_THIN_ROWS;
    int64_t padding = is_thin ? 0 : keel_round_up(rows, w.loops->tile_rows) - rows,
            row_bytes = runs * (int64_t)sizeof(keel_rounded_run),
            rounded_bytes = keel_round_up((rows + padding) * row_bytes, KEEL_ALIGNMENT);
    /* Reading a weight is one cheap operation, and a multiply-add a sixteenth of one. */
    int parts = parts_for(cpu, (double)w.rows * (double)w.width * (1 + (double)rows / 16),
                          keel_divide_up(w.rows, KEEL_WIDEST_PANEL) * (is_thin ? 1 : rows));
    product_job job = {.cpu = cpu,
                       .loops = w.loops,
                       .launch = launch,
                       .threads = parts,
                       .whole = {.runs = runs, .rows = rows, .stride = w.rows}};
    bool finishes_thin = is_thin && launch->program.length > 0;
    if (!is_thin)
        choose_tasks(&job, parts);
    char *scratch =
        keel_cpu_scratch(cpu, room_for_a_group(&w) + rounded_bytes +
                                  (finishes_thin ? rows * w.rows * (int64_t)sizeof(float)
                                                 : parts * job.panel_bytes));
    if (!scratch)
        return;
    job.whole.weight = groups_of(&w, scratch);
    job.whole.x = job.rounded = (keel_rounded_run *)(scratch + room_for_a_group(&w));
    job.whole.panel = (char *)job.rounded + rounded_bytes;
    job.whole.result = finishes_thin ? job.whole.panel : (void *)keel_cpu_address(launch->outputs);
    memset(job.rounded + rows * runs, 0, (size_t)(padding * row_bytes));
    keel_cpu_run(cpu, 2 * rows * w.width, rows * w.width, w.loops->run, round_rows, &job);
    keel_pool_run(cpu->pool, keel_task_each(parts), is_thin ? multiply_thin : multiply_in_tiles,
                  &job);
    if (finishes_thin)
        finish_thin(&job);
}

typedef struct gradient_job {
    const keel_cpu *cpu;
    weight w;
    keel_groups groups;
    keel_panel gradient;
    float *result;
    char *scratch;
    int64_t scratch_bytes, row_parts, column_parts; /* the first is for each thread */
} gradient_job;

/* Adds the product of some of the weight's rows, which it unpacks first. */
static void add_block(const gradient_job *job, keel_range rows, keel_range columns,
                      keel_range depth, char *scratch) {
    float *lines = (float *)scratch;
    for (int64_t row = depth.begin; row < depth.end; row += KEEL_GROUP_ROWS)
        job->w.loops->unpack(lines + row - depth.begin, UNPACKED_STRIDE,
                             keel_group_of(&job->groups, row), columns);
    keel_panel a = job->gradient, b = {.data = scratch,
                                       .dtype = KEEL_F32,
                                       .precision = a.precision,
                                       .width = columns.end - columns.begin,
                                       .depth = depth.end - depth.begin,
                                       .width_stride = UNPACKED_STRIDE,
                                       .depth_stride = 1};
    a.data += depth.begin * keel_element_bytes(a.dtype);
    a.depth = b.depth;
    keel_gemm gemm = keel_gemm_choose(job->cpu, &b, false);
    keel_gemm_fit(&gemm, job->cpu, &a, rows.end - rows.begin, b.width);
    keel_gemm_target target = {.data = (char *)(job->result + columns.begin),
                               .stride = job->w.width,
                               .accumulates = depth.begin > 0};
    keel_gemm_run(&gemm, &a, &b, rows, (keel_range){0, b.width}, &target,
                  (char *)(lines + (int64_t)UNPACKED_COLUMNS * UNPACKED_STRIDE));
}

static void multiply_gradient(void *argument, keel_range tasks, int thread) {
    const gradient_job *job = argument;
    keel_range rows = keel_share(job->gradient.width, 1, tasks.begin / job->column_parts,
                                 job->row_parts),
               share = keel_share(job->w.width, COLUMN_UNIT, tasks.begin % job->column_parts,
                                  job->column_parts);
    int64_t blocks = keel_divide_up(share.end - share.begin, UNPACKED_COLUMNS),
            layers = keel_larger(keel_divide_up(job->w.rows, UNPACKED_ROWS), 1);
    for (int64_t i = 0; i < layers * blocks && rows.begin < rows.end; i++) {
        keel_range columns = keel_share(share.end - share.begin, COLUMN_UNIT, i % blocks, blocks);
        add_block(job, rows, (keel_range){share.begin + columns.begin, share.begin + columns.end},
                  keel_share(job->w.rows, KEEL_GROUP_ROWS, i / blocks, layers),
                  job->scratch + thread * job->scratch_bytes);
    }
}

/* Threads with columns of their own share out the unpacking, and those with rows repeat it. */
static int64_t choose_column_parts(int64_t rows, int64_t width, int parts) {
    const int64_t unpacking_cost = 24; /* in rows */
    int64_t chosen = 1, best = INT64_MAX;
    for (int64_t count = 1; count <= parts; count++) {
        int64_t cost = keel_share(width, COLUMN_UNIT, 0, count).end *
                       (keel_divide_up(rows, parts / count) + unpacking_cost);
        chosen = cost < best ? count : chosen;
        best = keel_smaller(cost, best);
    }
    return chosen;
}

void keel_cpu_quantized_gradient(keel_cpu *cpu, const keel_launch *launch) {
    const keel_view *gradient = launch->inputs;
    int64_t rows = gradient->shape.sizes[0];
    gradient_job job = {.cpu = cpu,
                        .w = weight_of(cpu, launch),
                        .gradient = {.data = keel_cpu_address(gradient),
                                     .dtype = gradient->dtype,
                                     .precision = launch->attributes.quantized.precision,
                                     .width = rows,
                                     .width_stride = gradient->shape.sizes[1],
                                     .depth_stride = 1},
                        .result = (float *)keel_cpu_address(launch->outputs),
                        .scratch_bytes =
                            (int64_t)sizeof(float) * UNPACKED_COLUMNS * UNPACKED_STRIDE +
                            keel_gemm_most_scratch(cpu, KEEL_F32)};
    int parts = parts_for(cpu, (double)job.w.rows * (double)job.w.width * (1 + (double)rows / 8),
                          rows * keel_divide_up(job.w.width, COLUMN_UNIT));
    job.column_parts = choose_column_parts(rows, job.w.width, parts);
    job.row_parts = parts / job.column_parts;
    parts -= (int)(parts % job.column_parts);
    char *scratch = keel_cpu_scratch(cpu, room_for_a_group(&job.w) + parts * job.scratch_bytes);
    if (!scratch)
        return;
    job.groups = groups_of(&job.w, scratch);
    job.scratch = scratch + room_for_a_group(&job.w);
    keel_pool_run(cpu->pool, keel_task_each(parts), multiply_gradient, &job);
}

typedef struct rows_job {
    weight w;
    const int64_t *indices;
    int64_t count;
    float *values;
} rows_job;

static void unpack_rows(void *argument, keel_range share, int thread) {
    const rows_job *job = argument;
    const weight *w = &job->w;
    uint8_t plain[KEEL_MOST_BLOCK_BYTES];
    for (int64_t i = share.begin; i < share.end; i++) {
        keel_group_row from = keel_find_block_row(w->data, w->rows, w->row_bytes, job->indices[i]);
        for (int64_t first = 0; first < w->width; first += w->format->values) {
            keel_copy_block_row(w->format, (keel_group_row){.group = plain, .height = 1}, from, 1);
            w->format->unpack(job->values + i * w->width + first, plain);
            from.group += w->format->bytes * from.height;
        }
    }
}

void keel_cpu_quantized_rows(keel_cpu *cpu, const keel_launch *launch) {
    rows_job job = {.w = weight_of(cpu, launch),
                    .indices = (const int64_t *)keel_cpu_address(launch->inputs),
                    .count = keel_shape_count(&launch->inputs->shape),
                    .values = (float *)keel_cpu_address(launch->outputs)};
    if (keel_cpu_check_indices(cpu, launch, launch->inputs, job.w.rows, NULL, "index", "entries"))
        keel_cpu_run(cpu, 4 * job.count * job.w.width, job.count, 1, unpack_rows, &job);
}
