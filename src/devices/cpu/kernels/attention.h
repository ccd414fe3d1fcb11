/* One query's scores to its probabilities, and their gradients back. */
#ifndef KEEL_DEVICES_CPU_KERNELS_ATTENTION_H
#define KEEL_DEVICES_CPU_KERNELS_ATTENTION_H

#include "devices/cpu/kernels/rows.h"

/* The keys that have a column of the bias to themselves. */
static keel_range keys_with_columns(const keel_attention_row *row) {
    int64_t begin = keel_smaller(keel_larger(-row->first_column, 0), row->visible);
    return (keel_range){
        begin, keel_larger(keel_smaller(row->columns - row->first_column, row->visible), begin)};
}

static void add_bias(real *restrict scores, const keel_attention_row *row) {
    const real *restrict bias = row->bias;
    const keel_range own = keys_with_columns(row);
    for (int64_t key = 0; key < own.begin; key++)
        scores[key] += bias[0];
    for (int64_t key = own.end; key < row->visible; key++)
        scores[key] += bias[row->columns - 1];
    scores += own.begin;
    EACH_VECTOR(
        own.end - own.begin,
        store(scores + i,
              load(scores + i, lanes) + load(bias + (row->first_column + own.begin + i), lanes),
              lanes));
}

static void find_bias_gradient(const real *gradients, const keel_attention_row *row) {
    real *result = row->bias_gradient;
    const keel_range own = keys_with_columns(row);
    fill_row(result, 0, row->columns);
    if (own.begin < own.end)
        memcpy(result + row->first_column + own.begin, gradients + own.begin,
               (size_t)(own.end - own.begin) * sizeof(real));
    if (own.begin > 0)
        result[0] += sum_of(gradients, own.begin);
    if (own.end < row->visible)
        result[row->columns - 1] += sum_of(gradients + own.end, row->visible - own.end);
}

/* A NaN that the largest score passes over still reaches the sum. */
static void attend(const keel_attention_row *row) {
    real *scores = row->scores, scale = (real)row->scale;
    const int64_t visible = row->visible, padded = keel_round_up(visible, LANES);
    if (row->bias || row->mask) {
        EACH_VECTOR(visible, store(scores + i, load(scores + i, lanes) * scale, lanes));
        scale = 1;
    }
    if (row->bias)
        add_bias(scores, row);
    for (int64_t key = 0; row->mask && key < visible - row->past; key++)
        scores[row->past + key] = row->mask[key] ? scores[row->past + key] : -INFINITY;
    vec top = vec_splat(-INFINITY);
    EACH_VECTOR(visible,
                top = vec_larger(pad(load(scores + i, lanes) * scale, lanes, -INFINITY), top));
    real largest = vec_largest(top);
    exponentials terms = {
        .scale = scale, .largest = largest == -INFINITY ? 0 : largest, .factor = 1};
    real total = sum_exponentials(scores, scores, visible, terms),
         factor = total == 0 ? 0 : 1 / total;
    EACH_VECTOR(visible, vec_store(scores + i, pad(vec_load(scores + i) * factor, lanes, 0)));
    if (padded < row->count)
        fill_row(scores + padded, 0, row->count - padded);
}

static void drop(real *restrict values, const keel_attention_row *row) {
    const uint32_t *restrict words = row->words;
    uint32_t threshold = (uint32_t)(row->dropout * 0x1p32);
    real factor = (real)(1 / (1 - row->dropout));
    for (int64_t key = 0, count = row->visible; key < count; key++)
        values[key] *= words[key] >= threshold ? factor : 0;
}

static void attention(const keel_attention_row *row) {
    attend(row);
    if (row->words)
        drop(row->scores, row);
}

static void attention_gradient(const keel_attention_row *row) {
    real *probabilities = row->scores, *gradients = row->gradients, scale = (real)row->scale;
    attend(row);
    if (row->words)
        drop(gradients, row);
    real along = dot(gradients, probabilities, row->visible);
    /* The bias is added after the scaling, so its gradient is taken before. */
    real factor = row->bias_gradient ? 1 : scale;
    EACH_VECTOR(row->visible, store(gradients + i,
                                    load(probabilities + i, lanes) *
                                        (load(gradients + i, lanes) - along) * factor,
                                    lanes));
    if (row->bias_gradient) {
        find_bias_gradient(gradients, row);
        EACH_VECTOR(row->visible, store(gradients + i, load(gradients + i, lanes) * scale, lanes));
    }
    fill_row(gradients + row->visible, 0, row->count - row->visible);
    if (row->words)
        drop(probabilities, row);
}

#endif
