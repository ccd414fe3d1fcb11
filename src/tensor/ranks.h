/* A context's place among the ranks, and how they keep in step.
 *
 * Whatever the ranks do together opens with an agreement: a small sum of one fixed size, which
 * carries each rank's status and what it is about to do. So a rank that has failed need not know
 * what the others do next. It joins one agreement, and they all get its error. */
#ifndef KEEL_TENSOR_RANKS_H
#define KEEL_TENSOR_RANKS_H

#include "base/integer.h"
#include "tensor/storage.h"

#include <keel/ranks.h>

enum {
    KEEL_AGREED_VALUES = 32,
    KEEL_AGREEMENT_HEADER = 3
};

/* An exchange of gradients that is under way; graph/exchange.h runs it. Sizes count elements. */
typedef struct keel_exchange_round {
    bool is_open, is_agreed;
    keel_storage gradients; /* not held */
    keel_dtype dtype;
    int64_t count, bucket, ready, started;
    char *host;   /* where the communicator finds them; NULL if the device carries them */
    float *notes; /* whether the rank has failed, and then the caller's */
    int64_t note_count;
    int64_t *ends; /* of the runs that are scattered */
    int64_t run_count, runs_started;
} keel_exchange_round;

typedef struct keel_ranks {
    keel_communicator link;
    bool is_told;   /* every rank knows of the error that stands */
    bool has_ended; /* a rank has left, or the link has failed */
    bool has_joined_devices;
    uint64_t seed_offset;
    double waited; /* seconds, for other ranks */
    keel_dtype gradient_dtype;
    int64_t bucket_bytes;

    struct {
        const char *call;
        bool has_failed;
        double tag, sums[KEEL_AGREEMENT_HEADER + KEEL_AGREED_VALUES];
    } agreement;
    keel_exchange_round round;
} keel_ranks;

/* For the making and the freeing of a context. `communicator` may be NULL. */
void keel_start_ranks(keel_context *context, const keel_communicator *communicator);
void keel_leave_ranks(keel_context *context);

/* Sums `count` values over the ranks, also while an error stands. Returns false unless every rank
 * is sound and has given the same call and detail. */
bool keel_agree(keel_context *context, const char *call, uint64_t detail, double *values,
                int count);

/* The same in two halves, with no values, between which other work goes on. The second follows once
 * the link has no sum left, and returns whether the ranks go on, whatever this one has met since.
 */
bool keel_start_agreement(keel_context *context, const char *call, uint64_t detail);
bool keel_end_agreement(keel_context *context);

/* The link's functions, for use after an agreement. Each returns false if the link has failed.
 * `ended` is NULL to wait. */
bool keel_link_reduce(keel_context *context, void *values, int64_t count, keel_dtype dtype,
                      keel_combination how);
bool keel_link_advance(keel_context *context, bool *ended);
bool keel_link_broadcast(keel_context *context, void *bytes, size_t size, int64_t root);
bool keel_link_gather(keel_context *context, const void *own, void *all, size_t size);

/* The same for its two functions on shares, or for what stands in where it lacks them. */
bool keel_link_scatter(keel_context *context, void *values, int64_t count, keel_dtype dtype);
bool keel_link_gather_shares(keel_context *context, void *values, int64_t count, size_t size);
keel_range keel_share_of_rank(const keel_context *context, int64_t count, int64_t rank);

#endif
