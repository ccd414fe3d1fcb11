#include "base/options.h"
#include "os/clock.h"
#include "tensor/tensor.h"

#include <string.h>

#define DEFAULT_BUCKET_BYTES (4 << 20)
/* Sums of tags stay exact in a double for up to 2^17 ranks. */
#define TAG_MASK (((uint64_t)1 << 36) - 1)

enum {
    FAILED,
    LEAVING,
    TAG
};

static const keel_communicator alone = {.ranks = 1};

void keel_communicator_init(keel_communicator *communicator, size_t size) {
    keel_options_init(communicator, size, &alone, sizeof alone);
}

void keel_start_ranks(keel_context *context, const keel_communicator *communicator) {
    keel_ranks *ranks = &context->ranks;
    *ranks = (keel_ranks){alone, .bucket_bytes = DEFAULT_BUCKET_BYTES};
    keel_communicator *link = &ranks->link;
    if (!keel_options_read(&context->error, "keel_communicator", link, sizeof *link, communicator))
        return;
    if (link->failure)
        keel_raise(context, KEEL_ERROR_RANKS, "%s", link->failure);
    else if (link->rank < 0 || link->rank >= link->ranks || link->local_rank < 0 ||
             link->cores < 0 ||
             (link->ranks > 1 &&
              !(link->start_all_reduce && link->advance && link->broadcast && link->all_gather)))
        keel_raise(context, KEEL_ERROR_ARGUMENT,
                   "context: the communicator lacks a function, or has a number out of range");
    else
        return;
    *link = (keel_communicator){.ranks = 1, .user = link->user, .release = link->release};
}

int64_t keel_own_rank(const keel_context *context) {
    return context ? context->ranks.link.rank : 0;
}

int64_t keel_rank_count(const keel_context *context) {
    return context ? context->ranks.link.ranks : 1;
}

void keel_set_gradient_exchange(keel_context *context, keel_dtype dtype, int64_t bucket_bytes) {
    if (!keel_check_not_tracing(context, "set_gradient_exchange", "Call it before the step."))
        return;
    if ((dtype != KEEL_F32 && dtype != KEEL_BF16) || bucket_bytes < 0) {
        keel_raise(context, KEEL_ERROR_ARGUMENT,
                   "set_gradient_exchange: takes f32 or bf16, and 0 bytes or more");
        return;
    }
    context->ranks.gradient_dtype = dtype;
    context->ranks.bucket_bytes = bucket_bytes > 0 ? bucket_bytes : DEFAULT_BUCKET_BYTES;
    context->revision++;
}

static bool check_link(keel_context *context, double start, const char *failure) {
    context->ranks.waited += keel_seconds() - start;
    context->ranks.has_ended |= failure != NULL;
    return !failure || keel_error_set(&context->error, KEEL_ERROR_RANKS,
                                      "rank %" PRId64 " has lost the others: %s",
                                      keel_own_rank(context), failure);
}

bool keel_link_reduce(keel_context *context, void *values, int64_t count, keel_dtype dtype,
                      keel_combination how) {
    const keel_communicator *link = &context->ranks.link;
    double start = keel_seconds();
    return check_link(context, start,
                      link->start_all_reduce(link->user, values, count, dtype, how));
}

bool keel_link_advance(keel_context *context, bool *ended) {
    const keel_communicator *link = &context->ranks.link;
    double start = keel_seconds();
    return check_link(context, start,
                      link->advance(link->user, !ended, ended ? ended : &(bool){false}));
}

bool keel_link_broadcast(keel_context *context, void *bytes, size_t size, int64_t root) {
    const keel_communicator *link = &context->ranks.link;
    double start = keel_seconds();
    return check_link(context, start, link->broadcast(link->user, bytes, size, root));
}

bool keel_link_gather(keel_context *context, const void *own, void *all, size_t size) {
    const keel_communicator *link = &context->ranks.link;
    double start = keel_seconds();
    return check_link(context, start, link->all_gather(link->user, own, all, size));
}

keel_range keel_share_of_rank(const keel_context *context, int64_t count, int64_t rank) {
    return keel_share(count, 1, rank, keel_rank_count(context));
}

bool keel_link_scatter(keel_context *context, void *values, int64_t count, keel_dtype dtype) {
    const keel_communicator *link = &context->ranks.link;
    if (!link->start_reduce_scatter)
        return keel_link_reduce(context, values, count, dtype, KEEL_COMBINE_SUM);
    double start = keel_seconds();
    return check_link(context, start, link->start_reduce_scatter(link->user, values, count, dtype));
}

bool keel_link_gather_shares(keel_context *context, void *values, int64_t count, size_t size) {
    const keel_communicator *link = &context->ranks.link;
    double start = keel_seconds();
    if (link->gather_shares)
        return check_link(context, start, link->gather_shares(link->user, values, count, size));
    for (int64_t rank = 0; rank < link->ranks; rank++) {
        keel_range share = keel_share_of_rank(context, count, rank);
        if (!keel_link_broadcast(context, (char *)values + (size_t)share.begin * size,
                                 (size_t)(share.end - share.begin) * size, rank))
            return false;
    }
    return true;
}

static bool start(keel_context *context, const char *call, uint64_t detail, const double *values,
                  int count, bool leaves) {
    keel_ranks *ranks = &context->ranks;
    if (ranks->has_ended)
        return keel_error_set(&context->error, KEEL_ERROR_RANKS, "%s: another rank has ended",
                              call);
    if (ranks->is_told && !leaves)
        return false;
    double *sums = memset(ranks->agreement.sums, 0, sizeof ranks->agreement.sums);
    ranks->agreement.call = call;
    sums[FAILED] = ranks->agreement.has_failed = !keel_usable(context) && !ranks->is_told;
    sums[LEAVING] = leaves;
    sums[TAG] = ranks->agreement.tag =
        (double)(keel_mix_bits(keel_hash(keel_span_of(call)) + detail) & TAG_MASK);
    for (int i = 0; i < count; i++)
        sums[KEEL_AGREEMENT_HEADER + i] = values[i];
    return keel_link_reduce(context, sums, KEEL_COUNT(ranks->agreement.sums), KEEL_F64,
                            KEEL_COMBINE_SUM);
}

bool keel_start_agreement(keel_context *context, const char *call, uint64_t detail) {
    return start(context, call, detail, NULL, 0, false);
}

/* That of the lowest rank that has one. */
static void share_error(keel_context *context) {
    const keel_ranks *ranks = &context->ranks;
    int64_t first = ranks->agreement.has_failed ? ranks->link.rank : ranks->link.ranks;
    keel_error error = context->error;
    if (keel_link_reduce(context, &first, 1, KEEL_I64, KEEL_COMBINE_MIN) &&
        keel_link_advance(context, NULL) &&
        keel_link_broadcast(context, &error, sizeof error, first))
        keel_error_set(&context->error, error.code, "rank %" PRId64 ": %s", first, error.message);
}

bool keel_end_agreement(keel_context *context) {
    keel_ranks *ranks = &context->ranks;
    const double *sums = ranks->agreement.sums;
    if (sums[FAILED] > 0)
        share_error(context);
    else if (sums[LEAVING] > 0)
        keel_error_set(&context->error, KEEL_ERROR_RANKS, "%s: another rank has ended",
                       ranks->agreement.call);
    else if (sums[TAG] != ranks->agreement.tag * (double)ranks->link.ranks)
        keel_error_set(&context->error, KEEL_ERROR_RANKS,
                       "%s: another rank makes a different call here, or has other shapes or "
                       "settings",
                       ranks->agreement.call);
    else
        return true;
    ranks->has_ended |= sums[LEAVING] > 0;
    ranks->is_told = true;
    return false;
}

bool keel_agree(keel_context *context, const char *call, uint64_t detail, double *values,
                int count) {
    if (keel_rank_count(context) == 1)
        return keel_usable(context);
    if (!start(context, call, detail, values, count, false) || !keel_link_advance(context, NULL) ||
        !keel_end_agreement(context))
        return false;
    for (int i = 0; i < count; i++)
        values[i] = context->ranks.agreement.sums[KEEL_AGREEMENT_HEADER + i];
    return true;
}

bool keel_barrier(keel_context *context) {
    if (!context || context->tracing)
        return keel_check_not_tracing(context, "barrier", "Call it between steps.");
    keel_synchronize(context);
    return keel_agree(context, "barrier", 0, NULL, 0);
}

void keel_leave_ranks(keel_context *context) {
    const keel_communicator *link = &context->ranks.link;
    if (link->ranks > 1 && start(context, "context_free", 0, NULL, 0, true) &&
        keel_link_advance(context, NULL))
        keel_end_agreement(context);
    if (link->release)
        link->release(link->user);
}
