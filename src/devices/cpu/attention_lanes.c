/* Blocks for the kernel whose lanes are queries, which takes as many keys as stay in the cache. */
#include "base/philox.h"
#include "devices/cpu/attention_parts.h"

enum {
    FEW_KEYS = 48,
    LINES_FETCHED_BY_TILE = 8,
    MOST_LANE_KEYS = 768,
    MOST_LANE_VALUES = 48 << 10 /* in the keys of a block */
};

/* An odd number of cache lines, so that a column's rows fall in different sets. */
static int64_t spread_stride(int64_t width) {
    return keel_round_up(width, KEEL_MAX_LANES) | KEEL_MAX_LANES;
}

/* `products` has copies of the queries, their gradients, the keys and the values, and after them
 * the kernel's `kept`. Packing may write a square's worth of rows too many. */
static int64_t offset_of_copy(const keel_attention_job *job, int64_t place) {
    int64_t rows = keel_smaller(place, 2) * KEEL_QUERY_BLOCK +
                   keel_larger(place - 2, 0) * (job->lane_keys + KEEL_MAX_LANES);
    return rows * spread_stride(job->width) * keel_element_bytes(job->dtype);
}

/* That kernel does not multiply pairs of bf16, which is twice as fast for all but a few keys. */
int64_t keel_fit_lanes(keel_attention_job *job) {
    bool has_pairs = job->settings->precision == KEEL_BF16 && job->cpu->kernels->gemm_bf16;
    int64_t most =
        has_pairs ? FEW_KEYS
                  : keel_smaller(MOST_LANE_KEYS, MOST_LANE_VALUES / keel_larger(job->width, 1));
    bool suits = job->width <= KEEL_LANE_WIDTH && !job->launch->inputs[ATTENTION_BIAS].storage;
    job->lane_keys = suits ? keel_smaller(most, job->keys) : 0;
    return suits ? offset_of_copy(job, 4) + (job->lane_keys + KEEL_SPARE_KEYS) * KEEL_MAX_LANES *
                                                keel_element_bytes(job->dtype)
                 : 0;
}

bool keel_takes_lanes(const keel_query_block *at) {
    int64_t keys = at->keys.end - at->keys.begin;
    return keys > 0 && keys <= at->job->lane_keys && at->job->past == 0 && at->more_heads == 0 &&
           (keys <= FEW_KEYS || rows_of(at) > KEEL_THIN_ROWS);
}

/* A stride of 0 would tell matmul's tile that the operand is packed. */
static bool is_readable(const keel_attention_job *job, const keel_view *view) {
    return view->dtype == job->dtype && job->settings->precision == job->dtype &&
           view->strides[AXIS_WIDTH] == 1 && view->strides[AXIS_TIME] != 0 &&
           job->width % keel_cpu_kernels(job->cpu, job->dtype)->gemm->lanes == 0;
}

static keel_rows copy_at(const keel_query_block *at, int64_t place, int64_t row) {
    int64_t stride = spread_stride(at->job->width);
    return (keel_rows){at->products + offset_of_copy(at->job, place) +
                           row * stride * keel_element_bytes(at->job->dtype),
                       stride};
}

static keel_rows copy_rounded(const keel_query_block *at, keel_rows copy, keel_panel panel) {
    keel_cpu_kernels(at->job->cpu, at->job->dtype)->gemm->pack_left(copy.data, copy.stride, &panel);
    return copy;
}

/* Rows of one head lie so far apart that they crowd into a few sets of the cache. So those that are
 * read again and again are copied, unless they are few. */
static keel_rows ready_queries(const keel_query_block *at, int input, bool are_reread) {
    const keel_view *view = &at->job->launch->inputs[input];
    if (is_readable(at->job, view) && !are_reread)
        return as_rows(queries_of(at, view));
    return copy_rounded(at, copy_at(at, input != ATTENTION_QUERIES, 0), queries_of(at, view));
}

/* The next block mostly sees the same keys, or a few more. */
static void ready_keys(keel_query_block *at, keel_rows *keys, keel_rows *values) {
    const keel_attention_job *job = at->job;
    const keel_view *inputs = job->launch->inputs;
    if (at->keys.end - at->keys.begin <= FEW_KEYS && is_readable(job, &inputs[ATTENTION_KEYS]) &&
        is_readable(job, &inputs[ATTENTION_VALUES])) {
        *keys = as_rows(keys_of(at, &inputs[ATTENTION_KEYS], at->keys));
        *values = as_rows(keys_of(at, &inputs[ATTENTION_VALUES], at->keys));
        return;
    }
    int64_t head = (at->row * job->heads + at->head) / job->group;
    if (head != at->copied_head || at->keys.begin < at->copied.begin ||
        at->keys.begin >= at->copied.end || at->keys.end - at->copied.begin > job->lane_keys)
        at->copied = (keel_range){at->keys.begin, at->keys.begin};
    keel_range fresh = {at->copied.end, keel_larger(at->copied.end, at->keys.end)};
    for (int i = 0; i < 2; i++) {
        if (fresh.begin < fresh.end)
            copy_rounded(at, copy_at(at, 2 + i, fresh.begin - at->copied.begin),
                         keys_of(at, &inputs[ATTENTION_KEYS + i], fresh));
        *(i == 0 ? keys : values) = copy_at(at, 2 + i, at->keys.begin - at->copied.begin);
    }
    at->copied_head = head;
    at->copied.end = fresh.end;
}

static void expect(keel_coming *coming, keel_panel rows) {
    int64_t bytes = keel_element_bytes(rows.dtype);
    if (rows.depth_stride == 1 && rows.width > 0)
        coming->operands[coming->count++] =
            (keel_lookahead){.run = rows.data,
                             .run_bytes = rows.depth * bytes,
                             .run_step = rows.width_stride * bytes,
                             .runs_left = rows.width,
                             .lines_at_once = LINES_FETCHED_BY_TILE};
}

/* A block fetches the next head's rows at its own places in time, for the keys too. */
static void expect_next_head(const keel_query_block *at, keel_coming *coming) {
    const keel_attention_job *job = at->job;
    const keel_launch *launch = job->launch;
    int64_t next = at->head + 1;
    coming->count = 0;
    if (next == job->heads || rows_of(at) <= FEW_KEYS)
        return;
    keel_range keys = {keel_smaller(at->queries.begin, job->keys),
                       keel_smaller(at->queries.end, job->keys)};
    bool backward = launch->kernel == KEEL_KERNEL_ATTENTION_GRADIENT;
    for (int is_input = 0; is_input < 2; is_input++) {
        const keel_view *views = is_input ? launch->inputs : launch->outputs;
        expect(coming, head_of(at, &views[ATTENTION_QUERIES], next, at->queries));
        for (int i = ATTENTION_KEYS;
             i <= ATTENTION_VALUES && next % job->group == 0 && (is_input || backward); i++)
            expect(coming, head_of(at, &views[i], next / job->group, keys));
    }
    if (backward)
        expect(coming, head_of(at, &launch->inputs[ATTENTION_RESULT_GRADIENT], next, at->queries));
}

void keel_attend_by_lane(keel_query_block *at, keel_rows result) {
    const keel_attention_job *job = at->job;
    const keel_view *inputs = job->launch->inputs;
    const uint8_t *mask = (const uint8_t *)keel_cpu_address(&inputs[ATTENTION_MASK]);
    const uint64_t *random = (const uint64_t *)keel_cpu_address(&inputs[ATTENTION_RANDOM]);
    bool backward = job->launch->kernel == KEEL_KERNEL_ATTENTION_GRADIENT,
         are_reread = backward && rows_of(at) > FEW_KEYS;
    keel_range seen[KEEL_QUERY_BLOCK];
    for (int64_t i = 0; i < rows_of(at); i++) {
        keel_range keys = at->sights[at->queries.begin + i].keys;
        seen[i] = (keel_range){keys.begin - at->keys.begin, keys.end - at->keys.begin};
    }
    int64_t groups = keel_divide_up(job->keys, KEEL_PHILOX_WORDS);
    keel_coming coming;
    expect_next_head(at, &coming);
    keel_lane_attention block = {
        .queries = ready_queries(at, ATTENTION_QUERIES, are_reread),
        .results = {result},
        .query_count = rows_of(at),
        .width = job->width,
        .seen = seen,
        .mask = mask ? mask + at->row * job->keys + at->keys.begin : NULL,
        .scores = at->scores,
        .gradients = at->gradients,
        .kept = copy_at(at, 4, 0).data,
        .stride = spread_stride(rows_of(at)),
        .coming = &coming,
        .seed = random ? random[0] : 0,
        .stream = random ? random[1] + job->settings->stream : 0,
        .first_group =
            ((at->row * job->heads + at->head) * job->queries + at->queries.begin) * groups,
        .groups_per_query = groups,
        .first_key = at->keys.begin,
        .scale = job->settings->scale,
        .dropout = job->settings->dropout,
        .precision = job->settings->precision};
    ready_keys(at, &block.keys, &block.values);
    if (backward) {
        block.given = ready_queries(at, ATTENTION_RESULT_GRADIENT, are_reread);
        for (int i = ATTENTION_KEYS; i <= ATTENTION_VALUES; i++)
            block.results[i] = key_gradients(at, i);
    }
    keel_cpu_kernels(job->cpu, job->dtype)->attend_by_lane(&block);
}
