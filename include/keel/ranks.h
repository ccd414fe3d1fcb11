/* Training one model on several processes, which are called ranks. docs/ranks.md has more.
 *
 * A context joins the ranks through the `communicator` of its options. A trainer then shares its
 * work out by itself, and a loop of your own calls keel_distribute.
 *
 * The calls here that say "together", a distributed optimizer's step, keel_train, keel_evaluate and
 * keel_context_free must be made by every rank, in the same order. Any other order is an error and
 * no hang. An error on one rank becomes the error of all at its next such call; call keel_barrier
 * before you clear one. With no communicator there is one rank, and every call still works. */
#ifndef KEEL_RANKS_H
#define KEEL_RANKS_H

#include <keel/types.h>

KEEL_BEGIN_DECLARATIONS

/* This process's number, from 0, and how many there are. keel_rank counts a tensor's axes. */
KEEL_API int64_t keel_own_rank(const keel_context *context);
KEEL_API int64_t keel_rank_count(const keel_context *context);

/* Together. Gives rank 0's parameters to all, and makes each step of the optimizer follow the mean
 * of all ranks' gradients, which keel_grad shows after it. From then on each rank draws random
 * numbers of its own.
 *
 * `batches` may be NULL. Otherwise it now gives each rank its share of every batch, and the mean is
 * weighted by those rows. A rank whose share is empty gets a stand-in row of weight 0. */
KEEL_API bool keel_distribute(keel_optimizer *optimizer, keel_loader *batches);

/* Together, after keel_distribute. From then on each rank updates only its share of each parameter
 * of 32,768 elements or more, and keeps the optimizer's state for that share alone. Every step
 * still ends with the whole weights on all ranks. A save then needs keel_checkpoint_gather. On a
 * GPU it does nothing. If the ranks lose each other during an update, a weight may be left partly
 * moved. */
KEEL_API bool keel_shard_optimizer(keel_optimizer *optimizer);

/* For a loss that is a mean over something other than rows, such as tokens: gives their number on
 * this rank, as the weight for the next step. Call it inside a captured step, not before it. */
KEEL_API void keel_optimizer_set_count(keel_optimizer *optimizer, keel_tensor *count);

/* Gradients travel as KEEL_F32, the default, or KEEL_BF16, in buckets of `bucket_bytes`, or for 0
 * the default of 4 MiB. Every rank must set the same. */
KEEL_API void keel_set_gradient_exchange(keel_context *context, keel_dtype dtype,
                                         int64_t bucket_bytes);

typedef enum keel_combination {
    KEEL_COMBINE_SUM = 0,
    KEEL_COMBINE_MAX = 1,
    KEEL_COMBINE_MIN = 2
} keel_combination;

/* Together, on tensors of one shape and dtype. Each returns a new tensor with no gradient, and none
 * can be captured. keel_all_gather adds a first axis, with an entry for each rank. Reducing gives
 * i64 for integers and bools, and f32 for half precision. */
KEEL_API keel_tensor *keel_all_reduce(keel_tensor *x, keel_combination how);
KEEL_API keel_tensor *keel_broadcast(keel_tensor *x, int64_t root);
KEEL_API keel_tensor *keel_all_gather(keel_tensor *x);

/* Together. Gives all ranks the root's parameters and buffers, such as batch norm's statistics. */
KEEL_API bool keel_broadcast_module(keel_module *module, int64_t root);

/* Together, also while an error stands. Waits for all ranks, and returns whether none has one. */
KEEL_API bool keel_barrier(keel_context *context);

/* What carries bytes between the ranks. keel/mpi.h makes one; a host program with a transport of
 * its own can fill one in. Each function returns NULL, or a message, after which only `release` is
 * called. All memory is the host's. Whatever dtypes and combinations later versions add, it is
 * given only the four dtypes below, and KEEL_COMBINE_SUM, KEEL_COMBINE_MAX and KEEL_COMBINE_MIN. */
struct keel_communicator {
    uint32_t size, marker; /* set by the init function */
    int64_t rank, ranks;   /* default 0 and 1 */
    int64_t local_rank;    /* among the ranks of this machine; it picks the GPU */
    int64_t cores;         /* this rank's share of the machine's, or 0 for all */
    const char *failure;   /* why it could not be made; or NULL */
    void *user;
    /* Starts to reduce f32, f64 or i64 values in place, or to sum bf16. Every rank must get the
     * same bits. Several may be under way, and all ranks start them in one order. */
    const char *(*start_all_reduce)(void *user, void *values, int64_t count, keel_dtype dtype,
                                    keel_combination how);
    /* Drives those, with `waits` to their end, and says whether all have ended. */
    const char *(*advance)(void *user, bool waits, bool *ended);
    /* These two wait. `all` has `size` bytes for each rank. */
    const char *(*broadcast)(void *user, void *bytes, size_t size, int64_t root);
    const char *(*all_gather)(void *user, const void *own, void *all, size_t size);
    void (*release)(void *user); /* when the context is freed; or NULL */

    /* These two serve a sharded optimizer, which moves more bytes if they are NULL. The values are
     * cut into a share for each rank, in order, and the first count % ranks shares have one more.
     * The first is as a sum by start_all_reduce, but a rank needs only its own share of the result.
     * The second waits, and gives each rank the others' shares, of values of `size` bytes. */
    const char *(*start_reduce_scatter)(void *user, void *values, int64_t count, keel_dtype dtype);
    const char *(*gather_shares)(void *user, void *values, int64_t count, size_t size);
};

KEEL_API void keel_communicator_init(keel_communicator *communicator, size_t size);

KEEL_END_DECLARATIONS

#endif
