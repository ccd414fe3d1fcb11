/* Generating: reading a prompt, writing greedy tokens, and the mask of a constraint. */
#include "base/error.h"
#include "base/integer.h"
#include "os/clock.h"
#include "workloads.h"

#include <keel/hub.h>

enum {
    FIRST_POSITION = 32, /* of the single tokens of a random GPT-2 */
    LAST_POSITION = 160,
    PROMPT_TOKENS = 512,
    NEW_TOKENS = 128,
    TOKENS_PER_PATTERN = 64
};

typedef struct decoding {
    keel_context *context;
    keel_language_model *model;
    const bench_settings *settings;
    int64_t depth, prompt_tokens,
        new_tokens; /* the first are read before, and the rest in a step */
    int64_t ids[PROMPT_TOKENS + NEW_TOKENS + 1];
} decoding;

static decoding *open_model(keel_context *context, const bench_settings *settings) {
    static decoding state;
    keel_language_options options;
    keel_language_options_init(&options, sizeof options);
    bool is_as_stored = settings->model && settings->dtype == KEEL_F32;
    options.weights = settings->weights >= 0 || is_as_stored ? settings->weights : settings->dtype;
    state.context = context;
    state.settings = settings;
    state.model = settings->model
                      ? keel_open_language_model(
                            context, keel_fetch_model(context, settings->model, NULL), &options)
                      : keel_language_model_new(context, BENCH_GPT2, NULL, &options);
    const keel_language_info *info = keel_language_model_describe(state.model);
    keel_read(keel_randint(context, 0, info ? info->vocabulary : 1, KEEL_SHAPE(PROMPT_TOKENS + 1)),
              state.ids, KEEL_I64, PROMPT_TOKENS + 1);
    keel_trim_memory(context);
    return &state;
}

static void write_token(decoding *self, int64_t count) {
    keel_tensor *logits = keel_next_logits(self->model, count, self->ids);
    keel_read(keel_argmax(logits, KEEL_ALL_AXES, false), &self->ids[count], KEEL_I64, 1);
}

static void *prepare_decode(keel_context *context, const bench_settings *settings) {
    decoding *self = open_model(context, settings);
    self->depth = settings->model ? PROMPT_TOKENS : FIRST_POSITION;
    self->new_tokens = settings->model ? NEW_TOKENS : 1;
    return self;
}

/* The first step, which only warms up, reads the prompt; the cache keeps it for the others. */
static void decode(void *state, int64_t number) {
    decoding *self = state;
    int64_t first = self->settings->model
                        ? self->depth + 1
                        : self->depth + number % (LAST_POSITION - FIRST_POSITION + 1);
    for (int64_t count = first; count < first + self->new_tokens; count++) {
        keel_scope scope = keel_scope_begin(self->context);
        write_token(self, count);
        keel_scope_end(scope);
    }
}

static void *prepare_prompt(keel_context *context, const bench_settings *settings) {
    decoding *self = open_model(context, settings);
    self->prompt_tokens = PROMPT_TOKENS;
    return self;
}

/* With another first token, the cache is of no use. */
static void read_prompt(void *state, int64_t number) {
    decoding *self = state;
    self->ids[0] = number % 2;
    write_token(self, self->prompt_tokens);
}

/* The counts have the names that llama-bench gives them. */
static void add_rate(const void *state, double ms, keel_result *result) {
    const decoding *self = state;
    keel_result_measured(result, "tokens_per_s",
                         1e3 * (double)(self->prompt_tokens + self->new_tokens) / ms);
    keel_result_integer(result, "n_prompt", self->prompt_tokens);
    keel_result_integer(result, "n_gen", self->new_tokens);
    keel_result_integer(result, "n_depth", self->depth);
    keel_result_text(result, "model",
                     self->settings->model ? self->settings->model : "random gpt2");
    keel_result_text(result, "weights",
                     self->settings->weights >= 0 ? keel_weights_name(self->settings->weights)
                                                  : "default");
}

const bench_workload bench_decode = {
    .name = "decode", .prepare = prepare_decode, .step = decode, .add_results = add_rate};
const bench_workload bench_prompt = {
    .name = "prompt", .prepare = prepare_prompt, .step = read_prompt, .add_results = add_rate};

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
