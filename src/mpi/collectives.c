/* A communicator's functions, on MPI.
 *
 * A large sum is made of two halves that move bytes. Each rank collects its share of everyone's
 * values and adds them; then all gather the shares. That moves as much as a ring does, and bf16,
 * which MPI lacks, is rounded once. Each half also serves alone. Sums run one after another, a turn
 * at a time, so that one buffer of a fixed size collects for all. */
#include "base/half.h"
#include "base/integer.h"
#include "mpi/link.h"

#include <limits.h>
#include <stdlib.h>

/* MPI counts in ints. */
#define MOST_AT_ONCE ((int64_t)1 << 28)

enum {
    TURN_BYTES = 4 << 20,
    /* Below this, MPI's own sum is quicker, for its fewer messages. */
    LEAST_SHARE_BYTES = 8 << 10,
    BLOCK = 1024
};

typedef enum stage {
    BEFORE_TURN,
    COLLECTING,
    GATHERING
} stage;

/* It is left to MPI unless it collects or gathers. */
typedef struct keel_mpi_sum {
    struct keel_mpi_sum *next;
    char *values;
    int64_t count, size; /* of one value, in bytes */
    keel_dtype dtype;
    keel_combination how;
    bool collects, gathers;
    stage stage;
    int64_t done; /* of each share, in earlier turns */
} sum;

static const char *outcome(const keel_mpi_link *link) {
    return *link->failure ? link->failure : NULL;
}

static int64_t count_shares(const keel_mpi_link *link, const sum *self) {
    return self->collects || self->gathers ? link->communicator.ranks : 1;
}

static int64_t turn_length(const keel_mpi_link *link, const sum *self) {
    return self->collects ? TURN_BYTES / self->size / link->communicator.ranks
                          : MOST_AT_ONCE / self->size;
}

/* What this turn covers of a rank's share. */
typedef struct piece {
    char *values;
    int count;
} piece;

static piece piece_of(const keel_mpi_link *link, const sum *self, int64_t rank) {
    keel_range share = keel_share(self->count, 1, rank, count_shares(link, self));
    int64_t first = keel_smaller(share.begin + self->done, share.end);
    return (piece){self->values + first * self->size,
                   (int)keel_smaller(turn_length(link, self), share.end - first)};
}

/* Where a rank's values for this one's piece lie, once they are collected. */
static char *collected_from(const keel_mpi_link *link, const sum *self, int64_t rank) {
    piece own = piece_of(link, self, link->communicator.rank);
    return rank == link->communicator.rank ? own.values
                                           : link->collected + rank * own.count * self->size;
}

/* Each rank starts with the next, so that they do not all send to the same one at once. */
static void start_half(keel_mpi_link *link, sum *self, stage half) {
    int64_t ranks = link->communicator.ranks;
    piece own = piece_of(link, self, link->communicator.rank);
    self->stage = half;
    for (int64_t step = 1; step < ranks && !*link->failure; step++) {
        int rank = (int)((link->communicator.rank + step) % ranks);
        piece other = piece_of(link, self, rank), sent = half == COLLECTING ? other : own,
              received =
                  half == COLLECTING ? (piece){collected_from(link, self, rank), own.count} : other;
        if (KEEL_MPI(link, MPI_Irecv, received.values, received.count * (int)self->size, MPI_BYTE,
                     rank, 0, link->group, &link->requests[link->request_count++]))
            KEEL_MPI(link, MPI_Isend, sent.values, sent.count * (int)self->size, MPI_BYTE, rank, 0,
                     link->group, &link->requests[link->request_count++]);
    }
}

static void leave_to_mpi(keel_mpi_link *link, sum *self) {
    MPI_Datatype type = self->dtype == KEEL_F32   ? MPI_FLOAT
                        : self->dtype == KEEL_F64 ? MPI_DOUBLE
                                                  : MPI_INT64_T;
    MPI_Op op = self->how == KEEL_COMBINE_SUM   ? MPI_SUM
                : self->how == KEEL_COMBINE_MAX ? MPI_MAX
                                                : MPI_MIN;
    piece all = piece_of(link, self, 0);
    self->stage = GATHERING;
    KEEL_MPI(link, MPI_Iallreduce, MPI_IN_PLACE, all.values, all.count, type, op, link->group,
             &link->requests[link->request_count++]);
}

static void add_bf16(const keel_mpi_link *link, const sum *self, piece own) {
    for (int64_t first = 0; first < own.count; first += BLOCK) {
        float totals[BLOCK] = {0};
        int64_t count = keel_smaller(BLOCK, own.count - first);
        for (int64_t rank = 0; rank < link->communicator.ranks; rank++) {
            const void *values = collected_from(link, self, rank);
            for (int64_t i = 0; i < count; i++)
                totals[i] += keel_from_bf16(((const uint16_t *)values)[first + i]);
        }
        for (int64_t i = 0; i < count; i++)
            ((uint16_t *)own.values)[first + i] = keel_to_bf16(totals[i]);
    }
}

static void add_in_place(const keel_mpi_link *link, const sum *self, piece own) {
    for (int64_t rank = 0; rank < link->communicator.ranks; rank++) {
        if (rank == link->communicator.rank)
            continue;
        const void *values = collected_from(link, self, rank);
        if (self->dtype == KEEL_F32)
            for (int64_t i = 0; i < own.count; i++)
                ((float *)own.values)[i] += ((const float *)values)[i];
        else
            for (int64_t i = 0; i < own.count; i++)
                ((double *)own.values)[i] += ((const double *)values)[i];
    }
}

/* Follows the end of the oldest sum's messages. */
static void move_on(keel_mpi_link *link) {
    sum *self = link->sums;
    if (self->stage == COLLECTING)
        (self->dtype == KEEL_BF16 ? add_bf16 : add_in_place)(
            link, self, piece_of(link, self, link->communicator.rank));
    if (self->stage == COLLECTING && self->gathers) {
        start_half(link, self, GATHERING);
        return;
    }
    if (self->stage != BEFORE_TURN)
        self->done += turn_length(link, self);
    if (piece_of(link, self, 0).count == 0) {
        link->sums = self->next;
        free(self);
    } else if (self->collects || self->gathers) {
        start_half(link, self, self->collects ? COLLECTING : GATHERING);
    } else {
        leave_to_mpi(link, self);
    }
}

static const char *advance(void *user, bool waits, bool *ended) {
    keel_mpi_link *link = user;
    for (int have_ended = 1; link->sums && (waits || have_ended) &&
                             KEEL_MPI(link, MPI_Testall, link->request_count, link->requests,
                                      &have_ended, MPI_STATUSES_IGNORE);) {
        if (have_ended) {
            link->request_count = 0;
            move_on(link);
        }
    }
    *ended = !link->sums;
    return outcome(link);
}

static const char *start(keel_mpi_link *link, sum wanted) {
    if (!link->requests)
        link->requests = malloc(2 * (size_t)link->communicator.ranks * sizeof(MPI_Request));
    if (!link->collected)
        link->collected = malloc(TURN_BYTES);
    sum **end = &link->sums;
    while (*end)
        end = &(*end)->next;
    *end = link->requests && link->collected ? malloc(sizeof wanted) : NULL;
    if (*end)
        **end = wanted;
    else
        keel_mpi_check(link, "malloc", MPI_ERR_NO_MEM);
    return outcome(link) ? outcome(link) : advance(link, false, &(bool){false});
}

static int64_t size_of(keel_dtype dtype) {
    return dtype == KEEL_BF16 ? 2 : dtype == KEEL_F32 ? 4 : 8;
}

static const char *start_all_reduce(void *user, void *values, int64_t count, keel_dtype dtype,
                                    keel_combination how) {
    keel_mpi_link *link = user;
    bool is_large = count * size_of(dtype) >= LEAST_SHARE_BYTES * link->communicator.ranks,
         has_halves =
             dtype == KEEL_BF16 || (is_large && dtype != KEEL_I64 && how == KEEL_COMBINE_SUM);
    return start(link, (sum){NULL, values, count, size_of(dtype), dtype, how,
                             .collects = has_halves, .gathers = has_halves});
}

static const char *start_reduce_scatter(void *user, void *values, int64_t count, keel_dtype dtype) {
    return start(user, (sum){NULL, values, count, size_of(dtype), dtype, .collects = true});
}

static const char *gather_shares(void *user, void *values, int64_t count, size_t size) {
    const char *failure = start(user, (sum){NULL, values, count, (int64_t)size, .gathers = true});
    return failure ? failure : advance(user, true, &(bool){false});
}

static const char *broadcast(void *user, void *bytes, size_t size, int64_t root) {
    keel_mpi_link *link = user;
    for (int64_t done = 0; done < (int64_t)size && !*link->failure; done += MOST_AT_ONCE)
        KEEL_MPI(link, MPI_Bcast, (char *)bytes + done,
                 (int)keel_smaller(MOST_AT_ONCE, (int64_t)size - done), MPI_BYTE, (int)root,
                 link->group);
    return outcome(link);
}

static const char *all_gather(void *user, const void *own, void *all, size_t size) {
    keel_mpi_link *link = user;
    if (size > INT_MAX)
        keel_mpi_check(link, "MPI_Allgather of 2 GiB or more for a rank", MPI_ERR_COUNT);
    else
        KEEL_MPI(link, MPI_Allgather, own, (int)size, MPI_BYTE, all, (int)size, MPI_BYTE,
                 link->group);
    return outcome(link);
}

void keel_mpi_set_functions(keel_communicator *communicator) {
    communicator->start_all_reduce = start_all_reduce;
    communicator->advance = advance;
    communicator->broadcast = broadcast;
    communicator->all_gather = all_gather;
    communicator->start_reduce_scatter = start_reduce_scatter;
    communicator->gather_shares = gather_shares;
}
