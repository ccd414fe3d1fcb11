/* The pipeline of a tokenizer.json around its model. Each step is one that keel has, or an error.
 */
#include "text/oniguruma.h"
#include "text/tokenizer.h"

#define GPT2_PATTERN                                                                               \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

/* Digits asks Rust what a number is, whose Unicode is 17. */
#define NUMBER "[\\p{N}\\x{11DE0}-\\x{11DE9}\\x{16FF4}-\\x{16FF6}]"

typedef struct reading {
    keel_tokenizer *tokenizer;
    keel_context *context;
    const char *source;
    bool has_bytes; /* the ByteLevel step has been read */
    bool has_template;
} reading;

/* With no pattern, it cuts nowhere. */
static bool add_pre_tokenizer(reading *self, const char *pattern, bool is_literal,
                              keel_pre_tokenizer pre_tokenizer) {
    keel_tokenizer *tokenizer = self->tokenizer;
    keel_memory *memory = &self->context->memory;
    if (tokenizer->pre_tokenizer_count == KEEL_MOST_PRE_TOKENIZERS)
        return KEEL_REFUSE(self->context, KEEL_ERROR_FORMAT,
                           "%s: has more than %d steps that split text", self->source,
                           KEEL_MOST_PRE_TOKENIZERS);
    keel_text quoted = {0}, text = {0};
    for (const char *at = pattern; is_literal && *at; at++)
        keel_text_append(memory, &quoted, strchr("\\^$.|?*+()[]{}", *at) ? "\\%c" : "%c", *at);
    pattern = quoted.items ? quoted.items : pattern;
    if (pattern && keel_usable(self->context) &&
        (tokenizer->is_format_1 ? keel_append_format_1_pattern(memory, &text, pattern)
                                : keel_translate_oniguruma(memory, self->source, pattern, &text)))
        keel_regex_compile(&pre_tokenizer.pattern, memory, KEEL_REGEX_UNICODE, text.items);
    if (*pre_tokenizer.pattern.failure)
        keel_error_set(memory->error, KEEL_ERROR_FORMAT,
                       "%s: cannot compile the pattern that splits text: %s", self->source,
                       pre_tokenizer.pattern.failure);
    pre_tokenizer.pattern.skips_empty = tokenizer->is_format_1;
    tokenizer->pre_tokenizers[tokenizer->pre_tokenizer_count++] = pre_tokenizer;
    keel_free(memory, quoted.items);
    keel_free(memory, text.items);
    return keel_usable(self->context);
}

static bool read_split(reading *self, const json_t *step) {
    const json_t *pattern = json_object_get(step, "pattern");
    bool drops_gaps =
             keel_json_text_is(step, "behavior", "Removed") && keel_json_is_set(step, "invert"),
         is_literal = !json_object_get(pattern, "Regex");
    if (!drops_gaps && !keel_json_text_is(step, "behavior", "Isolated"))
        return keel_error_set_lack(&self->context->error, self->source, "the Split behavior",
                                   keel_json_text(step, "behavior"));
    return add_pre_tokenizer(self, keel_json_text(pattern, is_literal ? "String" : "Regex"),
                             is_literal, (keel_pre_tokenizer){.drops_gaps = drops_gaps});
}

static bool read_pre_tokenizer(reading *self, const json_t *step) {
    const char *type = keel_json_text(step, "type");
    if (self->has_bytes)
        return keel_error_set_lack(&self->context->error, self->source,
                                   "a step after ByteLevel, such as", type);
    self->has_bytes = strcmp(type, "ByteLevel") == 0;
    if (self->has_bytes)
        return add_pre_tokenizer(
            self, json_is_false(json_object_get(step, "use_regex")) ? NULL : GPT2_PATTERN, false,
            (keel_pre_tokenizer){.add_prefix_space = keel_json_is_set(step, "add_prefix_space")});
    if (strcmp(type, "Digits") == 0)
        return add_pre_tokenizer(self,
                                 keel_json_is_set(step, "individual_digits") ? NUMBER : NUMBER "+",
                                 false, (keel_pre_tokenizer){0});
    return strcmp(type, "Split") == 0 ? read_split(self, step)
                                      : keel_error_set_lack(&self->context->error, self->source,
                                                            "the pre-tokenizer", type);
}

static bool read_post_processor(reading *self, const json_t *step) {
    if (!keel_json_text_is(step, "type", "TemplateProcessing"))
        return keel_json_text_is(step, "type", "ByteLevel") ||
               keel_error_set_lack(&self->context->error, self->source, "the post-processor",
                                   keel_json_text(step, "type"));
    const json_t *parts = json_object_get(step, "single");
    keel_ids *side = &self->tokenizer->before;
    int texts = 0;
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *token = json_object_get(json_array_get(parts, i), "SpecialToken");
        const json_t *ids = json_object_get(
            json_object_get(json_object_get(step, "special_tokens"), keel_json_text(token, "id")),
            "ids");
        texts += !token;
        side = token ? side : &self->tokenizer->after;
        for (size_t j = 0; j < json_array_size(ids); j++) {
            const json_t *id = json_array_get(ids, j);
            (void)KEEL_PUSH(&self->context->memory, side,
                            json_is_integer(id) ? json_integer_value(id) : -1);
        }
    }
    if ((texts != 1 || self->has_template) && !self->tokenizer->is_format_1)
        return keel_error_set_lack(&self->context->error, self->source,
                                   "other than one text in one template, for",
                                   "TemplateProcessing");
    self->has_template = true;
    return keel_usable(self->context);
}

static bool read_normalizer(reading *self, const json_t *step) {
    return keel_error_set_lack(&self->context->error, self->source, "the normalizer",
                               keel_json_text(step, "type"));
}

static bool read_decoder(reading *self, const json_t *step) {
    return keel_json_text_is(step, "type", "ByteLevel") ||
           keel_error_set_lack(&self->context->error, self->source, "the decoder",
                               keel_json_text(step, "type"));
}

/* A step may be absent, or a Sequence of others under `list`. */
static bool read_each(reading *self, const json_t *step, const char *list,
                      bool (*read)(reading *self, const json_t *step)) {
    if (!keel_json_text_is(step, "type", "Sequence"))
        return !step || json_is_null(step) || read(self, step);
    const json_t *steps = json_object_get(step, list);
    for (size_t i = 0; i < json_array_size(steps); i++)
        if (!read_each(self, json_array_get(steps, i), list, read))
            return false;
    return true;
}

bool keel_read_pipeline(keel_tokenizer *tokenizer, const char *source, const json_t *file) {
    static const char *const options[] = {"byte_fallback", "dropout", "continuing_subword_prefix",
                                          "end_of_word_suffix"};
    reading self = {tokenizer, tokenizer->object.context, source};
    const json_t *model = json_object_get(file, "model");
    if (keel_json_is_set(model, "type") && !keel_json_text_is(model, "type", "BPE"))
        return keel_error_set_lack(&self.context->error, source, "the tokenizer model",
                                   keel_json_text(model, "type"));
    for (int i = 0; i < KEEL_COUNT(options); i++)
        if (keel_json_is_set(model, options[i]))
            return keel_error_set_lack(&self.context->error, source, "the BPE option", options[i]);
    return read_each(&self, json_object_get(file, "normalizer"), "normalizers", read_normalizer) &&
           read_each(&self, json_object_get(file, "pre_tokenizer"), "pretokenizers",
                     read_pre_tokenizer) &&
           read_each(&self, json_object_get(file, "post_processor"), "processors",
                     read_post_processor) &&
           read_each(&self, json_object_get(file, "decoder"), "decoders", read_decoder) &&
           (self.has_bytes ||
            KEEL_REFUSE(self.context, KEEL_ERROR_FORMAT,
                        "%s: has no ByteLevel pre-tokenizer, and keel has only byte-level BPE",
                        source));
}
