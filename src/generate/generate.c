/* The loop that writes text. */
#include "base/options.h"
#include "generate/language_model.h"
#include "generate/sampling.h"
#include "observe/timings.h"
#include "os/clock.h"
#include "text/constraint.h"

#include <math.h>

enum {
    GOING_ON = -1
};

typedef struct generator {
    keel_language_model *model;
    keel_context *context;
    keel_generate_options options;
    keel_decoder *detokenizer;
    float *logits;
    bool *is_seen; /* by id */
    keel_candidates candidates;
    keel_timings timings;
    int64_t first_in_context, prompt_length;
    int64_t given_length; /* of the prompt, without a token that stands for an empty one */
    int64_t shown;        /* of the text's bytes, to the callback */
    double min_p, prompt_seconds;
    bool is_chat, filled_context;
    bool drops_space; /* of the first token */
    bool was_cut;     /* at a stop string */
} generator;

static const keel_generate_options defaults = {.max_tokens = 100,
                                               .temperature = 1,
                                               .top_p = 1,
                                               .repetition_penalty = 1,
                                               .follows_model = true};

void keel_generate_options_init(keel_generate_options *options, size_t size) {
    keel_options_init(options, size, &defaults, sizeof defaults);
}

static bool read_options(generator *self, const keel_generate_options *options) {
    keel_generate_options *given = &self->options;
    if (!keel_options_read(&self->context->error, "keel_generate_options", given, sizeof *given,
                           options))
        return false;
    const char *mistake =
        given->max_tokens < 0 || given->top_k < 0 ? "max_tokens and top_k cannot be negative"
        : !(given->temperature >= 0 && isfinite(given->temperature))
            ? "the temperature must be 0 or more"
        : !(given->top_p >= 0 && given->top_p <= 1) ? "top_p must be from 0 to 1"
        : !(given->repetition_penalty >= 1e-6 && given->repetition_penalty <= 1e6)
            ? "the repetition penalty must be from 1e-6 to 1e6"
        : given->constraint && given->constraint->tokenizer != self->model->info.tokenizer
            ? "the constraint was made for another tokenizer"
            : NULL;
    for (int64_t i = 0; i < given->stop_count && !mistake; i++)
        if (!given->stops || !given->stops[i] || !*given->stops[i])
            mistake = "a stop string cannot be empty";
        else if (!keel_check_utf8(self->context, "generate: a stop string",
                                  keel_span_of(given->stops[i])))
            return false;
    return !mistake || KEEL_REFUSE(self->context, KEEL_ERROR_ARGUMENT, "generate: %s", mistake);
}

static bool read_prompt(generator *self, keel_tensor *prompt) {
    const keel_language_info *info = &self->model->info;
    keel_ids *ids = &self->model->ids;
    if (!prompt || keel_rank(prompt) != 1 || !keel_is_integer(prompt->view.dtype))
        return KEEL_REFUSE(self->context, KEEL_ERROR_ARGUMENT,
                           "generate: the prompt must be integers with one axis");
    int64_t count = keel_numel(prompt),
            lead = count == 0 || self->model->decoder->needs_start_token;
    if (count > info->context)
        return KEEL_REFUSE(self->context, KEEL_ERROR_ARGUMENT,
                           "the prompt has %" PRId64
                           " tokens, but the model's context holds %" PRId64
                           ". Shorten the prompt.",
                           count, info->context);
    if (!KEEL_RESERVE(&self->context->memory, ids, lead + count) ||
        !keel_read(prompt, ids->items + lead, KEEL_I64, count))
        return false;
    if (lead)
        ids->items[0] = info->start_token;
    self->given_length = count;
    ids->count = self->prompt_length = lead + count;
    for (int64_t i = 0; i < ids->count; i++) {
        if (ids->items[i] < 0 || ids->items[i] >= info->vocabulary)
            return KEEL_REFUSE(self->context, KEEL_ERROR_INDEX,
                               "the prompt has the token %" PRId64
                               ", but the model has only %" PRId64,
                               ids->items[i], info->vocabulary);
        self->is_seen[ids->items[i]] = true;
    }
    return true;
}

/* Once the prompt is known. */
static bool follow_model(generator *self) {
    const keel_language_model *model = self->model;
    keel_generate_options *options = &self->options;
    self->is_chat = keel_holds_turn(model, &model->ids);
    if (!options->follows_model)
        return true;
    if (options->min_tokens == 0)
        options->min_tokens = (int64_t)keel_generation_number(
            model, "min_new_tokens",
            keel_generation_number(model, "min_length", 0) - (double)self->prompt_length);
    if (options->stop_count == 0) {
        options->stop_count = model->generation_config.stops.count;
        options->stops = model->generation_config.stops.items;
    }
    self->min_p = keel_generation_number(model, "min_p", 0);
    return !model->info.unapplied ||
           KEEL_REFUSE(self->context, KEEL_ERROR_FORMAT,
                       "generate: keel cannot apply these settings of the model's: %s. Set "
                       "follows_model to 0 to write without its rules.",
                       model->info.unapplied);
}

static bool compute_logits(generator *self) {
    const keel_language_info *info = &self->model->info;
    const keel_ids *ids = &self->model->ids;
    if (ids->count - self->first_in_context > info->context)
        self->first_in_context = ids->count - (info->context - info->context / 4);
    keel_tensor *logits = keel_next_logits(self->model, ids->count - self->first_in_context,
                                           ids->items + self->first_in_context);
    if (!keel_read(logits, self->logits, KEEL_F32, info->vocabulary))
        return false;
    int finite = true, numbers = true;
    for (int64_t id = 0; id < info->vocabulary; id++)
        finite &= fabsf(self->logits[id]) < INFINITY;
    if (!finite)
        return KEEL_REFUSE(self->context, KEEL_ERROR_STATE, "the model's logits are not finite: %s",
                           self->context->precision == KEEL_F16
                               ? "f16 may have overflowed, so try bf16 or f32"
                               : "its weights are damaged, or have diverged");
    if (self->options.follows_model)
        keel_process_logits(self->model, self->prompt_length,
                            ids->count - self->prompt_length + 1 == self->options.max_tokens,
                            self->logits);
    if (self->options.filter)
        self->options.filter(info->vocabulary, self->logits, ids->count, ids->items,
                             self->options.user);
    for (int64_t id = 0; self->options.filter && id < info->vocabulary; id++)
        numbers &= !isnan(self->logits[id]);
    return numbers ? keel_usable(self->context)
                   : KEEL_REFUSE(self->context, KEEL_ERROR_USER, "generate: the filter gave NaN");
}

/* Whether the prompt has only control tokens, or is a chat whose answer is yet to start. */
static bool starts_text(const generator *self) {
    const keel_ids *ids = &self->model->ids;
    const keel_tokenizer *tokenizer = self->model->info.tokenizer;
    const keel_chat_template *chat = self->model->chat_template;
    if (self->is_chat && chat->conversation.count == ids->count &&
        memcmp(chat->ids.items, ids->items, (size_t)ids->count * sizeof *ids->items) == 0)
        return true;
    for (int64_t i = self->is_chat ? ids->count - 1 : 0; i < ids->count; i++)
        if (ids->items[i] >= tokenizer->tokens.count ||
            !tokenizer->tokens.items[ids->items[i]].is_control)
            return false;
    return true;
}

/* Tokens bring their own space. Of words, a line's first does not need it; and SentencePiece drops
 * that of a text's first. */
static bool starts_line(const generator *self) {
    const keel_ids *ids = &self->model->ids;
    const keel_tokenizer *tokenizer = self->model->info.tokenizer;
    return (self->drops_space && ids->count == self->prompt_length) ||
           (tokenizer && tokenizer->is_words && ids->items[ids->count - 1] == 0);
}

static bool has_spare_space(const generator *self, int64_t id) {
    return starts_line(self) && *keel_token_span(self->model->info.tokenizer, id).text == ' ';
}

static keel_span bare_word(const generator *self, int64_t id) {
    keel_span word = keel_token_span(self->model->info.tokenizer, id);
    return (keel_span){word.text + 1, word.length - 1};
}

/* Whether the constraint takes a line's first word with no space before it. */
static bool takes_bare_word(const generator *self, int64_t id) {
    return has_spare_space(self, id) &&
           keel_constraint_takes(self->options.constraint, bare_word(self, id));
}

static bool allows(const generator *self, const uint64_t *mask, int64_t id) {
    return !mask || mask[id / 64] >> id % 64 & 1 || takes_bare_word(self, id);
}

static bool is_letter_or_digit(char character) {
    return (unsigned)((character | 0x20) - 'a') < 26 || (unsigned)(character - '0') < 10;
}

/* A model with no end token ends a text that matches by choosing a token that the constraint does
 * not allow, unless that would go on with the last word. */
static bool stands_for_end(const generator *self, int64_t id) {
    const keel_language_model *model = self->model;
    return model->info.end_count == 0 && model->text.count > 0 &&
           !(is_letter_or_digit(model->text.items[model->text.count - 1]) &&
             is_letter_or_digit(*keel_token_span(model->info.tokenizer, id).text));
}

/* A model may have more logits than its tokenizer has tokens. They have no text, so only a
 * constraint rules them out. */
static void restrict_logits(const generator *self, const uint64_t *mask) {
    const keel_language_info *info = &self->model->info;
    int64_t known = info->tokenizer
                        ? keel_smaller(keel_tokenizer_size(info->tokenizer), info->vocabulary)
                        : info->vocabulary;
    bool may_end = self->model->ids.count - self->prompt_length >= self->options.min_tokens &&
                   (!mask || keel_constraint_matched(self->options.constraint));
    float *logits = self->logits, penalty = (float)self->options.repetition_penalty;
    for (int64_t id = 0; mask && id < info->vocabulary; id++)
        if ((id >= known || !(allows(self, mask, id) || (may_end && stands_for_end(self, id)))) &&
            !keel_is_end_token(info, id))
            logits[id] = -INFINITY;
    for (int64_t i = 0; !may_end && i < info->end_count; i++)
        logits[info->end_tokens[i]] = -INFINITY;
    for (int64_t id = 0; penalty != 1 && id < info->vocabulary; id++)
        if (self->is_seen[id])
            logits[id] = logits[id] < 0 ? logits[id] * penalty : logits[id] / penalty;
}

/* Cuts the text at the first stop string. Returns how much of it can begin none. */
static int64_t find_settled(generator *self) {
    keel_text *text = &self->model->text;
    int64_t settled = text->count;
    for (int64_t at = self->shown; at < text->count; at++) {
        for (int64_t i = 0; i < self->options.stop_count; i++) {
            size_t length = strlen(self->options.stops[i]), left = (size_t)(text->count - at);
            if (memcmp(text->items + at, self->options.stops[i], length < left ? length : left) !=
                0)
                continue;
            settled = keel_smaller(settled, at);
            if (length <= left) {
                text->items[text->count = at] = '\0';
                self->was_cut = true;
                return at;
            }
        }
    }
    return settled;
}

static bool show(generator *self, int64_t end, int64_t id) {
    char *text = self->model->text.items, next = text[end];
    text[end] = '\0';
    bool goes_on = !self->options.callback ||
                   self->options.callback(text + self->shown, (size_t)(end - self->shown), id,
                                          self->options.user);
    text[end] = next;
    self->shown = end;
    return goes_on;
}

static int64_t add_token(generator *self, int64_t id) {
    keel_language_model *model = self->model;
    keel_span piece = {"", 0};
    if (self->detokenizer)
        piece.text = keel_decode(self->detokenizer, 1, &id, false, &piece.length);
    keel_constraint *constraint = self->options.constraint;
    bool is_bare = constraint && takes_bare_word(self, id);
    size_t skipped = constraint ? is_bare : has_spare_space(self, id);
    if (!piece.text || !KEEL_PUSH(&self->context->memory, &model->ids, id) ||
        !keel_text_add(&self->context->memory, &model->text, piece.text + skipped,
                       piece.length - skipped))
        return KEEL_FINISH_CANCELLED;
    self->is_seen[id] = true;
    if (is_bare)
        keel_constraint_read(constraint, bare_word(self, id));
    else
        keel_constraint_advance(constraint, id);
    bool goes_on = show(self, find_settled(self), id);
    return self->was_cut ? KEEL_FINISH_STOP : goes_on ? GOING_ON : KEEL_FINISH_CANCELLED;
}

static bool allows_any(const generator *self, const uint64_t *mask) {
    for (int64_t i = 0; i < keel_mask_words(self->model->info.tokenizer); i++)
        if (mask[i])
            return true;
    for (int64_t id = 0; starts_line(self) && id < self->model->info.vocabulary; id++)
        if (allows(self, mask, id))
            return true;
    return false;
}

static int64_t write_token(generator *self) {
    keel_constraint *constraint = self->options.constraint;
    const uint64_t *mask = keel_constraint_mask(constraint);
    if (mask && !allows_any(self, mask))
        return keel_constraint_matched(constraint) ? KEEL_FINISH_STOP : KEEL_FINISH_BLOCKED;
    if (self->model->ids.count - self->prompt_length == self->options.max_tokens)
        return KEEL_FINISH_LENGTH;
    self->filled_context = self->is_chat && self->model->ids.count > self->model->info.context;
    if (self->filled_context)
        return KEEL_FINISH_LENGTH;
    double start = keel_seconds();
    if (!compute_logits(self))
        return KEEL_FINISH_CANCELLED;
    if (self->model->ids.count == self->prompt_length)
        self->prompt_seconds = keel_seconds() - start;
    restrict_logits(self, mask);
    const char *device = keel_set_default_device(self->context, "cpu");
    double draw = self->options.temperature > 0
                      ? keel_item(keel_uniform(self->context, 0, 1, KEEL_F64, KEEL_SCALAR_SHAPE))
                      : 0;
    keel_set_default_device(self->context, device);
    int64_t id = keel_choose_token(&self->context->memory, &self->candidates, self->logits,
                                   self->model->info.vocabulary, &self->options, self->min_p, draw);
    keel_timings_add(&self->timings, keel_seconds() - start);
    return id < 0 ? KEEL_FINISH_BLOCKED
           : keel_is_end_token(&self->model->info, id) || !allows(self, mask, id)
               ? KEEL_FINISH_STOP
               : add_token(self, id);
}

/* A stop string may have cut the text short of where the constraint stands. */
static bool text_matches(const generator *self) {
    keel_constraint *constraint = self->options.constraint;
    if (!constraint || !self->was_cut)
        return !constraint || keel_constraint_matched(constraint);
    const keel_text *text = &self->model->text;
    keel_constraint_reset(constraint);
    return keel_constraint_read(constraint, (keel_span){text->items, (size_t)text->count}) &&
           keel_constraint_matched(constraint);
}

/* Under a constraint, a character that was cut off is left out, since U+FFFD would break it. */
static void finish_text(generator *self, int64_t finish) {
    keel_language_model *model = self->model;
    keel_span rest = {"", 0};
    if (self->detokenizer && !self->options.constraint && !self->was_cut)
        rest.text = keel_decode(self->detokenizer, 0, NULL, true, &rest.length);
    if (!keel_usable(self->context) ||
        !keel_text_add(&self->context->memory, &model->text, rest.text, rest.length))
        return;
    if (self->shown < model->text.count && finish != KEEL_FINISH_CANCELLED)
        show(self, model->text.count, -1);
    model->generation =
        (keel_generation){.text = model->text.items,
                          .size = (size_t)model->text.count,
                          .count = model->ids.count - self->prompt_length,
                          .tokens = model->ids.items + self->prompt_length,
                          .finish = finish,
                          .matched = text_matches(self),
                          .ms_per_token = 1e3 * keel_timings_median(&self->timings),
                          .filled_context = self->filled_context,
                          .forgotten = keel_smaller(self->first_in_context, self->given_length),
                          .prompt_tokens = self->given_length,
                          .prompt_ms = 1e3 * self->prompt_seconds};
}

static void write_text(generator *self) {
    const keel_tokenizer *tokenizer = self->model->info.tokenizer;
    self->drops_space = self->detokenizer && tokenizer->stripped_spaces > 0 && starts_text(self);
    keel_constraint_reset(self->options.constraint);
    int64_t finish = GOING_ON;
    while (finish == GOING_ON && keel_usable(self->context)) {
        keel_scope scope = keel_scope_begin(self->context);
        finish = write_token(self);
        keel_scope_end(scope);
    }
    finish_text(self, finish);
}

const keel_generation *keel_generate(keel_language_model *model, keel_tensor *prompt,
                                     const keel_generate_options *options) {
    keel_context *context = keel_usable_language_model(model);
    if (!context)
        return NULL;
    keel_memory *memory = &context->memory;
    generator self = {
        .model = model,
        .context = context,
        .options = defaults,
        .detokenizer = keel_decoder_new(model->info.tokenizer),
        .logits = keel_allocate_zeroed(memory, (size_t)model->info.vocabulary, sizeof(float)),
        .is_seen = keel_allocate_zeroed(memory, (size_t)model->info.vocabulary, sizeof(bool))};
    model->text.count = 0;
    keel_continue_text(self.detokenizer);
    if (self.logits && self.is_seen && keel_text_add(memory, &model->text, "", 0) &&
        read_options(&self, options) && read_prompt(&self, prompt) && follow_model(&self))
        write_text(&self);
    keel_decoder_free(self.detokenizer);
    keel_free(memory, self.logits);
    keel_free(memory, self.is_seen);
    keel_free(memory, self.candidates.items);
    return keel_usable(context) ? &model->generation : NULL;
}
