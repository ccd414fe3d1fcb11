/* The driver for attention.
 *
 * A block of queries meets all the keys that it can see, so only that block's scores ever exist.
 * The backward pass computes them again. Its threads each own whole heads of the keys, whose
 * gradients they add up in order. */
#include "base/philox.h"
#include "devices/cpu/gemm.h"
#include "tensor/operands.h"

#include <string.h>

enum {
    QUERY_BLOCK = 96
};

typedef struct attention_job {
    const keel_cpu *cpu;
    const keel_launch *launch;
    const keel_attention_settings *settings;
    keel_dtype dtype; /* of the sums */
    int64_t batch, queries, heads, width, keys, group, past;
    int64_t stride; /* between rows of scores */
    char *scratch;
    int64_t scores_bytes, words_bytes, results_bytes, scratch_bytes; /* for each thread */
} attention_job;

/* Where one thread stands: a block of one head's queries, and the keys that any of them sees. */
typedef struct block {
    const attention_job *job;
    int64_t row, head;
    keel_range queries;
    int64_t keys;
    char *scores, *gradients, *results, *products;
    uint32_t *words;
} block;

/* Some positions of one head, with the width as its depth. */
static keel_panel head_of(const block *at, const keel_view *view, int64_t head, keel_range time) {
    const int64_t *strides = view->strides;
    int64_t offset = at->row * strides[AXIS_BATCH] + time.begin * strides[AXIS_TIME] +
                     head * strides[AXIS_HEADS];
    return (keel_panel){keel_cpu_address(view) + offset * keel_element_bytes(view->dtype),
                        view->dtype,
                        at->job->settings->precision,
                        time.end - time.begin,
                        at->job->width,
                        strides[AXIS_TIME],
                        strides[AXIS_WIDTH]};
}

static keel_panel queries_of(const block *at, const keel_view *view) {
    return head_of(at, view, at->head, at->queries);
}

static keel_panel keys_of(const block *at, const keel_view *view, int64_t count) {
    return head_of(at, view, at->head / at->job->group, (keel_range){0, count});
}

static keel_panel scores_of(const block *at, const char *data, int64_t keys) {
    return (keel_panel){data,
                        at->job->dtype,
                        at->job->settings->precision,
                        at->queries.end - at->queries.begin,
                        keys,
                        at->job->stride,
                        1};
}

static keel_panel transposed(keel_panel panel) {
    return (keel_panel){panel.data,  panel.dtype,        panel.precision,   panel.depth,
                        panel.width, panel.depth_stride, panel.width_stride};
}

static void multiply(const block *at, keel_panel a, keel_panel b, keel_gemm_target target) {
    if (a.width == 0 || b.width == 0)
        return;
    keel_gemm gemm = keel_gemm_choose(at->job->cpu, &b, a.width <= KEEL_THIN_ROWS);
    keel_gemm_fit(&gemm, at->job->cpu, &a, a.width, b.width);
    keel_gemm_run(&gemm, &a, &b, (keel_range){0, a.width}, (keel_range){0, b.width}, &target,
                  at->products);
}

static keel_gemm_target into_rows(char *data, int64_t stride, bool accumulates) {
    return (keel_gemm_target){data, stride, .accumulates = accumulates};
}

static keel_gemm_target into_head(keel_panel head, bool accumulates) {
    return into_rows((char *)head.data, head.width_stride, accumulates);
}

static int64_t keys_seen_by(const attention_job *job, int64_t query) {
    return job->settings->causal ? keel_larger(query + 1 + job->keys - job->queries, 0) : job->keys;
}

/* Each query has whole groups of the stream's words, one word for each key. */
static void run_rows(const block *at, void (*kernel)(const keel_attention_row *row)) {
    const attention_job *job = at->job;
    const uint64_t *random =
        (const uint64_t *)keel_cpu_address(&job->launch->inputs[ATTENTION_RANDOM]);
    const char *mask = keel_cpu_address(&job->launch->inputs[ATTENTION_MASK]);
    for (int64_t query = at->queries.begin; query < at->queries.end; query++) {
        int64_t offset = (query - at->queries.begin) * job->stride * keel_element_bytes(job->dtype);
        keel_attention_row row = {at->scores + offset,
                                  at->gradients + offset,
                                  mask ? (const uint8_t *)mask + at->row * job->keys : NULL,
                                  random ? at->words : NULL,
                                  job->past,
                                  job->past + keys_seen_by(job, query),
                                  job->past + at->keys,
                                  job->settings->scale,
                                  job->settings->dropout};
        int64_t number = (at->row * job->heads + at->head) * job->queries + query;
        if (random)
            job->cpu->kernels->random_words(
                at->words, random[0], random[1] + job->settings->stream,
                (uint64_t)(number * keel_divide_up(job->keys, KEEL_PHILOX_WORDS)),
                keel_divide_up(row.visible, KEEL_PHILOX_WORDS));
        kernel(&row);
    }
}

static void run_forward(const block *at) {
    const attention_job *job = at->job;
    const keel_view *inputs = job->launch->inputs, *output = job->launch->outputs;
    int64_t bytes = keel_element_bytes(job->dtype);
    char *own_scores = at->scores + job->past * bytes;
    keel_panel queries = queries_of(at, &inputs[ATTENTION_QUERIES]),
               result = queries_of(at, output);
    keel_gemm_target sums = output->dtype == job->dtype ? into_head(result, false)
                                                        : into_rows(at->results, job->width, false);
    if (job->past > 0)
        multiply(at, queries, keys_of(at, &inputs[ATTENTION_PAST_KEYS], job->past),
                 into_rows(at->scores, job->stride, false));
    multiply(at, queries, keys_of(at, &inputs[ATTENTION_KEYS], at->keys),
             into_rows(own_scores, job->stride, false));
    run_rows(at, keel_cpu_kernels(job->cpu, job->dtype)->attention[0]);
    multiply(at, scores_of(at, own_scores, at->keys),
             transposed(keys_of(at, &inputs[ATTENTION_VALUES], at->keys)), sums);
    sums.accumulates = true;
    if (job->past > 0)
        multiply(at, scores_of(at, at->scores, job->past),
                 transposed(keys_of(at, &inputs[ATTENTION_PAST_VALUES], job->past)), sums);
    for (int64_t i = 0; output->dtype != job->dtype && i < result.width; i++)
        job->cpu->kernels->narrow((char *)result.data +
                                      i * result.width_stride * keel_element_bytes(output->dtype),
                                  output->dtype, at->results + i * job->width * bytes, job->width);
}

static void run_backward(const block *at) {
    const attention_job *job = at->job;
    const keel_view *inputs = job->launch->inputs, *outputs = job->launch->outputs;
    keel_panel queries = queries_of(at, &inputs[ATTENTION_QUERIES]),
               given = queries_of(at, &inputs[ATTENTION_RESULT_GRADIENT]),
               keys = keys_of(at, &inputs[ATTENTION_KEYS], at->keys),
               gradients = scores_of(at, at->gradients, at->keys);
    multiply(at, queries, keys, into_rows(at->scores, job->stride, false));
    multiply(at, given, keys_of(at, &inputs[ATTENTION_VALUES], at->keys),
             into_rows(at->gradients, job->stride, false));
    run_rows(at, keel_cpu_kernels(job->cpu, job->dtype)->attention[1]);
    multiply(at, gradients, transposed(keys),
             into_head(queries_of(at, &outputs[ATTENTION_QUERIES]), false));
    multiply(at, transposed(gradients), transposed(queries),
             into_head(keys_of(at, &outputs[ATTENTION_KEYS], at->keys), true));
    multiply(at, transposed(scores_of(at, at->scores, at->keys)), transposed(given),
             into_head(keys_of(at, &outputs[ATTENTION_VALUES], at->keys), true));
}

static block start_block(const attention_job *job, int part) {
    char *scratch = job->scratch + part * job->scratch_bytes,
         *words = scratch + 2 * job->scores_bytes;
    return (block){job,
                   .scores = scratch,
                   .gradients = scratch + job->scores_bytes,
                   .words = (uint32_t *)words,
                   .results = words + job->words_bytes,
                   .products = words + job->words_bytes + job->results_bytes};
}

static void move_block(block *at, int64_t head, int64_t first) {
    const attention_job *job = at->job;
    at->row = head / job->heads;
    at->head = head % job->heads;
    at->queries = (keel_range){first, keel_smaller(first + QUERY_BLOCK, job->queries)};
    at->keys = keys_seen_by(job, at->queries.end - 1);
}

static void forward_part(void *argument, int part, int parts) {
    const attention_job *job = argument;
    block at = start_block(job, part);
    int64_t blocks = keel_divide_up(job->queries, QUERY_BLOCK);
    keel_range tasks = keel_share(job->batch * job->heads * blocks, 1, part, parts);
    for (int64_t task = tasks.begin; task < tasks.end; task++) {
        move_block(&at, task / blocks, task % blocks * QUERY_BLOCK);
        run_forward(&at);
    }
}

static void clear_head(const block *at, const keel_view *view) {
    keel_panel head = keys_of(at, view, at->job->keys);
    int64_t bytes = keel_element_bytes(head.dtype);
    for (int64_t key = 0; head.data && key < head.width; key++)
        memset((char *)head.data + key * head.width_stride * bytes, 0,
               (size_t)(head.depth * bytes));
}

static void backward_part(void *argument, int part, int parts) {
    const attention_job *job = argument;
    block at = start_block(job, part);
    keel_range heads = keel_share(job->batch * job->heads, job->group, part, parts);
    for (int64_t head = heads.begin; head < heads.end; head++) {
        move_block(&at, head, 0);
        for (int i = ATTENTION_KEYS; i <= ATTENTION_VALUES && head % job->group == 0; i++)
            clear_head(&at, &job->launch->outputs[i]);
        for (int64_t first = 0; first < job->queries; first += QUERY_BLOCK) {
            move_block(&at, head, first);
            run_backward(&at);
        }
    }
}

void keel_cpu_attention(keel_cpu *cpu, const keel_launch *launch) {
    const keel_attention_settings *settings = &launch->attributes.attention;
    const int64_t *q = launch->inputs[ATTENTION_QUERIES].shape.sizes,
                  *k = launch->inputs[ATTENTION_KEYS].shape.sizes;
    bool forward = launch->kernel == KEEL_KERNEL_ATTENTION;
    attention_job job = {cpu,           launch,
                         settings,      keel_compute_dtype(settings->precision),
                         q[AXIS_BATCH], q[AXIS_TIME],
                         q[AXIS_HEADS], q[AXIS_WIDTH],
                         k[AXIS_TIME],  keel_larger(q[AXIS_HEADS] / k[AXIS_HEADS], 1)};
    int64_t capacity = forward && launch->inputs[ATTENTION_PAST_LENGTH].storage
                           ? launch->inputs[ATTENTION_PAST_KEYS].shape.sizes[AXIS_TIME]
                           : 0;
    if (forward && launch->inputs[ATTENTION_PAST_LENGTH].storage) {
        if (!keel_cpu_check_indices(cpu, launch, &launch->inputs[ATTENTION_PAST_LENGTH], capacity,
                                    &capacity, "the length", "cached positions"))
            return;
        job.past = *(const int64_t *)keel_cpu_address(&launch->inputs[ATTENTION_PAST_LENGTH]);
    }
    int64_t bytes = keel_element_bytes(job.dtype), rows = keel_smaller(job.queries, QUERY_BLOCK);
    /* By the cache's room, so that a replay at a later position needs no more scratch. */
    job.stride = keel_round_up(capacity + job.keys, KEEL_MAX_LANES) | KEEL_MAX_LANES;
    job.scores_bytes = rows * job.stride * bytes;
    job.words_bytes = keel_round_up(job.keys, KEEL_PHILOX_WORDS) * (int64_t)sizeof(uint32_t);
    job.results_bytes = keel_round_up(rows * job.width * bytes, KEEL_ALIGNMENT);
    job.scratch_bytes = 2 * job.scores_bytes + job.words_bytes + job.results_bytes +
                        keel_gemm_most_scratch(cpu, job.dtype);
    int64_t heads = job.batch * job.heads;
    int parts = keel_cpu_parts(
        cpu, heads * (job.queries + KEEL_MAX_LANES) * (job.past + job.keys) / 4 * job.width,
        forward ? heads * keel_divide_up(job.queries, QUERY_BLOCK) : heads / job.group);
    job.scratch = keel_cpu_scratch(cpu, parts * job.scratch_bytes);
    if (job.scratch)
        keel_pool_run(cpu->pool, parts, forward ? forward_part : backward_part, &job);
}
