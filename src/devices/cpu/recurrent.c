/* The driver for a recurrent layer: the loop over time, with the weights packed once for all of it.
 *
 * If the weights fit a core's cache, each thread takes some sequences from start to end. Otherwise
 * each takes some hidden units, and with them a share of the weights, and they meet at every step.
 */
#include "devices/cpu/gemm.h"
#include "tensor/operands.h"

#include <string.h>

enum {
    MOST_GATES = 4,
    /* Where the outputs start among a job's operands, forward and backward. */
    OUT = RNN_INPUTS,
    BACK = RNN_BACKWARD_INPUTS
};

typedef struct recurrent_job {
    const keel_cpu *cpu;
    const keel_kernels *kernels;
    const keel_view *views[KEEL_MAX_OPERANDS];
    char *data[KEEL_MAX_OPERANDS];
    keel_recurrent_settings settings;
    bool backward, by_rows, packs;
    int parts;
    keel_dtype dtype;
    int64_t batch, time, hidden, gates, bytes;
    keel_gemm gemm;
    keel_range turns; /* to take in this round; turn 0 sets up */
    char *scratch;
    int64_t packed_bytes, sums_bytes, stage_bytes, scratch_bytes; /* for each part */
} recurrent_job;

/* One thread's share. */
typedef struct share {
    const recurrent_job *job;
    keel_range rows, units;
    int64_t count;
    char *packed, *sums, *stage, *scratch;
} share;

/* The share's first unit in a row of [batch, time, blocks * hidden], or with `step` -1 of [batch,
 * hidden]. */
static char *place(const share *self, int operand, int64_t row, int64_t step, int64_t blocks) {
    const recurrent_job *job = self->job;
    int64_t line = step < 0 ? row : row * job->time + step;
    return job->data[operand]
               ? job->data[operand] + (line * blocks * job->hidden + self->units.begin) *
                                          keel_element_bytes(job->views[operand]->dtype)
               : NULL;
}

/* Both may be absent. */
static void copy_or_clear(const share *self, char *to, const char *from) {
    if (to && from)
        memcpy(to, from, (size_t)(self->count * self->job->bytes));
    else if (to)
        memset(to, 0, (size_t)(self->count * self->job->bytes));
}

/* The step of time that is at that position in the forward order; -1 past either end. */
static int64_t step_at(const recurrent_job *job, int64_t position) {
    return position < 0 || position >= job->time ? -1
           : job->settings.reverse               ? job->time - 1 - position
                                                 : position;
}

static bool is_active(const recurrent_job *job, int64_t row, int64_t step) {
    return !job->data[RNN_LENGTHS] || step < ((const int64_t *)job->data[RNN_LENGTHS])[row];
}

/* Going forward there is one for each gate; going backward one for all. */
static keel_panel weight_panel(const recurrent_job *job, keel_range units, int64_t gate) {
    const keel_view *weight = job->views[RNN_WEIGHT];
    int64_t down = weight->strides[0], across = weight->strides[1],
            bytes = keel_element_bytes(weight->dtype);
    keel_panel panel = {job->data[RNN_WEIGHT],
                        weight->dtype,
                        job->settings.precision,
                        units.end - units.begin,
                        job->backward ? job->gates * job->hidden : job->hidden,
                        job->backward ? across : down,
                        job->backward ? down : across};
    panel.data += (gate * job->hidden + units.begin) * panel.width_stride * bytes;
    return panel;
}

static keel_panel state_panel(const recurrent_job *job, int64_t step) {
    int64_t depth = job->backward ? job->gates * job->hidden : job->hidden;
    const char *data = job->data[!job->backward          ? OUT + RNN_STATES
                                 : job->settings.is_lstm ? BACK + RNN_PROJECTED_GRADIENT
                                                         : BACK + RNN_SUMS_GRADIENT];
    return (keel_panel){data + step * depth * job->bytes,
                        job->dtype,
                        job->settings.precision,
                        job->batch,
                        depth,
                        job->time * depth,
                        1};
}

static int64_t panel_count(const recurrent_job *job) {
    return job->backward ? 1 : job->gates;
}

/* Fills the sums, by row and then by panel. False if every sequence has ended, so there is no need.
 */
static bool multiply(const share *self, int64_t step) {
    const recurrent_job *job = self->job;
    bool needed = false;
    for (int64_t row = self->rows.begin; row < self->rows.end; row++)
        needed |= is_active(job, row, step);
    keel_panel a = state_panel(job, step);
    a.data += self->rows.begin * a.width_stride * job->bytes;
    int64_t panels = panel_count(job);
    for (int64_t i = 0; needed && i < panels; i++) {
        /* Back and forth, so that a step starts on the weights that are still in the cache. */
        int64_t gate = step % 2 ? panels - 1 - i : i;
        keel_panel b = weight_panel(job, self->units, gate);
        keel_gemm gemm = job->gemm;
        gemm.packed = job->packs ? self->packed + gate * job->packed_bytes : NULL;
        keel_gemm_run(
            &gemm, &a, &b, (keel_range){0, self->rows.end - self->rows.begin},
            (keel_range){0, self->count},
            &(keel_gemm_target){self->sums + gate * self->count * job->bytes, panels * self->count},
            self->scratch);
    }
    return needed;
}

static void set_up(const share *self) {
    const recurrent_job *job = self->job;
    for (int64_t gate = 0; job->packs && gate < panel_count(job); gate++) {
        keel_panel b = weight_panel(job, self->units, gate);
        keel_gemm_pack(&job->gemm, &b, (keel_range){0, self->count},
                       self->packed + gate * job->packed_bytes);
    }
    for (int64_t row = self->rows.begin, first = step_at(job, 0); row < self->rows.end; row++) {
        for (int cell = 0; cell <= job->settings.is_lstm; cell++) {
            if (job->backward)
                copy_or_clear(self, place(self, BACK + RNN_STATE_GRADIENT + cell, row, -1, 1),
                              place(self, RNN_LAST_STATE_GRADIENT + cell, row, -1, 1));
            else
                copy_or_clear(self,
                              place(self,
                                    (first < 0 ? OUT + RNN_LAST_STATE : OUT + RNN_STATES) + cell,
                                    row, first, 1),
                              place(self, RNN_STATE + cell, row, -1, 1));
        }
    }
}

static void clear_gates(const share *self, char *first, int64_t gates) {
    for (int64_t gate = 0; first && gate < gates; gate++)
        copy_or_clear(self, first + gate * self->job->hidden * self->job->bytes, NULL);
}

static void step_forward(const share *self, int64_t position) {
    const recurrent_job *job = self->job;
    int64_t step = step_at(job, position), next = step_at(job, position + 1);
    keel_dtype projected = job->views[RNN_PROJECTED]->dtype;
    multiply(self, step);
    for (int64_t row = self->rows.begin; row < self->rows.end; row++) {
        keel_cell_row cell = {
            self->count,
            job->hidden,
            self->stage,
            self->sums + (row - self->rows.begin) * job->gates * self->count * job->bytes,
            place(self, RNN_BIAS, 0, -1, 1),
            place(self, OUT + RNN_STATES, row, step, 1),
            place(self, OUT + RNN_CELLS, row, step, 1),
            place(self, OUT + RNN_GATES, row, step, MOST_GATES),
            place(self, next < 0 ? OUT + RNN_LAST_STATE : OUT + RNN_STATES, row, next, 1),
            place(self, next < 0 ? OUT + RNN_LAST_CELL : OUT + RNN_CELLS, row, next, 1)};
        bool active = is_active(job, row, step);
        for (int64_t gate = 0; active && gate < job->gates; gate++)
            keel_cpu_convert(job->cpu, self->stage + gate * self->count * job->bytes, job->dtype, 1,
                             place(self, RNN_PROJECTED, row, step, job->gates) +
                                 gate * job->hidden * keel_element_bytes(projected),
                             projected, 1, self->count);
        if (active) {
            job->kernels->cells[job->settings.is_lstm](&cell);
        } else {
            clear_gates(self, cell.gates, MOST_GATES);
            copy_or_clear(self, cell.next_state, cell.state);
            copy_or_clear(self, job->settings.is_lstm ? cell.next_cell : NULL, cell.cell);
        }
        copy_or_clear(self, place(self, OUT + RNN_OUTPUT, row, step, 1),
                      active ? cell.next_state : NULL);
    }
}

static void add_to(const share *self, char *total, const char *more) {
    if (more)
        self->job->kernels->arithmetic[KEEL_CODE_ADD](total, (keel_stream[]){{total, 1}, {more, 1}},
                                                      self->count);
}

/* It first brings the state's gradient through the weights from the step after. */
static void step_backward(const share *self, int64_t position) {
    const recurrent_job *job = self->job;
    int64_t step = step_at(job, position), later = step_at(job, position + 1);
    bool has_sums = later >= 0 && multiply(self, later);
    for (int64_t row = self->rows.begin; row < self->rows.end; row++) {
        char *state_gradient = place(self, BACK + RNN_STATE_GRADIENT, row, -1, 1);
        if (has_sums && is_active(job, row, later))
            add_to(self, state_gradient,
                   self->sums + (row - self->rows.begin) * self->count * job->bytes);
        if (step < 0)
            continue;
        keel_cell_row cell = {
            self->count,
            job->hidden,
            .state = place(self, RNN_SAVED_STATES, row, step, 1),
            .cell = place(self, RNN_SAVED_CELLS, row, step, 1),
            .gates = place(self, RNN_SAVED_GATES, row, step, MOST_GATES),
            .next_state = state_gradient,
            .next_cell = place(self, BACK + RNN_CELL_GRADIENT, row, -1, 1),
            .gradients = place(self, BACK + RNN_PROJECTED_GRADIENT, row, step, job->gates),
            .recurrent_gradients = job->settings.is_lstm ? NULL
                                                         : place(self, BACK + RNN_SUMS_GRADIENT,
                                                                 row, step, job->gates)};
        if (is_active(job, row, step)) {
            add_to(self, state_gradient, place(self, RNN_OUTPUT_GRADIENT, row, step, 1));
            job->kernels->cell_gradients[job->settings.is_lstm](&cell);
        } else {
            clear_gates(self, cell.gradients, job->gates);
            clear_gates(self, cell.recurrent_gradients, job->gates);
        }
    }
}

static share share_of(const recurrent_job *job, int part, int parts) {
    share self = {
        job, keel_share(job->batch, 1, job->by_rows ? part : 0, job->by_rows ? parts : 1),
        keel_share(job->hidden, KEEL_MAX_LANES, job->by_rows ? 0 : part, job->by_rows ? 1 : parts)};
    self.count = self.units.end - self.units.begin;
    return self;
}

static void run_part(void *argument, keel_range tasks, int thread) {
    const recurrent_job *job = argument;
    share self = share_of(job, (int)tasks.begin, job->parts);
    self.packed = job->scratch + tasks.begin * job->scratch_bytes;
    self.sums = self.packed + panel_count(job) * job->packed_bytes;
    self.stage = self.sums + job->sums_bytes;
    self.scratch = self.stage + job->stage_bytes;
    for (int64_t turn = job->turns.begin; turn < job->turns.end; turn++) {
        if (turn == 0)
            set_up(&self);
        else if (job->backward)
            step_backward(&self, job->time - turn);
        else
            step_forward(&self, turn - 1);
    }
}

static int plan(recurrent_job *job) {
    int64_t weights = job->gates * job->hidden * job->hidden;
    int parts = keel_cpu_threads(job->cpu, job->time * (job->batch + 8) * weights / 8, INT64_MAX);
    job->by_rows = parts == 1 || (weights * job->bytes <= job->cpu->cache_bytes &&
                                  job->batch >= (int64_t)KEEL_THIN_ROWS * parts);
    if (!job->by_rows)
        parts = keel_cpu_threads(job->cpu, (job->batch + 8) * weights / 8,
                                 keel_divide_up(job->hidden, KEEL_MAX_LANES));
    share largest = share_of(job, 0, parts);
    int64_t rows = largest.rows.end;
    keel_panel a = state_panel(job, 0), b = weight_panel(job, largest.units, 0);
    job->gemm = keel_gemm_choose(job->cpu, &b, job->batch <= KEEL_THIN_ROWS);
    job->packs = !job->gemm.thin;
    job->gemm.packed = job->packs ? "" : NULL;
    job->packed_bytes =
        job->packs ? keel_round_up(keel_gemm_packed_bytes(&job->gemm, &b), KEEL_ALIGNMENT) : 0;
    job->stage_bytes = keel_round_up(job->gates * largest.count * job->bytes, KEEL_ALIGNMENT);
    job->sums_bytes = rows * job->stage_bytes;
    job->scratch_bytes = panel_count(job) * job->packed_bytes + job->sums_bytes + job->stage_bytes +
                         keel_gemm_fit(&job->gemm, job->cpu, &a, rows, largest.count);
    return parts;
}

void keel_cpu_recurrent(keel_cpu *cpu, const keel_launch *launch) {
    recurrent_job job = {.cpu = cpu,
                         .settings = launch->attributes.recurrent,
                         .backward = launch->kernel == KEEL_KERNEL_RECURRENT_GRADIENT};
    keel_cpu_list_operands(launch, job.views, job.data);
    job.dtype = launch->outputs->dtype;
    job.kernels = keel_cpu_kernels(cpu, job.dtype);
    job.bytes = keel_element_bytes(job.dtype);
    job.batch = launch->outputs->shape.sizes[0];
    job.time = launch->outputs->shape.sizes[1];
    job.hidden = job.views[RNN_WEIGHT]->shape.sizes[1];
    job.gates = job.settings.is_lstm ? 4 : 3;
    if (job.data[RNN_LENGTHS] && !keel_cpu_check_indices(cpu, launch, job.views[RNN_LENGTHS],
                                                         job.time, &job.time, "length", "steps"))
        return;
    job.parts = plan(&job);
    job.scratch = keel_cpu_scratch(cpu, job.parts * job.scratch_bytes);
    int64_t turns = 1 + job.time + job.backward, at_once = job.by_rows ? turns : 1;
    for (int64_t first = 0; job.scratch && first < turns; first += at_once) {
        job.turns = (keel_range){first, first + at_once};
        keel_pool_run(cpu->pool, keel_task_each(job.parts), run_part, &job);
    }
}
