/* A block of queries meets all the keys that it can see, so only that block's scores ever exist.
 * The backward pass computes them again. Over keys that stay in the cache, one kernel does all of
 * that; otherwise it is matmul's kernels and a softmax by rows. */
#include "base/philox.h"
#include "devices/cpu/attention_parts.h"
#include "devices/cpu/gemm.h"

#include <string.h>

static keel_panel scores_of(const keel_query_block *at, const char *data, int64_t keys) {
    return (keel_panel){
        data, at->job->dtype, at->job->settings->precision, rows_of(at), keys, at->stride, 1};
}

static keel_panel transposed(keel_panel panel) {
    return (keel_panel){panel.data,  panel.dtype,        panel.precision,   panel.depth,
                        panel.width, panel.depth_stride, panel.width_stride};
}

static void multiply(keel_query_block *at, keel_panel a, keel_panel b, keel_gemm_target target) {
    at->copied = (keel_range){0};
    keel_gemm_whole(at->job->cpu, &a, &b, &target, at->products);
}

static keel_gemm_target into_rows(char *data, int64_t stride, bool accumulates) {
    return (keel_gemm_target){data, stride, .accumulates = accumulates};
}

/* Each query has whole groups of the stream's words, one word for each key. */
static const uint32_t *draw_words(const keel_query_block *at, int64_t query, uint32_t *words) {
    const keel_range seen = at->sights[query].keys;
    const keel_attention_job *job = at->job;
    const uint64_t *random =
        (const uint64_t *)keel_cpu_address(&job->launch->inputs[ATTENTION_RANDOM]);
    if (!random)
        return NULL;
    int64_t number = (at->row * job->heads + at->head) * job->queries + query,
            skipped = seen.begin / KEEL_PHILOX_WORDS;
    job->cpu->kernels->random_words(
        words, random[0], random[1] + job->settings->stream,
        (uint64_t)(number * keel_divide_up(job->keys, KEEL_PHILOX_WORDS) + skipped),
        keel_divide_up(seen.end, KEEL_PHILOX_WORDS) - skipped);
    return words + seen.begin % KEEL_PHILOX_WORDS;
}

static void give_bias(const keel_query_block *at, int64_t query, keel_attention_row *row) {
    const keel_attention_job *job = at->job;
    const keel_view *bias = &job->launch->inputs[ATTENTION_BIAS];
    const keel_sight *sight = &at->sights[query];
    int64_t bytes = keel_element_bytes(job->dtype),
            line = (at->row * job->heads + at->head) * job->queries + query;
    row->bias = keel_cpu_address(bias) + (at->row * bias->strides[0] + at->head * bias->strides[1] +
                                          query * bias->strides[2]) *
                                             bytes;
    row->columns = bias->shape.sizes[3];
    row->first_column =
        sight->keys.begin + (job->settings->is_relative ? row->columns / 2 - sight->own : 0);
    if (job->launch->output_count > ATTENTION_BIAS_GRADIENT)
        row->bias_gradient = keel_cpu_address(&job->launch->outputs[ATTENTION_BIAS_GRADIENT]) +
                             line * row->columns * bytes;
}

/* The kernel is given each row from the first key that its query sees. */
static void run_rows(const keel_query_block *at, void (*kernel)(const keel_attention_row *row)) {
    const keel_attention_job *job = at->job;
    const uint8_t *mask = (const uint8_t *)keel_cpu_address(&job->launch->inputs[ATTENTION_MASK]);
    int64_t bytes = keel_element_bytes(job->dtype);
    for (int64_t i = 0; i < rows_of(at); i++) {
        int64_t query = keel_smaller(at->queries.begin + i, at->queries.end - 1);
        keel_range seen = at->sights[query].keys;
        int64_t offset = i * at->stride * bytes, unseen = (seen.begin - at->keys.begin) * bytes,
                first_own = keel_larger(seen.begin - job->past, 0);
        if (unseen > 0) {
            memset(at->scores + offset, 0, (size_t)unseen);
            memset(at->gradients + offset, 0, (size_t)unseen);
        }
        keel_attention_row row = {.scores = at->scores + offset + unseen,
                                  .gradients = at->gradients + offset + unseen,
                                  .mask = mask ? mask + at->row * job->keys + first_own : NULL,
                                  .words = draw_words(at, query, at->words),
                                  .past = keel_larger(job->past - seen.begin, 0),
                                  .visible = seen.end - seen.begin,
                                  .count = at->keys.end - seen.begin,
                                  .scale = job->settings->scale,
                                  .dropout = job->settings->dropout};
        if (job->launch->inputs[ATTENTION_BIAS].storage)
            give_bias(at, query, &row);
        kernel(&row);
    }
}

static void run_products(keel_query_block *at, keel_gemm_target sums) {
    const keel_attention_job *job = at->job;
    const keel_view *inputs = job->launch->inputs;
    keel_range past = {keel_smaller(at->keys.begin, job->past), job->past},
               own = {at->keys.begin - past.begin, at->keys.end - job->past};
    int64_t past_count = past.end - past.begin;
    char *own_scores = at->scores + past_count * keel_element_bytes(job->dtype);
    keel_panel queries = queries_of(at, &inputs[ATTENTION_QUERIES]);
    if (past_count > 0)
        multiply(at, queries, keys_of(at, &inputs[ATTENTION_PAST_KEYS], past),
                 into_rows(at->scores, at->stride, false));
    multiply(at, queries, keys_of(at, &inputs[ATTENTION_KEYS], own),
             into_rows(own_scores, at->stride, false));
    run_rows(at, keel_cpu_kernels(job->cpu, job->dtype)->attention[0]);
    multiply(at, scores_of(at, own_scores, own.end - own.begin),
             transposed(keys_of(at, &inputs[ATTENTION_VALUES], own)), sums);
    sums.accumulates = true;
    if (past_count > 0)
        multiply(at, scores_of(at, at->scores, past_count),
                 transposed(keys_of(at, &inputs[ATTENTION_PAST_VALUES], past)), sums);
}

void keel_attend_forward(keel_query_block *at) {
    const keel_attention_job *job = at->job;
    const keel_view *output = job->launch->outputs;
    keel_panel result = queries_of(at, output);
    keel_rows sums =
        output->dtype == job->dtype ? as_rows(result) : (keel_rows){at->results, job->width};
    if (keel_takes_lanes(at))
        keel_attend_by_lane(at, sums);
    else
        run_products(at, into_rows(sums.data, sums.stride, false));
    for (int64_t i = 0; output->dtype != job->dtype && i < result.width; i++)
        job->cpu->kernels->narrow(
            (char *)result.data + i * result.width_stride * keel_element_bytes(output->dtype),
            output->dtype, (const float *)at->results + i * job->width, job->width);
}

static void add_rows(const keel_attention_job *job, keel_rows totals, keel_rows parts,
                     keel_range rows) {
    keel_arithmetic add = keel_cpu_kernels(job->cpu, job->dtype)->arithmetic[KEEL_CODE_ADD];
    int64_t bytes = keel_element_bytes(job->dtype);
    for (int64_t row = rows.begin; row < rows.end; row++) {
        char *total = (char *)totals.data + row * totals.stride * bytes;
        add(total,
            (keel_stream[]){{total, 1}, {(char *)parts.data + row * parts.stride * bytes, 1}},
            job->width);
    }
}

/* A product of very few rows would add its terms to the total one by one. */
static void add_by_key(keel_query_block *at, int output, keel_panel weights,
                       keel_panel of_queries) {
    keel_rows totals = key_gradients(at, output), parts = {at->results, at->job->width};
    bool is_thin = weights.depth <= KEEL_THIN_ROWS;
    multiply(at, transposed(weights), transposed(of_queries),
             is_thin ? into_rows(parts.data, parts.stride, false)
                     : into_rows(totals.data, totals.stride, true));
    if (is_thin)
        add_rows(at->job, totals, parts, (keel_range){0, weights.depth});
}

void keel_attend_backward(keel_query_block *at) {
    const keel_attention_job *job = at->job;
    const keel_view *inputs = job->launch->inputs, *outputs = job->launch->outputs;
    keel_rows result = as_rows(queries_of(at, &outputs[ATTENTION_QUERIES]));
    if (keel_takes_lanes(at)) {
        keel_attend_by_lane(at, result);
        return;
    }
    keel_panel queries = queries_of(at, &inputs[ATTENTION_QUERIES]),
               given = queries_of(at, &inputs[ATTENTION_RESULT_GRADIENT]),
               keys = keys_of(at, &inputs[ATTENTION_KEYS], at->keys),
               gradients = scores_of(at, at->gradients, keys.width);
    multiply(at, queries, keys, into_rows(at->scores, at->stride, false));
    multiply(at, given, keys_of(at, &inputs[ATTENTION_VALUES], at->keys),
             into_rows(at->gradients, at->stride, false));
    run_rows(at, keel_cpu_kernels(job->cpu, job->dtype)->attention[1]);
    multiply(at, gradients, transposed(keys), into_rows(result.data, result.stride, false));
    add_by_key(at, ATTENTION_KEYS, gradients, queries);
    add_by_key(at, ATTENTION_VALUES, scores_of(at, at->scores, keys.width), given);
}

void keel_add_key_gradients(const keel_query_block *at, keel_range keys) {
    keel_range rows = {keel_larger(keys.begin, at->keys.begin) - at->keys.begin,
                       keel_smaller(keys.end, at->keys.end) - at->keys.begin};
    for (int i = ATTENTION_KEYS; i <= ATTENTION_VALUES; i++)
        add_rows(at->job, as_rows(keys_of(at, &at->job->launch->outputs[i], at->keys)),
                 key_gradients(at, i), rows);
}

void keel_clear_key_gradients(const keel_query_block *at, int64_t first, int64_t end) {
    const keel_attention_job *job = at->job;
    keel_range keys = {at->sights[first].border,
                       end < job->queries ? at->sights[end].border : job->keys};
    for (int i = ATTENTION_KEYS; i <= ATTENTION_VALUES; i++) {
        keel_panel head = keys_of(at, &job->launch->outputs[i], keys);
        int64_t bytes = keel_element_bytes(head.dtype);
        for (int64_t key = 0; head.data && key < head.width; key++)
            memset((char *)head.data + key * head.width_stride * bytes, 0,
                   (size_t)(head.depth * bytes));
    }
}
