/* Predicting for many texts or sentences. They are packed end to end in their order, so none waits
 * for padding and none needs sorting. */
#include "base/buckets.h"
#include "base/escape.h"
#include "base/number.h"
#include "runs/predictor.h"
#include "text/tokenizer.h"

enum {
    /* Enough rows to pay for reading the weights, and few enough that states stay in the cache. */
    TOKENS_AT_ONCE = 1024,
    MOST_TEXTS = 256,
    /* Products of a few rows add up in another order, so no batch has fewer tokens or texts. */
    SMALLEST_BUCKET = 8,
    TOTALS_IN_A_DOUBLING = 4
};

/* The batch that is being filled, and the answers so far. */
typedef struct packer {
    keel_context *context;
    keel_predictor *predictor;
    keel_answer_kind kind;
    keel_scope scope;
    keel_device *outer_device;
    keel_tensor *texts[MOST_TEXTS]; /* held */
    int64_t text_count, token_count;
    keel_ids places; /* of the rows to keep of the batch's answers: its texts, or first pieces */
    keel_tensor *answers;
    int64_t done;
} packer;

static void begin_packing(packer *self, keel_predictor *predictor, keel_answer_kind kind,
                          int64_t rows) {
    keel_context *context = predictor->object.context;
    *self = (packer){.context = context,
                     .predictor = predictor,
                     .kind = kind,
                     .scope = keel_scope_begin(context),
                     .outer_device = keel_work_on(context, context->cpu)};
    self->answers =
        keel_zeros(context, KEEL_F32, KEEL_SHAPE(rows, keel_answer_width(predictor, kind)));
}

static void run_batch(packer *self) {
    keel_context *context = self->context;
    keel_scope scope = keel_scope_begin(context);
    int64_t rows = keel_round_to_bucket(keel_larger(self->text_count, 1), 1, SMALLEST_BUCKET),
            tokens = keel_round_to_bucket(keel_larger(self->token_count, 1), TOTALS_IN_A_DOUBLING,
                                          SMALLEST_BUCKET),
            kept = self->places.count;
    keel_tensor *batch[KEEL_TEXT_TENSORS];
    for (int64_t i = self->text_count; i < rows; i++)
        self->texts[i] = NULL;
    if (keel_pack_texts(rows, self->texts, tokens, batch))
        keel_assign(keel_slice(self->answers, 0, self->done, self->done + kept, 1),
                    keel_apply_embedding(
                        keel_from_data(context, self->places.items, KEEL_I64, KEEL_SHAPE(kept)),
                        keel_run_encoder(self->predictor, self->kind, batch)));
    keel_scope_end(scope);
    for (int64_t i = 0; i < self->text_count; i++)
        keel_release(self->texts[i]);
    self->done += kept;
    self->text_count = self->token_count = self->places.count = 0;
}

/* Takes i64 [2, length], or NULL after an error. Its answers are those of the tokens at `places`;
 * or with NULL, that of the whole text. */
static void add_text(packer *self, keel_tensor *tokens, int64_t count, const int64_t *places) {
    if (!tokens)
        return;
    int64_t length = keel_size(tokens, 1);
    if (self->text_count == MOST_TEXTS ||
        (self->text_count > 0 && self->token_count + length > TOKENS_AT_ONCE))
        run_batch(self);
    for (int64_t i = 0; i < count; i++)
        (void)KEEL_PUSH(&self->context->memory, &self->places,
                        places ? self->token_count + places[i] : self->text_count);
    self->texts[self->text_count++] = keel_hold(tokens);
    self->token_count += length;
}

static keel_tensor *end_packing(packer *self) {
    if (self->text_count > 0)
        run_batch(self);
    keel_free(&self->context->memory, self->places.items);
    self->context->device = self->outer_device;
    return keel_scope_escape(self->scope, keel_to_device(self->answers, NULL));
}

/* The tokenizer checks no more of a long text than it reads. */
static bool check_strings(keel_context *context, const char *call, const char *noun, int64_t count,
                          const char *const *strings) {
    if (count < 0 || (count > 0 && !strings))
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT, "%s: needs a count, and so many %ss", call,
                           noun);
    for (int64_t i = 0; i < count; i++) {
        if (strings[i] && keel_is_utf8(strings[i]))
            continue;
        char what[96];
        keel_format(what, sizeof what, count > 1 ? "%s: %s %" PRId64 : "%s: the %s", call, noun, i);
        return strings[i] ? keel_check_utf8(context, what, keel_span_of(strings[i]))
                          : KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT, "%s is NULL", what);
    }
    return true;
}

keel_tensor *keel_answer_for_texts(const char *call, keel_predictor *predictor,
                                   keel_answer_kind kind, int64_t count, const char *const *texts,
                                   const char *const *seconds, int64_t *cut) {
    keel_context *context = keel_check_encoder_call(call, predictor, KEEL_GIVEN_TEXTS, kind);
    if (!context || !check_strings(context, call, "text", count, texts) ||
        (seconds && !check_strings(context, call, "second text", count, seconds)))
        return NULL;
    packer self;
    begin_packing(&self, predictor, kind, count);
    for (int64_t i = 0; i < count && keel_usable(context); i++) {
        keel_scope scope = keel_scope_begin(context);
        const char *second = seconds ? seconds[i] : NULL;
        add_text(&self,
                 keel_encoder_tokens(predictor->info.encoder, texts[i], strlen(texts[i]), second,
                                     second ? strlen(second) : 0, cut),
                 1, NULL);
        keel_scope_end(scope);
    }
    return end_packing(&self);
}

keel_tensor *keel_predict_texts(keel_predictor *predictor, int64_t count, const char *const *texts,
                                const char *const *seconds, int64_t *cut) {
    return keel_answer_for_texts("predict_texts", predictor, KEEL_ANSWER_OUTPUTS, count, texts,
                                 seconds, cut);
}

keel_tensor *keel_embed_texts(keel_predictor *predictor, int64_t count, const char *const *texts,
                              const char *const *seconds, int64_t *cut) {
    return keel_answer_for_texts("embed_texts", predictor, KEEL_ANSWER_EMBEDDINGS, count, texts,
                                 seconds, cut);
}

static void add_sentence(packer *self, int64_t count, const char *const *words) {
    keel_context *context = self->context;
    const keel_encoder_info *model = keel_encoder_describe(self->predictor->info.encoder);
    for (int64_t first = 0; first < count && keel_usable(context);) {
        const keel_pieces *window =
            keel_encode_words(model->tokenizer, count, words, first, model->max_length);
        if (!window)
            return;
        keel_scope scope = keel_scope_begin(context);
        keel_tensor *rows[] = {keel_from_data(context, window->ids, KEEL_I64, 1, &window->count),
                               keel_from_data(context, window->types, KEEL_I64, 1, &window->count)};
        add_text(self, keel_stack(2, rows, 0), window->word_count, window->places);
        keel_scope_end(scope);
        first += window->word_count;
    }
}

keel_tensor *keel_predict_words(keel_predictor *predictor, int64_t sentence_count,
                                const int64_t *sentence_ends, const char *const *words) {
    const char *call = "predict_words";
    keel_context *context =
        keel_check_encoder_call(call, predictor, KEEL_GIVEN_WORDS, KEEL_ANSWER_OUTPUTS);
    bool is_sound = sentence_count == 0 || (sentence_count > 0 && sentence_ends);
    int64_t word_count = 0;
    for (int64_t i = 0; is_sound && i < sentence_count; word_count = sentence_ends[i++])
        is_sound = sentence_ends[i] >= word_count;
    if (!context || !is_sound)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                         "%s: needs a count, and so many ends of sentences, in order", call);
    if (!check_strings(context, call, "word", word_count, words))
        return NULL;
    packer self;
    begin_packing(&self, predictor, KEEL_ANSWER_OUTPUTS, word_count);
    for (int64_t i = 0, first = 0; i < sentence_count && word_count > 0; first = sentence_ends[i++])
        add_sentence(&self, sentence_ends[i] - first, words + first);
    return end_packing(&self);
}
