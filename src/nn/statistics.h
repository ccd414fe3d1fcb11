/* Batch norms' statistics, pooled over the parts of a batch so that the running ones move once. */
#ifndef KEEL_NN_STATISTICS_H
#define KEEL_NN_STATISTICS_H

#include "nn/module.h"

/* What one call of a norm has seen in the parts so far. All four are held. */
typedef struct keel_moments {
    keel_module *norm;
    keel_tensor *rows, *mean, *deviation;
    bool is_met; /* in this part; a norm that is called twice has two entries */
} keel_moments;

typedef struct keel_statistics {
    KEEL_ARRAY(keel_moments) entries;
} keel_statistics;

/* Comes before a batch's first part, and outside any step. */
void keel_statistics_clear(const keel_statistics *statistics);

/* Between the two, batch norms add to `statistics` and leave their own alone. After the last part,
 * those follow the whole batch's. */
void keel_begin_part(keel_context *context, keel_statistics *statistics);
void keel_end_part(keel_context *context, bool is_last);

void keel_statistics_free(keel_context *context, keel_statistics *statistics);

/* A norm's repeat in the backward pass is no further part. */
static inline bool keel_pools_statistics(const keel_context *context) {
    return context->part_statistics && !context->in_backward;
}

/* `deviation` is the root of the biased variance of these rows. */
void keel_pool_statistics(keel_module *norm, keel_tensor *mean, keel_tensor *deviation,
                          double rows);

/* norms.c. Moves the running statistics where the new ones are finite, and adds `batches` to their
 * count. `variance` is unbiased; `deviation`, its root, stands in where it has overflowed. */
void keel_follow_statistics(keel_module *self, keel_tensor *mean, keel_tensor *variance,
                            keel_tensor *deviation, keel_tensor *batches);

#endif
