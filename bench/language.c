/* Generating with GPT-2: one greedy token, and the mask of a constraint. */
#include "base/error.h"
#include "base/integer.h"
#include "os/clock.h"
#include "workloads.h"

#include <keel/hub.h>

enum {
    FIRST_POSITION = 32,
    LAST_POSITION = 160,
    TOKENS_PER_PATTERN = 64
};

typedef struct decoding {
    keel_language_model *model;
    int64_t ids[LAST_POSITION + 1];
} decoding;

static void *prepare_decode(keel_context *context, const bench_settings *settings) {
    static decoding state;
    keel_language_options options;
    keel_language_options_init(&options, sizeof options);
    options.weights = settings->dtype;
    state.model = keel_language_model_new(context, BENCH_GPT2, NULL, &options);
    keel_read(keel_randint(context, 0, BENCH_GPT2_TOKENS, KEEL_SHAPE(FIRST_POSITION)), state.ids,
              KEEL_I64, FIRST_POSITION);
    return &state;
}

static void decode(void *state, int64_t number) {
    decoding *self = state;
    int64_t count = FIRST_POSITION + number % (LAST_POSITION - FIRST_POSITION + 1);
    keel_read(keel_argmax(keel_next_logits(self->model, count, self->ids), KEEL_ALL_AXES, false),
              &self->ids[count], KEEL_I64, 1);
}

const bench_workload bench_decode = {"decode", prepare_decode, decode};

static const char *const patterns[] = {
    ("\\{\"name\": \"[^\"\\\\\\n]{1,40}\", \"age\": \\d{1,3}, \"tags\": \\[\"\\w+\"(, "
     "\"\\w+\")*\\], \"note\": \"[^\"]*\"\\}"),
    "( [A-Z][a-z]+( [a-z]{1,12}){3,12}[.!?])+",
    "([a-z0-9._]{1,30}@[a-z0-9-]{1,20}\\.(com|org|net), )+",
    "(\\d{4}-\\d\\d-\\d\\d \\d\\d:\\d\\d (INFO|WARN|ERROR) .{10,80}\\n)+",
};

typedef struct masking {
    keel_tokenizer *tokenizer;
    double mask_seconds, slowest_compile;
    int64_t masks;
} masking;

static void *prepare_mask(keel_context *context, const bench_settings *settings) {
    static masking state;
    keel_hub_options no_weights;
    keel_hub_options_init(&no_weights, sizeof no_weights);
    no_weights.weights = false;
    state.tokenizer =
        keel_load_tokenizer(context, keel_fetch_model(context, settings->tokenizer, &no_weights));
    return &state;
}

/* Each allowed token is as likely as any other. -1 if there is none. */
static int64_t draw_allowed(const uint64_t *mask, int64_t words, uint64_t random) {
    int64_t total = 0;
    for (int64_t i = 0; i < words; i++)
        total += __builtin_popcountll(mask[i]);
    for (int64_t id = 0, left = total > 0 ? (int64_t)(random % (uint64_t)total) : 0;
         id < 64 * words; id++)
        if (mask[id / 64] >> id % 64 & 1 && left-- == 0)
            return id;
    return -1;
}

/* Each generation compiles its pattern afresh, so that no mask is known from an earlier one. */
static void generate_masks(void *state, int64_t number) {
    masking *self = state;
    for (int i = 0; i < KEEL_COUNT(patterns); i++) {
        double start = keel_seconds();
        keel_constraint *constraint = keel_constraint_regex(self->tokenizer, patterns[i]);
        double seconds = keel_seconds() - start;
        self->slowest_compile = seconds > self->slowest_compile ? seconds : self->slowest_compile;
        for (int64_t token = 0, id = 0; constraint && token < TOKENS_PER_PATTERN && id >= 0;
             token++) {
            start = keel_seconds();
            const uint64_t *mask = keel_constraint_mask(constraint);
            self->mask_seconds += keel_seconds() - start;
            id = mask ? draw_allowed(mask, keel_divide_up(keel_tokenizer_size(self->tokenizer), 64),
                                     keel_mix_bits((uint64_t)++self->masks))
                      : -1;
            keel_constraint_advance(constraint, id);
        }
        keel_constraint_free(constraint);
    }
}

/* The mean, since a median would hide the first visits. */
static void report_masks(const void *state, keel_result *result) {
    const masking *self = state;
    keel_result_measured(result, "ms", 1e3 * self->mask_seconds / (double)self->masks);
    keel_result_measured(result, "compile_ms", 1e3 * self->slowest_compile);
}

const bench_workload bench_mask = {"mask", prepare_mask, generate_masks, report_masks};
