/* One query's scores to its probabilities, and their gradients back. */
#ifndef KEEL_DEVICES_CPU_KERNELS_ATTENTION_H
#define KEEL_DEVICES_CPU_KERNELS_ATTENTION_H

#include "devices/cpu/kernels/rows.h"

static void attend(const keel_attention_row *row) {
    real *scores = row->scores, scale = (real)row->scale;
    EACH_VECTOR(row->visible, store(scores + i, load(scores + i, lanes) * scale, lanes));
    for (int64_t key = 0; row->mask && key < row->visible - row->past; key++)
        scores[row->past + key] = row->mask[key] ? scores[row->past + key] : -INFINITY;
    if (row->visible > 0)
        softmax(&row->scores, (const void *[]){scores}, row->visible,
                &(keel_attributes){.logarithm = false});
    fill_row(scores + row->visible, 0, row->count - row->visible);
}

static void drop(real *restrict values, const keel_attention_row *row) {
    if (!row->words)
        return;
    const uint32_t *restrict words = row->words;
    uint32_t threshold = (uint32_t)(row->dropout * 0x1p32);
    real factor = (real)(1 / (1 - row->dropout));
    for (int64_t key = 0, count = row->visible; key < count; key++)
        values[key] *= words[key] >= threshold ? factor : 0;
}

static void attention(const keel_attention_row *row) {
    attend(row);
    drop(row->scores, row);
}

static void attention_gradient(const keel_attention_row *row) {
    real *probabilities = row->scores, *gradients = row->gradients, scale = (real)row->scale;
    attend(row);
    drop(gradients, row);
    real along = dot(gradients, probabilities, row->visible);
    EACH_VECTOR(row->visible,
                store(gradients + i,
                      load(probabilities + i, lanes) * (load(gradients + i, lanes) - along) * scale,
                      lanes));
    fill_row(gradients + row->visible, 0, row->count - row->visible);
    drop(probabilities, row);
}

#endif
