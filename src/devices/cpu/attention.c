/* The driver for attention.
 *
 * Blocks are counted from the start of a packed sequence and end with it, so its bits depend on
 * neither its place nor its neighbours. Going backward, threads each own heads of the keys for
 * whole stretches, whose gradients they add up in order, or if those are few they go in waves. For
 * one query after a cache, a block is several heads that share their keys, which are then read
 * once. */
#include "devices/cpu/attention.h"
#include "base/philox.h"
#include "devices/cpu/gemm.h"
#include "tensor/operands.h"

#include <string.h>

enum {
    LEAST_WORK_IN_WAVES = 1 << 17 /* of a block, in scores times the width */
};

void keel_give_scratch(keel_query_block *at, int thread) {
    const keel_attention_job *job = at->job;
    at->scores = job->scratch + thread * job->scratch_bytes;
    at->gradients = at->scores + job->scores_bytes;
    at->words = (uint32_t *)(at->gradients + job->scores_bytes);
    at->results = (char *)at->words + job->words_bytes;
    at->products = at->results + job->results_bytes;
}

void keel_move_to_row(keel_query_block *at, int64_t row) {
    at->row = row;
    at->sights = at->job->sights + row * at->job->queries;
}

static int64_t stride_for(int64_t keys) {
    return keel_round_up(keys + KEEL_MAX_LANES, KEEL_MAX_LANES) | KEEL_MAX_LANES;
}

/* Takes queries of one stretch while their keys overlap, up to a block's worth. A place that
 * repeats, as those that fill a batch do, must not change the block of the first. */
void keel_move_to_queries(keel_query_block *at, int64_t first) {
    int64_t end = first + 1;
    at->keys = at->sights[first].keys;
    for (; end < first + KEEL_QUERY_BLOCK && at->sights[end].border < 0; end++) {
        keel_range seen = at->sights[end].keys;
        if (seen.begin >= at->keys.end || seen.end <= at->keys.begin ||
            at->sights[end].own == at->sights[end - 1].own)
            break;
        at->keys = keel_range_around(at->keys, seen);
    }
    at->queries = (keel_range){first, end};
    at->stride = stride_for(at->keys.end - at->keys.begin);
}

static void one_query_part(void *argument, keel_range heads, int thread) {
    const keel_attention_job *job = argument;
    keel_query_block at = {.job = job};
    keel_give_scratch(&at, thread);
    for (int64_t head = heads.begin; head < heads.end; head += 1 + at.more_heads) {
        int64_t end = keel_smaller(keel_round_up(head + 1, job->group), heads.end);
        at.more_heads = keel_smaller(end - head, KEEL_THIN_ROWS) - 1;
        at.head = head % job->heads;
        keel_move_to_row(&at, head / job->heads);
        keel_move_to_queries(&at, 0);
        keel_attend_forward(&at);
    }
}

/* The work of all the heads of a stretch lies end to end. A thread takes the blocks that start
 * within its share of that, or going backward the heads of the keys that do. */
static void run_stretch(keel_query_block *at, keel_range queries, keel_range share) {
    const keel_attention_job *job = at->job;
    bool forward = job->launch->kernel == KEEL_KERNEL_ATTENTION;
    int64_t before = at->sights[queries.begin].work_before,
            work = at->sights[queries.end].work_before - before,
            together = forward ? 1 : job->group;
    for (int64_t head = 0; head < job->heads; head += together) {
        int64_t start = before * job->heads + head * work;
        if (start >= share.end || start + (forward ? work - 1 : 0) < share.begin)
            continue;
        at->head = head;
        if (!forward)
            keel_clear_key_gradients(at, queries.begin, queries.end);
        for (int64_t first = queries.begin; first < queries.end; first = at->queries.end) {
            keel_move_to_queries(at, first);
            int64_t place = start + at->sights[first].work_before - before;
            if (forward && place >= share.begin && place < share.end)
                keel_attend_forward(at);
            for (int64_t i = 0; !forward && i < together; i++) {
                at->head = head + i;
                keel_attend_backward(at);
            }
        }
    }
}

static void stretches_part(void *argument, keel_range share, int thread) {
    const keel_attention_job *job = argument;
    keel_query_block at = {.job = job};
    keel_give_scratch(&at, thread);
    for (int64_t row = 0; row < job->batch; row++) {
        keel_move_to_row(&at, row);
        for (int64_t first = 0, end = 1; first < job->queries; first = end++) {
            while (at.sights[end].border < 0)
                end++;
            if (at.sights[first].work_before * job->heads < share.end &&
                at.sights[end].work_before * job->heads > share.begin)
                run_stretch(&at, (keel_range){first, end}, share);
        }
    }
}

/* Checks what only the device can, and reads the cache's length. */
static bool check_data(keel_cpu *cpu, keel_attention_job *job, int64_t *capacity) {
    const keel_view *inputs = job->launch->inputs, *length = &inputs[ATTENTION_PAST_LENGTH];
    if (job->launch->kernel == KEEL_KERNEL_ATTENTION && length->storage) {
        *capacity = inputs[ATTENTION_PAST_KEYS].shape.sizes[AXIS_TIME];
        if (!keel_cpu_check_indices(cpu, job->launch, length, *capacity, capacity, "the length",
                                    "cached positions"))
            return false;
        job->past = *(const int64_t *)keel_cpu_address(length);
    }
    return !inputs[ATTENTION_PLACES].storage ||
           keel_cpu_check_indices(cpu, job->launch, &inputs[ATTENTION_PLACES], job->keys, NULL,
                                  "the place", "keys");
}

/* By the cache's room, so that a replay at a later position needs no more scratch. */
static void fit_scratch(keel_attention_job *job, int64_t rows, int64_t capacity) {
    int64_t bytes = keel_element_bytes(job->dtype), for_lanes = keel_fit_lanes(job);
    job->scores_bytes = keel_larger(rows * stride_for(capacity + job->keys),
                                    (job->lane_keys + KEEL_SPARE_KEYS) * stride_for(rows)) *
                        bytes;
    job->words_bytes = (keel_round_up(job->keys, KEEL_PHILOX_WORDS) + KEEL_PHILOX_WORDS) *
                       (int64_t)sizeof(uint32_t);
    job->results_bytes =
        keel_round_up(keel_larger(rows, KEEL_THIN_ROWS) * job->width * bytes, KEEL_ALIGNMENT);
    job->scratch_bytes = 2 * job->scores_bytes + job->words_bytes + job->results_bytes +
                         keel_larger(keel_gemm_most_scratch(job->cpu, job->dtype), for_lanes);
}

/* By the shapes alone, since it decides on scratch, of which a replay must need no more. A block of
 * few queries would spend its time on clearing and adding what it keeps apart. */
static bool allows_waves(const keel_attention_job *job, int threads) {
    return threads > 1 && job->batch * job->heads / job->group < 2L * threads &&
           4 * keel_smaller(job->queries, KEEL_QUERY_BLOCK) >= job->width;
}

/* Whether threads that each own whole stretches would wait for longer than waves cost, which is up
 * to half as much again. Small blocks are not worth a wave. */
static bool needs_waves(const keel_attention_job *job, int threads) {
    const keel_sight *sights = job->sights;
    int64_t count = job->batch * job->queries, largest = 0, queries = 0;
    for (int64_t first = 0, end = 1; first < count; first = end++) {
        while (sights[end].border < 0)
            end++;
        if (sights[end].work_before - sights[first].work_before > largest) {
            largest = sights[end].work_before - sights[first].work_before;
            queries = end - first;
        }
    }
    int64_t blocks = keel_divide_up(queries, KEEL_QUERY_BLOCK),
            even = keel_divide_up(sights[count].work_before * job->heads, threads);
    return blocks * job->group > 1 && largest / blocks * job->width >= LEAST_WORK_IN_WAVES &&
           2 * keel_round_up(even, largest * job->group) > 3 * even;
}

void keel_cpu_attention(keel_cpu *cpu, const keel_launch *launch) {
    const keel_attention_settings *settings = &launch->attributes.attention;
    const int64_t *q = launch->inputs[ATTENTION_QUERIES].shape.sizes,
                  *k = launch->inputs[ATTENTION_KEYS].shape.sizes;
    keel_attention_job job = {cpu,           launch,
                              settings,      keel_compute_dtype(settings->precision),
                              q[AXIS_BATCH], q[AXIS_TIME],
                              q[AXIS_HEADS], q[AXIS_WIDTH],
                              k[AXIS_TIME],  keel_larger(q[AXIS_HEADS] / k[AXIS_HEADS], 1)};
    int64_t capacity = 0, count = job.batch * job.queries, heads = job.batch * job.heads;
    for (int i = ATTENTION_KEYS; count == 0 && i <= ATTENTION_VALUES; i++)
        memset(
            keel_cpu_address(&launch->outputs[i]), 0,
            (size_t)(keel_shape_count(&launch->outputs[i].shape) * keel_element_bytes(job.dtype)));
    if (count == 0 || !check_data(cpu, &job, &capacity))
        return;
    bool has_one_query = capacity > 0 && job.queries == 1,
         forward = launch->kernel == KEEL_KERNEL_ATTENTION;
    fit_scratch(&job, has_one_query ? KEEL_THIN_ROWS : keel_smaller(job.queries, KEEL_QUERY_BLOCK),
                capacity);
    int64_t pieces = launch->inputs[ATTENTION_POSITIONS].storage
                         ? job.queries
                         : keel_divide_up(job.queries, KEEL_QUERY_BLOCK);
    keel_shares shares = keel_cpu_share(
        cpu, heads * (job.queries + KEEL_MAX_LANES) * (job.past + job.keys) / 4 * job.width,
        heads * pieces, 1);
    bool may_need_waves = !forward && allows_waves(&job, shares.threads);
    int64_t own_bytes = shares.threads * job.scratch_bytes;
    int64_t bytes = own_bytes + (may_need_waves ? keel_wave_bytes(&job, shares.threads) : 0);
    job.scratch = keel_cpu_scratch(cpu, bytes + (count + 1) * (int64_t)sizeof(keel_sight));
    if (!job.scratch)
        return;
    keel_find_sights((keel_sight *)(job.scratch + bytes), launch, job.past);
    job.sights = (keel_sight *)(job.scratch + bytes);
    if (may_need_waves && needs_waves(&job, shares.threads)) {
        keel_attend_in_waves(&job, shares.threads, job.scratch + own_bytes);
        return;
    }
    /* Heads that share their keys stay together. */
    shares.pieces = has_one_query ? shares.threads : shares.pieces;
    shares.tasks = has_one_query ? heads : job.sights[count].work_before * job.heads;
    keel_pool_run(cpu->pool, shares, has_one_query ? one_query_part : stretches_part, &job);
}
