/* A graph whose launches run side by side, unless one needs the memory of another.
 *
 * Each launch goes to one of a few branches, each of which has its own scratch and keeps its order.
 * All branches join every so often, so that a launch is compared with only a few others. */
#include "devices/gpu/branches.h"

enum {
    /* A product over more bytes fills the device alone, and may need much scratch. */
    LARGE_BYTES = 32 << 20
};

static size_t bytes_of(const keel_view *view) {
    return view->storage ? (size_t)(keel_view_span(view) * keel_element_bytes(view->dtype)) : 0;
}

static bool overlap(const keel_view *a, const keel_view *b) {
    return a->storage && b->storage && a->storage->buffer == b->storage->buffer &&
           keel_gpu_first_byte(a) < keel_gpu_first_byte(b) + bytes_of(b) &&
           keel_gpu_first_byte(b) < keel_gpu_first_byte(a) + bytes_of(a);
}

static bool writes_operand_of(const keel_launch *writer, const keel_launch *other) {
    for (int i = 0; i < writer->output_count; i++) {
        for (int j = 0; j < other->input_count; j++)
            if (overlap(&writer->outputs[i], &other->inputs[j]))
                return true;
        for (int j = 0; j < other->output_count; j++)
            if (overlap(&writer->outputs[i], &other->outputs[j]))
                return true;
    }
    return false;
}

static bool is_large(const keel_launch *launch) {
    size_t bytes = launch->output_count > 0 ? bytes_of(launch->outputs) : 0;
    for (int i = 0; i < launch->input_count; i++)
        bytes += bytes_of(&launch->inputs[i]);
    return bytes > LARGE_BYTES && keel_launch_precision(launch) != KEEL_F32;
}

static uint64_t bit(int turn) {
    return (uint64_t)1 << turn;
}

static void add_turn(keel_gpu *gpu, keel_branches *self, keel_turn turn) {
    if (!KEEL_PUSH(gpu->memory, &self->turns, turn))
        keel_gpu_lacked_memory(gpu);
}

/* A join is turn 0 of what follows. */
static void join(keel_gpu *gpu, keel_branches *self, int64_t end) {
    keel_turn turn = {end};
    for (int branch = 0; branch < KEEL_GPU_BRANCHES; branch++) {
        turn.awaited |= branch > 0 && self->last[branch] > 0 ? bit(self->last[branch]) : 0;
        self->last[branch] = 0;
    }
    add_turn(gpu, self, turn);
    self->count = 1;
    self->ancestors[0] = bit(0);
}

/* A branch that holds nothing but what the launch needs anyway, and of those the latest; or else
 * the one that has been left alone the longest. */
static int choose_branch(const keel_branches *self, uint64_t needed) {
    int best = -1, oldest = 0;
    for (int branch = 0; branch < KEEL_GPU_BRANCHES; branch++) {
        if (needed & bit(self->last[branch]) && (best < 0 || self->last[branch] > self->last[best]))
            best = branch;
        oldest = self->last[branch] < self->last[oldest] ? branch : oldest;
    }
    return best >= 0 ? best : oldest;
}

static uint64_t needed_by(const keel_branches *self, const keel_launch *launch) {
    uint64_t needed = bit(0);
    for (int turn = self->count - 1; turn > 0; turn--)
        if (!(needed & bit(turn)) && (writes_operand_of(self->launches[turn], launch) ||
                                      writes_operand_of(launch, self->launches[turn])))
            needed |= self->ancestors[turn];
    return needed;
}

void keel_begin_turn(keel_gpu *gpu, keel_branches *self, const keel_launch *launch) {
    if (self->count == 0 || self->count == KEEL_GPU_TURNS)
        join(gpu, self, gpu->recording->count);
    self->begin = gpu->recording->count;
    self->needed = needed_by(self, launch);
    gpu->branch = is_large(launch) ? 0 : choose_branch(self, self->needed);
    gpu->may_halt = false;
}

/* Every kernel reads the status, so one that may set it runs between two joins. */
void keel_end_turn(keel_gpu *gpu, keel_branches *self, const keel_launch *launch) {
    if (gpu->may_halt) {
        join(gpu, self, self->begin);
        self->needed = bit(0);
    }
    keel_turn turn = {gpu->recording->count, gpu->branch, self->count++};
    int last = self->last[turn.branch];
    uint64_t known = last > 0 || turn.branch == 0 ? self->ancestors[last] : 0;
    for (int earlier = turn.number - 1; earlier >= 0; earlier--) {
        if (self->needed & ~known & bit(earlier)) {
            turn.awaited |= bit(earlier);
            known |= self->ancestors[earlier];
        }
    }
    self->ancestors[turn.number] = known | bit(turn.number);
    self->launches[turn.number] = launch;
    self->last[turn.branch] = turn.number;
    add_turn(gpu, self, turn);
    if (gpu->may_halt)
        join(gpu, self, turn.end);
    gpu->branch = 0;
}

void *keel_make_graph(keel_gpu *gpu, keel_branches *self, const keel_gpu_commands *commands) {
    join(gpu, self, commands->count);
    if (!keel_gpu_sound(gpu) || !gpu->driver->begin_graph(gpu))
        return NULL;
    for (int64_t i = 0, done = 0; i < self->turns.count; done = self->turns.items[i++].end) {
        const keel_turn *turn = &self->turns.items[i];
        gpu->branch = turn->branch;
        for (int earlier = 0; earlier < KEEL_GPU_TURNS; earlier++)
            if (turn->awaited & bit(earlier))
                gpu->driver->await_turn(gpu, earlier);
        if (turn->end > done)
            keel_gpu_run_commands(gpu, &(keel_gpu_commands){.items = commands->items + done,
                                                            .count = turn->end - done});
        gpu->driver->end_turn(gpu, turn->number);
    }
    return gpu->driver->end_graph(gpu);
}
