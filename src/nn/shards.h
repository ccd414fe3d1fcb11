/* An optimizer whose update and state are divided among the ranks.
 *
 * Each large parameter is cut by keel_share_of_rank, in row-major order. That depends on nothing
 * but its size and the number of ranks, so freezing or another size of bucket moves no state. */
#ifndef KEEL_NN_SHARDS_H
#define KEEL_NN_SHARDS_H

#include "nn/optimizer.h"

/* keel_shard_optimizer, on this rank alone. A call after a failed one does what is left. */
void keel_shard_slots(keel_optimizer *optimizer);

/* This rank's share of a contiguous tensor, as a view of one axis. */
keel_tensor *keel_own_share(keel_tensor *whole);

/* Together, and each can be captured. The first sums a scalar over the ranks. The second fills the
 * other ranks' shares of a contiguous tensor, and asks for no memory. */
keel_tensor *keel_sum_over_ranks(keel_tensor *value);
void keel_gather_shares(keel_tensor *whole);

/* Together, between computing and committing. It fails on all ranks if any has failed, since one
 * that went on would be left with a weight of which only its own share has moved. */
void keel_agree_to_commit(const keel_optimizer *optimizer);

/* The first is together, and gives rank 0's slots a whole copy of their state. */
void keel_gather_state(keel_optimizer *optimizer);
void keel_drop_gathered_state(keel_optimizer *optimizer);

/* Whether the slot holds only a share of that state. */
static inline bool keel_is_share(const keel_optimizer *optimizer, const keel_slot *slot, int kind) {
    return slot->is_sharded && !optimizer->rule->states[kind].is_count;
}

#endif
