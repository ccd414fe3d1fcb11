/* The range of a view's values, worked out on the host. */
#ifndef KEEL_GRAPH_SUMMARY_H
#define KEEL_GRAPH_SUMMARY_H

#include "tensor/tensor.h"

#include <keel/divergence.h>

keel_tensor_summary keel_summarize(const keel_view *view);

static inline int64_t keel_infinities(const keel_tensor_summary *summary) {
    return summary->positive_infinities + summary->negative_infinities;
}

static inline bool keel_is_bad(const keel_tensor_summary *summary) {
    return summary->nans + keel_infinities(summary) > 0;
}

/* The largest magnitude among the finite values, or 0. */
double keel_magnitude(const keel_tensor_summary *summary);

/* Appends it as in `f32 [3, 4] "0.weight", from -1 to 2, 3 NaN`. */
void keel_describe_summary(keel_memory *memory, keel_text *text,
                           const keel_tensor_summary *summary);

#endif
