/* GGUF's metadata as the content of a tokenizer.json that encodes as llama.cpp does. */
#include "base/ascii.h"
#include "text/gguf_names.h"
#include "text/tokenizer_gguf.h"
#include "text/usual_steps.h"

#include <stdlib.h>

enum {
    LONGEST_SCORED = 512, /* bytes of a token. Each of its cuts is looked up */
    FIRST_ID = 1,         /* of the token that starts a text, where a file names none */
    LAST_ID = 2
};

typedef struct reading {
    keel_context *context;
    keel_error *error;
    const char *source;
    const json_t *metadata, *tokens, *types;
    json_t *file, *vocabulary;
} reading;

/* Two tokens that make a third. */
typedef struct cut {
    double score;
    int32_t id;
    int32_t left, right; /* their lengths */
} cut;

typedef KEEL_ARRAY(cut) cuts;

static const char *token_at(const reading *self, size_t id) {
    return json_string_value(json_array_get(self->tokens, id));
}

/* Older files call some of the tokens that frame a turn ordinary, and a template's would then be
 * spelled out in pieces. llama.cpp too overrides the type of those that end one. */
static bool frames_turn(const char *token) {
    static const char *const frames[] = {"<|endoftext|>", "<|end_of_text|>", "<|im_start|>",
                                         "<|im_end|>",    "<|eot_id|>",      "<|eom_id|>",
                                         "<|end|>",       "<start_of_turn>", "<end_of_turn>"};
    for (int i = 0; token && *token == '<' && i < KEEL_COUNT(frames); i++)
        if (strcmp(token, frames[i]) == 0)
            return true;
    return false;
}

static json_int_t type_at(const reading *self, size_t id) {
    json_int_t type =
        self->types ? json_integer_value(json_array_get(self->types, id)) : KEEL_TOKEN_NORMAL;
    return (type == KEEL_TOKEN_NORMAL || type == KEEL_TOKEN_USER) && frames_turn(token_at(self, id))
               ? KEEL_TOKEN_CONTROL
               : type;
}

static bool is_special(json_int_t type) {
    return type == KEEL_TOKEN_CONTROL || type == KEEL_TOKEN_UNKNOWN;
}

static bool is_added(json_int_t type) {
    return is_special(type) || type == KEEL_TOKEN_USER;
}

static bool flag(const reading *self, const char *key, bool otherwise) {
    const json_t *value = json_object_get(self->metadata, key);
    return json_is_boolean(value) ? json_is_true(value) : otherwise;
}

static bool check_list(const reading *self, const char *key, const char *items,
                       bool (*is_item)(const json_t *item)) {
    const json_t *list = json_object_get(self->metadata, key);
    bool sound = json_array_size(list) == json_array_size(self->tokens);
    for (size_t i = 0; sound && i < json_array_size(list); i++)
        sound = is_item(json_array_get(list, i));
    return sound || KEEL_REFUSE(self->context, KEEL_ERROR_FORMAT, "%s: \"%s\" must hold %zu %s",
                                self->source, key, json_array_size(self->tokens), items);
}

static bool is_text(const json_t *item) {
    return json_is_string(item) && strlen(json_string_value(item)) == json_string_length(item);
}

static bool is_number(const json_t *item) {
    return json_is_number(item);
}

static bool is_type(const json_t *item) {
    return json_is_integer(item) && json_integer_value(item) >= 0 &&
           json_integer_value(item) <= KEEL_TOKEN_BYTE;
}

static void add_token(const reading *self, size_t id, bool is_phi3) {
    const char *token = token_at(self, id);
    keel_json_push(self->error, json_object_get(self->file, "added_tokens"),
                   json_pack("{sI ss sb sb sb sb sb}", "id", (json_int_t)id, "content", token,
                             "single_word", false, "lstrip", false, "rstrip",
                             is_phi3 && keel_strips_in_phi3(token), "normalized", false, "special",
                             is_special(type_at(self, id))));
}

/* The added tokens at the end are no part of the vocabulary proper, whose letters may stand for
 * bytes; they take the next ids in turn. The unused ones after them only pad the list. */
static bool read_tokens(const reading *self) {
    const char *name = keel_json_text(self->metadata, "general.name");
    bool is_phi3 = keel_strcasestr(name, "phi-3") || keel_strcasestr(name, "phi3");
    size_t count = json_array_size(self->tokens), proper;
    while (count > 0 && type_at(self, count - 1) == KEEL_TOKEN_UNUSED)
        count--;
    for (proper = count; proper > 0 && is_added(type_at(self, proper - 1));)
        proper--;
    for (size_t id = 0; id < count && keel_usable(self->context); id++) {
        const char *token = token_at(self, id);
        const json_t *earlier = json_object_get(self->vocabulary, token);
        if (earlier || (!*token && id >= proper))
            return KEEL_REFUSE(self->context, KEEL_ERROR_FORMAT, "%s: token %zu, \"%.100s\", is %s",
                               self->source, id, token, earlier ? "there twice" : "empty");
        keel_json_set(self->error, self->vocabulary, token, json_integer((json_int_t)id));
        if (is_added(type_at(self, id)) || (is_phi3 && strcmp(token, "</s>") == 0))
            add_token(self, id, is_phi3);
    }
    for (size_t id = proper; id < count; id++)
        json_object_del(self->vocabulary, token_at(self, id));
    return keel_usable(self->context);
}

static void add_frame(const reading *self, json_t *processor, const char *key, json_int_t id) {
    const json_t *given = json_object_get(self->metadata, key);
    id = !given ? id : json_is_integer(given) ? json_integer_value(given) : -1;
    const char *token = id < 0 ? NULL : token_at(self, (size_t)id);
    if (!token) {
        keel_error_set(self->error, KEEL_ERROR_FORMAT, "%s: \"%s\" must be the id of a token",
                       self->source, key);
        return;
    }
    keel_json_push(self->error, json_object_get(processor, "single"),
                   json_pack("{s{ss si}}", "SpecialToken", "id", token, "type_id", 0));
    keel_json_set(self->error, json_object_get(processor, "special_tokens"), token,
                  json_pack("{ss s[I] s[s]}", "id", token, "ids", id, "tokens", token));
}

static void read_frame(const reading *self, bool adds_bos, bool has_usual_ids) {
    json_t *processor = json_pack(
        "{ss s[] s[{s{ss si}} {s{ss si}}] s{}}", "type", "TemplateProcessing", "single", "pair",
        "Sequence", "id", "A", "type_id", 0, "Sequence", "id", "B", "type_id", 1, "special_tokens");
    if (flag(self, KEEL_GGML("add_bos_token"), adds_bos))
        add_frame(self, processor, KEEL_GGML("bos_token_id"), has_usual_ids ? FIRST_ID : -1);
    keel_json_push(self->error, json_object_get(processor, "single"),
                   json_pack("{s{ss si}}", "Sequence", "id", "A", "type_id", 0));
    if (flag(self, KEEL_GGML("add_eos_token"), false))
        add_frame(self, processor, KEEL_GGML("eos_token_id"), has_usual_ids ? LAST_ID : -1);
    keel_json_set(self->error, self->file, "post_processor", processor);
}

static json_t *splitting_steps(const keel_gguf_pipeline *pipeline) {
    if (pipeline->pattern)
        return keel_split_into_bytes(pipeline->pattern, false);
    return pipeline->splits_digits
               ? json_pack("{ss s[{ss sb} o]}", "type", "Sequence", "pretokenizers", "type",
                           "Digits", "individual_digits", true, keel_byte_level_step(false, true))
               : keel_byte_level_step(false, true);
}

static void read_byte_level(const reading *self) {
    const char *name = keel_json_text(self->metadata, KEEL_GGML("pre"));
    json_t *merges = json_object_get(self->metadata, KEEL_GGML("merges"));
    const keel_gguf_pipeline *pipeline = keel_gguf_pipelines;
    while (pipeline->name && strcmp(pipeline->name, name) != 0)
        pipeline++;
    if (!*name || !json_is_array(merges))
        keel_error_set(self->error, KEEL_ERROR_FORMAT,
                       "%s: lacks \"%s\", which says how to split text. Convert the model again.",
                       self->source, *name ? KEEL_GGML("merges") : KEEL_GGML("pre"));
    if (!pipeline->name)
        keel_error_set_lack(self->error, self->source, "the " KEEL_GGML("pre"), name);
    keel_use_byte_level(self->error, self->file, pipeline->composes, splitting_steps(pipeline));
    json_t *model = json_object_get(self->file, "model");
    keel_json_set(self->error, model, "merges", json_incref(merges));
    keel_json_set(self->error, model, "ignore_merges", json_boolean(pipeline->ignore_merges));
    read_frame(self, pipeline->adds_bos, false);
}

/* SentencePiece takes the leftmost of equal scores, as in a run of spaces. To let the longer left
 * half go first comes to the same. */
static int by_score(const void *first, const void *second) {
    const cut *a = first, *b = second;
    return a->score != b->score   ? (a->score < b->score) - (a->score > b->score)
           : a->left != b->left   ? b->left - a->left
           : a->right != b->right ? b->right - a->right
                                  : a->id - b->id;
}

/* No text that is merged has a space, and no merge may spell a special token. */
static bool list_cuts(const reading *self, cuts *found) {
    const json_t *scores = json_object_get(self->metadata, KEEL_GGML("scores"));
    size_t bytes = 0;
    for (size_t id = 0; id < json_object_size(self->vocabulary); id++) {
        const char *token = token_at(self, id);
        size_t length = strlen(token);
        if (is_special(type_at(self, id)) || strchr(token, ' '))
            continue;
        if (length > LONGEST_SCORED || bytes > KEEL_MOST_JSON_BYTES)
            return KEEL_REFUSE(
                self->context, KEEL_ERROR_FORMAT,
                "%s: token %zu is over %d bytes long, or the merges up to it over %d", self->source,
                id, LONGEST_SCORED, KEEL_MOST_JSON_BYTES);
        char start[LONGEST_SCORED + 1] = {0};
        for (size_t left = 1; left < length; left++) {
            start[left - 1] = token[left - 1];
            if ((token[left] & 0xC0) == 0x80 || !json_object_get(self->vocabulary, token + left) ||
                !json_object_get(self->vocabulary, start))
                continue;
            cut one = {.score = json_number_value(json_array_get(scores, id)),
                       .id = (int32_t)id,
                       .left = (int32_t)left,
                       .right = (int32_t)(length - left)};
            bytes += length;
            if (!KEEL_PUSH(&self->context->memory, found, one))
                return false;
        }
    }
    return true;
}

/* Any two tokens that make a third may merge, in the order of its score. */
static json_t *merges_from_scores(const reading *self) {
    cuts found = {0};
    json_t *merges = json_array();
    if (list_cuts(self, &found) && found.count > 0)
        qsort(found.items, (size_t)found.count, sizeof(cut), by_score);
    for (int64_t i = 0; i < found.count && keel_usable(self->context); i++) {
        const cut *one = &found.items[i];
        const char *token = token_at(self, (size_t)one->id);
        keel_json_push(self->error, merges,
                       json_sprintf("%.*s %s", one->left, token, token + one->left));
    }
    keel_free(&self->context->memory, found.items);
    return merges;
}

static void read_sentencepiece(const reading *self) {
    if (!check_list(self, KEEL_GGML("scores"), "numbers", is_number))
        return;
    bool prepends = flag(self, KEEL_GGML("add_space_prefix"), true);
    json_t *marking = keel_replace_step(" ", KEEL_SPACE_MARK);
    if (prepends)
        marking = json_pack("{ss s[{ss ss} o]}", "type", "Sequence", "normalizers", "type",
                            "Prepend", "prepend", KEEL_SPACE_MARK, marking);
    keel_use_sentencepiece(self->error, self->file, marking, json_null(), prepends);
    json_t *model = json_object_get(self->file, "model");
    keel_json_set(self->error, model, "merges", merges_from_scores(self));
    for (size_t id = json_object_size(self->vocabulary); id-- > 0;)
        if (type_at(self, id) == KEEL_TOKEN_UNKNOWN)
            keel_json_set(self->error, model, "unk_token", json_string(token_at(self, id)));
    read_frame(self, true, true);
}

json_t *keel_tokenizer_from_gguf(keel_context *context, const char *source,
                                 const json_t *metadata) {
    const char *kind = keel_json_text(metadata, KEEL_GGML("model"));
    bool is_bytes = strcmp(kind, "gpt2") == 0;
    reading self = {.context = context,
                    .error = &context->error,
                    .source = source,
                    .metadata = metadata,
                    .tokens = json_object_get(metadata, KEEL_GGML("tokens")),
                    .types = json_object_get(metadata, KEEL_GGML("token_type"))};
    if (*kind && !is_bytes && strcmp(kind, "llama") != 0)
        keel_error_set_lack(self.error, source, "the " KEEL_GGML("model"), kind);
    if (!*kind || json_array_size(self.tokens) == 0)
        return KEEL_FAIL(context, KEEL_ERROR_FORMAT, "%s: has no tokenizer", source);
    if (json_array_size(self.tokens) > KEEL_MOST_TOKENS)
        return KEEL_FAIL(context, KEEL_ERROR_FORMAT, "%s: has more than %d tokens", source,
                         KEEL_MOST_TOKENS);
    if (!keel_usable(context) ||
        !check_list(&self, KEEL_GGML("tokens"), "strings with no zero byte", is_text) ||
        (self.types && !check_list(&self, KEEL_GGML("token_type"), "integers up to 6", is_type)))
        return NULL;
    self.file = json_pack("{ss s[] s{s{}}}", "version", "1.0", "added_tokens", "model", "vocab");
    self.vocabulary = json_object_get(json_object_get(self.file, "model"), "vocab");
    if (read_tokens(&self))
        (is_bytes ? read_byte_level : read_sentencepiece)(&self);
    if (keel_usable(context))
        return self.file;
    json_decref(self.file);
    return NULL;
}

/* llama.cpp too passes over an id that is out of range. */
json_t *keel_tokenizer_settings_from_gguf(keel_context *context, const char *source,
                                          const json_t *metadata) {
    static const json_int_t usual_ids[KEEL_ROLES] = {FIRST_ID, LAST_ID, 0, -1};
    bool has_usual_ids = keel_json_text_is(metadata, KEEL_GGML("model"), "llama");
    json_t *settings = json_object();
    keel_json_set(&context->error, settings, "tokenizer_class",
                  json_string("PreTrainedTokenizerFast"));
    for (int i = 0; i < KEEL_ROLES; i++) {
        const json_t *given = json_object_get(metadata, keel_gguf_roles[i].key);
        if (given && !json_is_integer(given))
            keel_error_set(&context->error, KEEL_ERROR_FORMAT,
                           "%s: \"%s\" must be the id of a token", source, keel_gguf_roles[i].key);
        size_t id = (size_t)(given ? json_integer_value(given) : has_usual_ids ? usual_ids[i] : -1);
        json_t *token = json_array_get(json_object_get(metadata, KEEL_GGML("tokens")), id);
        const json_t *type = json_array_get(json_object_get(metadata, KEEL_GGML("token_type")), id);
        /* To name an ordinary token would make it special. */
        if (json_is_string(token) &&
            (is_added(json_integer_value(type)) || frames_turn(json_string_value(token))))
            keel_json_set(&context->error, settings, keel_gguf_roles[i].setting,
                          json_incref(token));
    }
    if (keel_usable(context))
        return settings;
    json_decref(settings);
    return NULL;
}
