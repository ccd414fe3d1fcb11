#include "support/crowd.h"

#include "base/half.h"

#include <pthread.h>

enum {
    MOST_SUMS = 512
};

typedef struct sum {
    void *values;
    int64_t count;
    keel_dtype dtype;
    keel_combination how;
    bool scatters;
} sum;

static struct {
    int ranks;
    bool lazily;
    void (*function)(member *self);
    pthread_barrier_t barrier;
    member members[MOST_MEMBERS];
    sum sums[MOST_MEMBERS][MOST_SUMS], shown[MOST_MEMBERS];
    int pending[MOST_MEMBERS];
} crowd;

static const char *start_all_reduce(void *user, void *values, int64_t count, keel_dtype dtype,
                                    keel_combination how) {
    member *self = user;
    self->sums_started += dtype == KEEL_F32 || dtype == KEEL_BF16;
    crowd.sums[self->rank][crowd.pending[self->rank]++] = (sum){values, count, dtype, how};
    return NULL;
}

static const char *start_reduce_scatter(void *user, void *values, int64_t count, keel_dtype dtype) {
    const member *self = user;
    crowd.sums[self->rank][crowd.pending[self->rank]++] =
        (sum){values, count, dtype, KEEL_COMBINE_SUM, .scatters = true};
    return NULL;
}

static int64_t start_of_share(int64_t count, int rank) {
    return rank * (count / crowd.ranks) + (rank < count % crowd.ranks ? rank : count % crowd.ranks);
}

static double value_at(const sum *of, int64_t i) {
    return of->dtype == KEEL_F64   ? ((double *)of->values)[i]
           : of->dtype == KEEL_I64 ? (double)((int64_t *)of->values)[i]
           : of->dtype == KEEL_F32 ? ((float *)of->values)[i]
                                   : keel_from_bf16(((uint16_t *)of->values)[i]);
}

static void store(const sum *to, int64_t i, double value) {
    if (to->dtype == KEEL_F64)
        ((double *)to->values)[i] = value;
    else if (to->dtype == KEEL_I64)
        ((int64_t *)to->values)[i] = (int64_t)value;
    else if (to->dtype == KEEL_F32)
        ((float *)to->values)[i] = (float)value;
    else
        ((uint16_t *)to->values)[i] = keel_to_bf16((float)value);
}

/* Ranks that are out of step here would hang on a real transport. */
static void meet(const member *self, sum own) {
    crowd.shown[self->rank] = own;
    pthread_barrier_wait(&crowd.barrier);
    if (own.count != crowd.shown->count || own.dtype != crowd.shown->dtype ||
        own.scatters != crowd.shown->scatters)
        abort();
}

/* A scattered sum leaves NaN outside each rank's share. */
static void reduce(const member *self, sum own) {
    meet(self, own);
    for (int64_t i = start_of_share(own.count, self->rank),
                 end = start_of_share(own.count, self->rank + 1);
         i < end; i++) {
        double total = value_at(crowd.shown, i);
        for (int rank = 1; rank < crowd.ranks; rank++) {
            double value = value_at(&crowd.shown[rank], i);
            total = own.how == KEEL_COMBINE_SUM   ? total + value
                    : own.how == KEEL_COMBINE_MAX ? fmax(total, value)
                                                  : fmin(total, value);
        }
        for (int rank = 0; rank < crowd.ranks; rank++)
            store(&crowd.shown[rank], i, own.scatters && rank != self->rank ? NAN : total);
    }
    pthread_barrier_wait(&crowd.barrier);
}

static const char *advance(void *user, bool waits, bool *ended) {
    const member *self = user;
    int *pending = &crowd.pending[self->rank];
    if (waits || !crowd.lazily) {
        for (int i = 0; i < *pending; i++)
            reduce(self, crowd.sums[self->rank][i]);
        *pending = 0;
    }
    *ended = *pending == 0;
    return NULL;
}

static const char *broadcast(void *user, void *bytes, size_t size, int64_t root) {
    const member *self = user;
    meet(self, (sum){bytes, (int64_t)size, KEEL_U8});
    if (self->rank != root)
        memcpy(bytes, crowd.shown[root].values, size);
    pthread_barrier_wait(&crowd.barrier);
    return NULL;
}

static const char *all_gather(void *user, const void *own, void *all, size_t size) {
    meet(user, (sum){(void *)own, (int64_t)size, KEEL_U8});
    for (int rank = 0; rank < crowd.ranks; rank++)
        memcpy((char *)all + (size_t)rank * size, crowd.shown[rank].values, size);
    pthread_barrier_wait(&crowd.barrier);
    return NULL;
}

static const char *gather_shares(void *user, void *values, int64_t count, size_t size) {
    const member *self = user;
    meet(self, (sum){values, count, KEEL_U8});
    for (int rank = 0; rank < crowd.ranks; rank++) {
        size_t first = (size_t)start_of_share(count, rank) * size,
               end = (size_t)start_of_share(count, rank + 1) * size;
        if (rank != self->rank)
            memcpy((char *)values + first, (char *)crowd.shown[rank].values + first, end - first);
    }
    pthread_barrier_wait(&crowd.barrier);
    return NULL;
}

static void *run_member(void *argument) {
    member *self = argument;
    keel_communicator link;
    keel_communicator_init(&link, sizeof link);
    link.rank = link.local_rank = self->rank;
    link.ranks = crowd.ranks;
    link.user = self;
    link.start_all_reduce = start_all_reduce;
    link.advance = advance;
    link.broadcast = broadcast;
    link.all_gather = all_gather;
    link.start_reduce_scatter = crowd.lazily ? NULL : start_reduce_scatter;
    link.gather_shares = crowd.lazily ? NULL : gather_shares;
    keel_context_options options = counting_options(&self->allocator);
    options.threads = 1;
    options.communicator = &link;
    self->context = keel_context_new(&options);
    crowd.function(self);
    self->code = keel_error_code(self->context);
    snprintf(self->message, sizeof self->message, "%s", keel_error_message(self->context));
    keel_context_free(self->context);
    return NULL;
}

member *run_ranks(int ranks, bool lazily, void (*function)(member *self), const void *argument) {
    crowd.ranks = ranks;
    crowd.lazily = lazily;
    crowd.function = function;
    pthread_barrier_init(&crowd.barrier, NULL, (unsigned)ranks);
    pthread_t threads[MOST_MEMBERS];
    for (int rank = 0; rank < ranks; rank++) {
        crowd.members[rank] = (member){.rank = rank, .argument = argument};
        assert_int_equal(pthread_create(&threads[rank], NULL, run_member, &crowd.members[rank]), 0);
    }
    for (int rank = 0; rank < ranks; rank++)
        pthread_join(threads[rank], NULL);
    pthread_barrier_destroy(&crowd.barrier);
    for (int rank = 0; rank < ranks; rank++)
        assert_int_equal(crowd.members[rank].allocator.live_blocks, 0);
    return crowd.members;
}

void note_values(member *self, keel_tensor *tensor) {
    int64_t count = keel_numel(tensor);
    if (self->count + count <= COUNT(self->values) &&
        keel_read(tensor, self->values + self->count, KEEL_F64, count))
        self->count += (int)count;
}
