/* An optimizer whose step follows the gradients of all ranks.
 *
 * Each rank lays its gradients, times its count, in one flat tensor: the last parameter's first, as
 * the backward pass ends them. The sum over the ranks, divided by that of the counts, is the
 * gradient of the whole batch. The layout follows from the list of parameters and their sharding.
 * Those that are scattered come before the others, which can then share buckets. */
#ifndef KEEL_NN_DATA_PARALLEL_H
#define KEEL_NN_DATA_PARALLEL_H

#include "nn/module.h"

typedef struct keel_data_parallel {
    bool is_on;
    keel_tensor *rows;    /* f32: this rank's share of the batch; or NULL */
    keel_tensor *count;   /* for the next step; or NULL */
    keel_tensor *consent; /* an f64 of 0, once a slot is sharded; else NULL */
} keel_data_parallel;

/* One step's gradients on their way. Its tensors belong to the scope in which it began. */
typedef struct keel_reducer {
    keel_optimizer *optimizer;
    keel_tensor *flat, *count;
    keel_tensor *overflow; /* whether any of this rank's is not finite; NULL if nothing asks */
    keel_tensor *ends;     /* of the scattered gradients; or NULL */
    keel_tensor *share;    /* at the end: what the gradients are yet to be multiplied by; or NULL */
    bool is_private;
    uint64_t layout;
    int64_t waiting; /* the parameters before this one are not laid out yet */
    /* In elements: how many are scattered, and where the next of those and of the others go. */
    int64_t scattered, next_scattered, next_whole, sent;
} keel_reducer;

/* `overflow` is a bool that does not hold, or NULL. `is_private` says that nothing but the update
 * reads the gradients. A sharded slot's is then right only in this rank's share, and all may be
 * left as sums. */
void keel_reducer_begin(keel_reducer *self, keel_optimizer *optimizer, keel_tensor *overflow,
                        bool is_private);

/* Lays out the gradients that are complete, and sends the buckets that they fill. */
void keel_reducer_send(void *reducer);

/* Waits for the sums, and makes the means the parameters' gradients. Returns whether any rank has
 * had an overflow, or with no loss scaling NULL. */
keel_tensor *keel_reducer_finish(keel_reducer *self);

/* keel_distribute, with `rows` or NULL. Parameters that bear the mark are not sent again. */
void keel_start_data_parallel(keel_optimizer *optimizer, keel_tensor *rows, uint64_t mark);

/* Gives all ranks the root's buffers, or with `parameters` all its tensors, and marks them. */
void keel_broadcast_members(keel_module *module, bool parameters, int64_t root, uint64_t mark);

#endif
