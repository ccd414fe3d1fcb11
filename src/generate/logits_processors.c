/* The rules in a model's settings that change its logits, as transformers' processors of the same
 * names do, and in their order. */
#include "generate/language_model.h"

#include <math.h>

typedef struct processing {
    const keel_language_model *model;
    float *logits;
    const int64_t *ids;
    int64_t count, prompt_length;
} processing;

/* Whether the text ends with all of the sequence but its last token. transformers also wants the
 * text to be as long as all of it. */
static bool comes_next(const processing *self, const json_t *sequence) {
    int64_t before = (int64_t)json_array_size(sequence) - 1;
    for (int64_t i = 0; i < before && before < self->count; i++)
        if (self->ids[self->count - before + i] !=
            json_integer_value(json_array_get(sequence, (size_t)i)))
            return false;
    return before < self->count;
}

static int64_t last_of(const json_t *sequence) {
    return json_integer_value(json_array_get(sequence, json_array_size(sequence) - 1));
}

static void add_biases(const processing *self) {
    const json_t *pair;
    for (size_t i = 0; (pair = keel_generation_item(self->model, "sequence_bias", i)); i++)
        if (comes_next(self, json_array_get(pair, 0)))
            self->logits[last_of(json_array_get(pair, 0))] +=
                (float)fmax(fmin(json_number_value(json_array_get(pair, 1)), 1e30), -1e30);
}

static void favour_prompt(const processing *self) {
    keel_memory *memory = &self->model->object.context->memory;
    float penalty =
        (float)(1 / keel_generation_number(self->model, "encoder_repetition_penalty", 1));
    bool *done = penalty != 1 ? keel_allocate_zeroed(memory, (size_t)self->model->info.vocabulary,
                                                     sizeof(bool))
                              : NULL;
    for (int64_t i = 0; done && i < self->prompt_length; done[self->ids[i++]] = true) {
        float *logit = &self->logits[self->ids[i]];
        if (!done[self->ids[i]])
            *logit = *logit < 0 ? *logit * penalty : *logit / penalty;
    }
    keel_free(memory, done);
}

/* Of those that lie within the first `among` tokens. */
static void forbid_ngrams(const processing *self, const char *key, int64_t among) {
    int64_t before = (int64_t)keel_generation_number(self->model, key, 0) - 1;
    for (int64_t start = 0; before >= 0 && start + before < among; start++)
        if (memcmp(self->ids + start, self->ids + self->count - before,
                   (size_t)before * sizeof *self->ids) == 0)
            self->logits[self->ids[start + before]] = -INFINITY;
}

static void forbid_bad_words(const processing *self) {
    const json_t *word;
    for (size_t i = 0; (word = keel_generation_item(self->model, "bad_words_ids", i)); i++)
        if (comes_next(self, word) &&
            !(json_array_size(word) == 1 && keel_is_end_token(&self->model->info, last_of(word))))
            self->logits[last_of(word)] = -INFINITY;
}

static void set_listed(const processing *self, const char *key, float logit) {
    const json_t *id;
    for (size_t i = 0; (id = keel_generation_item(self->model, key, i)); i++)
        if (json_number_value(id) < (double)self->model->info.vocabulary)
            self->logits[(int64_t)json_number_value(id)] = logit;
}

static void force(const processing *self, const char *key) {
    bool is_set = keel_generation_item(self->model, key, 0);
    for (int64_t id = 0; is_set && id < self->model->info.vocabulary; id++)
        self->logits[id] = -INFINITY;
    set_listed(self, key, 0);
}

void keel_process_logits(const keel_language_model *model, int64_t prompt_length, bool is_last,
                         float *logits) {
    processing self = {.model = model,
                       .logits = logits,
                       .ids = model->ids.items,
                       .count = model->ids.count,
                       .prompt_length = prompt_length};
    add_biases(&self);
    favour_prompt(&self);
    forbid_ngrams(&self, "no_repeat_ngram_size", self.count);
    forbid_ngrams(&self, "encoder_no_repeat_ngram_size", prompt_length);
    forbid_bad_words(&self);
    if (self.count == 1)
        force(&self, "forced_bos_token_id");
    if (is_last)
        force(&self, "forced_eos_token_id");
    set_listed(&self, "suppress_tokens", -INFINITY);
    bool opens_with_forced =
        prompt_length == 1 && keel_generation_item(model, "forced_bos_token_id", 0);
    if (self.count == prompt_length + opens_with_forced)
        set_listed(&self, "begin_suppress_tokens", -INFINITY);
}
