/* Batches of sequences that lie end to end in one row. */
#include "base/integer.h"
#include "data/text/buckets.h"
#include "data/text/conversations.h"

enum {
    /* These waste more than the tokens' buckets do, but of the head's and the attention's work,
     * which are the smaller parts. */
    TARGET_BUCKETS = 4,
    SOURCE_BUCKETS = 2,
    /* Sharing costs copies around the attention, so it must save one token in so many. */
    LEAST_SHARED = 32,
    /* A sequence is compared with at most so many of those before it. */
    MOST_COMPARED = 64,
    LONGEST_FILLER = 64,
    IGNORED = -100
};

static void clear_sequences(keel_object *object) {
    keel_sequences *self = (keel_sequences *)object;
    keel_free(keel_context_memory(object->context), self->tokens.items);
    keel_free(keel_context_memory(object->context), self->ends.items);
}

keel_sequences *keel_sequences_new(keel_context *context) {
    return keel_take_over(keel_object_new(context, sizeof(keel_sequences), clear_sequences));
}

/* Its last token is only a target. */
static keel_range inputs_of(const keel_sequences *self, int64_t row) {
    return (keel_range){row > 0 ? self->ends.items[row - 1] : 0, self->ends.items[row] - 1};
}

/* The start that a sequence has in common with an earlier one of its batch. */
typedef struct prefix {
    int64_t length;
    int64_t offset; /* of that earlier one, among the sequences in full */
} prefix;

/* It ends before the first token whose successor counts, so that each target has its own state. */
static int64_t count_alike(const keel_sequences *self, keel_range own, keel_range other) {
    const uint32_t *all = self->tokens.items;
    int64_t count = 0, most = keel_smaller(own.end - own.begin, other.end - other.begin);
    while (count < most && all[own.begin + count] == all[other.begin + count] &&
           all[own.begin + count + 1] < KEEL_COUNTED_TOKEN)
        count++;
    return count;
}

static prefix find_prefix(const keel_sequences *self, const int64_t *rows, int64_t index) {
    prefix longest = {0};
    for (int64_t i = 0, offset = 0; i < keel_smaller(index, MOST_COMPARED); i++) {
        keel_range other = inputs_of(self, rows[i]);
        int64_t length = count_alike(self, inputs_of(self, rows[index]), other);
        if (length > longest.length)
            longest = (prefix){.length = length, .offset = offset};
        offset += other.end - other.begin;
    }
    return longest;
}

typedef struct batch_sizes {
    int64_t tokens, sources, counted; /* there are no sources if nothing is shared */
    int64_t filler;                   /* the length of the sequences that fill a bucket */
} batch_sizes;

/* No filler is longer than the first sequence, which fits the model. */
static batch_sizes measure(const keel_sequences *self, int64_t count, const int64_t *rows) {
    int64_t total = 0, shared = 0, counted = 0, filler = 1;
    for (int64_t i = 0; i < count; i++) {
        keel_range inputs = inputs_of(self, rows[i]);
        total += inputs.end - inputs.begin;
        shared += find_prefix(self, rows, i).length;
        filler = i == 0 ? keel_smaller(total, LONGEST_FILLER) : filler;
        for (int64_t at = inputs.begin; at < inputs.end; at++)
            counted += self->tokens.items[at + 1] >= KEEL_COUNTED_TOKEN;
    }
    bool shares = shared * LEAST_SHARED > total;
    return (batch_sizes){
        .tokens = keel_round_to_bucket(shares ? total - shared : total, KEEL_TOKEN_BUCKETS,
                                       KEEL_SMALLEST_BUCKET),
        .sources = shares ? keel_round_to_bucket(total, SOURCE_BUCKETS, KEEL_SMALLEST_BUCKET) : 0,
        .counted = keel_round_to_bucket(counted, TARGET_BUCKETS, KEEL_SMALLEST_BUCKET),
        .filler = filler};
}

/* Token 0 fills the tokens' bucket, and the start of the first sequence that of the sources. */
static void fill(const keel_sequences *self, int64_t count, const int64_t *rows, batch_sizes sizes,
                 int64_t *const *batch) {
    const uint32_t *all = self->tokens.items;
    int64_t *sources = batch[KEEL_PACKED_SOURCES], place = 0, offset = 0, counted = 0;
    for (int64_t i = 0; i < count; i++) {
        keel_range inputs = inputs_of(self, rows[i]);
        prefix shared = sizes.sources > 0 ? find_prefix(self, rows, i) : (prefix){0};
        for (int64_t k = 0; k < shared.length; k++)
            sources[offset++] = sources[shared.offset + k];
        for (int64_t at = inputs.begin + shared.length; at < inputs.end; at++, place++, offset++) {
            batch[KEEL_PACKED_TOKENS][place] = all[at] & ~KEEL_COUNTED_TOKEN;
            batch[KEEL_PACKED_POSITIONS][place] = at - inputs.begin;
            if (sizes.sources > 0) {
                sources[offset] = place;
                batch[KEEL_PACKED_HOMES][place] = offset;
            }
            if (all[at + 1] >= KEEL_COUNTED_TOKEN) {
                batch[KEEL_PACKED_PLACES][counted] = place;
                batch[KEEL_PACKED_TARGETS][counted++] = all[at + 1] & ~KEEL_COUNTED_TOKEN;
            }
        }
    }
    for (int64_t i = 0; place + i < sizes.tokens; i++)
        batch[KEEL_PACKED_POSITIONS][place + i] = i % sizes.filler;
    for (int64_t i = 0; offset + i < sizes.sources; i++)
        sources[offset + i] = i % sizes.filler;
}

static void fetch(keel_context *context, int64_t count, const int64_t *rows, int64_t epoch,
                  keel_tensor **batch, void *user) {
    batch_sizes sizes = measure(user, count, rows);
    batch[KEEL_PACKED_TOKENS] = keel_zeros(context, KEEL_I64, KEEL_SHAPE(1, sizes.tokens));
    batch[KEEL_PACKED_POSITIONS] = keel_zeros(context, KEEL_I64, KEEL_SHAPE(1, sizes.tokens));
    batch[KEEL_PACKED_PLACES] = keel_zeros(context, KEEL_I64, KEEL_SHAPE(sizes.counted));
    batch[KEEL_PACKED_TARGETS] = keel_full(context, IGNORED, KEEL_I64, KEEL_SHAPE(sizes.counted));
    batch[KEEL_PACKED_SOURCES] = keel_zeros(context, KEEL_I64, KEEL_SHAPE(sizes.sources));
    batch[KEEL_PACKED_HOMES] =
        keel_zeros(context, KEEL_I64, KEEL_SHAPE(sizes.sources > 0 ? sizes.tokens : 0));
    int64_t *values[KEEL_PACKED_TENSORS];
    for (int i = 0; i < KEEL_PACKED_TENSORS; i++)
        values[i] = (int64_t *)keel_data(batch[i]);
    if (keel_ok(context))
        fill(user, count, rows, sizes, values);
}

static int64_t length_of(int64_t row, void *user) {
    keel_range inputs = inputs_of(user, row);
    return inputs.end - inputs.begin;
}

keel_loader *keel_sequence_loader(keel_sequences *sequences, const keel_loader_options *options) {
    if (!sequences || sequences->ends.count == 0)
        return NULL;
    keel_object_hold(sequences);
    return keel_packed_loader_from(sequences->object.context, sequences->ends.count,
                                   KEEL_PACKED_TENSORS, fetch, length_of, keel_object_release,
                                   sequences, options);
}
