/* The driver for attention.
 *
 * Blocks are counted from the start of a packed sequence and end with it, so its bits depend on
 * neither its place nor its neighbours. Going backward, threads each own heads of the keys for
 * whole stretches, whose gradients they add up in order. For one query after a cache, a block is
 * several heads that share their keys, which are then read once. */
#include "devices/cpu/attention.h"
#include "base/philox.h"
#include "devices/cpu/gemm.h"
#include "tensor/operands.h"

#include <string.h>

static keel_query_block start_block(const keel_attention_job *job, int thread) {
    char *scratch = job->scratch + thread * job->scratch_bytes,
         *words = scratch + 2 * job->scores_bytes;
    return (keel_query_block){job,
                              .scores = scratch,
                              .gradients = scratch + job->scores_bytes,
                              .words = (uint32_t *)words,
                              .results = words + job->words_bytes,
                              .products = words + job->words_bytes + job->results_bytes};
}

static void move_to_row(keel_query_block *at, int64_t row) {
    at->row = row;
    at->sights = at->job->sights + row * at->job->queries;
}

static int64_t stride_for(int64_t keys) {
    return keel_round_up(keys + KEEL_MAX_LANES, KEEL_MAX_LANES) | KEEL_MAX_LANES;
}

/* Takes queries from the start of the range while their keys overlap, up to a block's worth. A
 * place that repeats, as those that fill a batch do, must not change the block of the first. */
static void move_to_queries(keel_query_block *at, keel_range queries) {
    int64_t end = queries.begin + 1,
            most = keel_smaller(queries.begin + KEEL_QUERY_BLOCK, queries.end);
    at->keys = at->sights[queries.begin].keys;
    for (; end < most; end++) {
        keel_range seen = at->sights[end].keys;
        if (seen.begin >= at->keys.end || seen.end <= at->keys.begin ||
            at->sights[end].own == at->sights[end - 1].own)
            break;
        at->keys = (keel_range){keel_smaller(at->keys.begin, seen.begin),
                                keel_larger(at->keys.end, seen.end)};
    }
    at->queries = (keel_range){queries.begin, end};
    at->stride = stride_for(at->keys.end - at->keys.begin);
}

static void one_query_part(void *argument, keel_range heads, int thread) {
    const keel_attention_job *job = argument;
    keel_query_block at = start_block(job, thread);
    for (int64_t head = heads.begin; head < heads.end; head += 1 + at.more_heads) {
        int64_t end = keel_smaller(keel_round_up(head + 1, job->group), heads.end);
        at.more_heads = keel_smaller(end - head, KEEL_THIN_ROWS) - 1;
        at.head = head % job->heads;
        move_to_row(&at, head / job->heads);
        move_to_queries(&at, (keel_range){0, 1});
        keel_attend_forward(&at);
    }
}

/* The work of all the heads of a stretch lies end to end. A thread takes the blocks that start
 * within its share of that, or going backward the heads of the keys that do. */
static void run_stretch(keel_query_block *at, keel_range queries, keel_range share) {
    const keel_attention_job *job = at->job;
    bool forward = job->launch->kernel == KEEL_KERNEL_ATTENTION;
    int64_t before = at->sights[queries.begin].work_before,
            work = at->sights[queries.end].work_before - before;
    for (at->head = 0; at->head < job->heads; at->head++) {
        int64_t lead = forward ? 0 : at->head % job->group,
                start = before * job->heads + (at->head - lead) * work;
        if (start >= share.end || start + (forward ? work - 1 : 0) < share.begin)
            continue;
        if (!forward && lead == 0)
            keel_clear_key_gradients(at, queries.begin, queries.end);
        for (int64_t first = queries.begin; first < queries.end; first = at->queries.end) {
            move_to_queries(at, (keel_range){first, queries.end});
            int64_t place = start + at->sights[first].work_before - before;
            if (!forward)
                keel_attend_backward(at);
            else if (place >= share.begin && place < share.end)
                keel_attend_forward(at);
        }
    }
}

static void stretches_part(void *argument, keel_range share, int thread) {
    const keel_attention_job *job = argument;
    keel_query_block at = start_block(job, thread);
    for (int64_t row = 0; row < job->batch; row++) {
        move_to_row(&at, row);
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

void keel_cpu_attention(keel_cpu *cpu, const keel_launch *launch) {
    const keel_attention_settings *settings = &launch->attributes.attention;
    const int64_t *q = launch->inputs[ATTENTION_QUERIES].shape.sizes,
                  *k = launch->inputs[ATTENTION_KEYS].shape.sizes;
    keel_attention_job job = {cpu,           launch,
                              settings,      keel_compute_dtype(settings->precision),
                              q[AXIS_BATCH], q[AXIS_TIME],
                              q[AXIS_HEADS], q[AXIS_WIDTH],
                              k[AXIS_TIME],  keel_larger(q[AXIS_HEADS] / k[AXIS_HEADS], 1)};
    int64_t capacity = 0, bytes = keel_element_bytes(job.dtype), count = job.batch * job.queries;
    for (int i = ATTENTION_KEYS; count == 0 && i <= ATTENTION_VALUES; i++)
        memset(keel_cpu_address(&launch->outputs[i]), 0,
               (size_t)(keel_shape_count(&launch->outputs[i].shape) * bytes));
    if (count == 0 || !check_data(cpu, &job, &capacity))
        return;
    bool has_one_query = capacity > 0 && job.queries == 1;
    int64_t rows = has_one_query ? KEEL_THIN_ROWS : keel_smaller(job.queries, KEEL_QUERY_BLOCK);
    /* By the cache's room, so that a replay at a later position needs no more scratch. */
    job.scores_bytes = rows * stride_for(capacity + job.keys) * bytes;
    job.words_bytes = (keel_round_up(job.keys, KEEL_PHILOX_WORDS) + (rows + 1) * KEEL_BRIEF_WORDS) *
                      (int64_t)sizeof(uint32_t);
    job.results_bytes = keel_round_up(rows * job.width * bytes, KEEL_ALIGNMENT);
    job.scratch_bytes = 2 * job.scores_bytes + job.words_bytes + job.results_bytes +
                        keel_gemm_most_scratch(cpu, job.dtype);
    int64_t heads = job.batch * job.heads;
    bool forward = launch->kernel == KEEL_KERNEL_ATTENTION;
    int64_t pieces = launch->inputs[ATTENTION_POSITIONS].storage ? job.queries
                     : forward ? keel_divide_up(job.queries, KEEL_QUERY_BLOCK)
                               : 1;
    keel_shares shares = keel_cpu_share(
        cpu, heads * (job.queries + KEEL_MAX_LANES) * (job.past + job.keys) / 4 * job.width,
        (forward ? heads : heads / job.group) * pieces, 1);
    job.scratch = keel_cpu_scratch(cpu, shares.threads * job.scratch_bytes +
                                            (count + 1) * (int64_t)sizeof(keel_sight));
    if (!job.scratch)
        return;
    keel_sight *sights = (keel_sight *)(job.scratch + shares.threads * job.scratch_bytes);
    keel_find_sights(sights, launch, job.past);
    job.sights = sights;
    /* Heads that share their keys stay together. */
    shares.pieces = has_one_query ? shares.threads : shares.pieces;
    shares.tasks = has_one_query ? heads : sights[count].work_before * job.heads;
    keel_pool_run(cpu->pool, shares, has_one_query ? one_query_part : stretches_part, &job);
}
