/* The parts of attention's operands that one block works on. */
#ifndef KEEL_DEVICES_CPU_ATTENTION_PARTS_H
#define KEEL_DEVICES_CPU_ATTENTION_PARTS_H

#include "devices/cpu/attention.h"
#include "tensor/operands.h"

/* Some positions of one head, with the width as its depth. */
static inline keel_panel head_of(const keel_query_block *at, const keel_view *view, int64_t head,
                                 keel_range time) {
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

static inline keel_panel queries_of(const keel_query_block *at, const keel_view *view) {
    keel_panel panel = head_of(at, view, at->head, at->queries);
    panel.width += at->more_heads;
    panel.width_stride = view->strides[at->more_heads > 0 ? AXIS_HEADS : AXIS_TIME];
    return panel;
}

static inline keel_panel keys_of(const keel_query_block *at, const keel_view *view,
                                 keel_range keys) {
    return head_of(at, view, at->head / at->job->group, keys);
}

static inline int64_t rows_of(const keel_query_block *at) {
    return at->queries.end - at->queries.begin + at->more_heads;
}

static inline keel_rows as_rows(keel_panel panel) {
    return (keel_rows){(char *)panel.data, panel.width_stride};
}

/* Where the block adds to the gradient of the keys or of the values. */
static inline keel_rows key_gradients(const keel_query_block *at, int output) {
    const keel_attention_job *job = at->job;
    if (!at->apart)
        return as_rows(keys_of(at, &job->launch->outputs[output], at->keys));
    return (keel_rows){at->apart + (output - ATTENTION_KEYS) * (at->keys.end - at->keys.begin) *
                                       job->width * keel_element_bytes(job->dtype),
                       job->width};
}

#endif
