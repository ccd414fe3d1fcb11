/* The model of a tokenizer.json: its vocabulary, its merges and its added tokens. */
#include "base/escape.h"
#include "text/tokenizer.h"

enum {
    ALPHABET = KEEL_BYTE_VALUES + 68
};

typedef struct reading {
    keel_tokenizer *tokenizer;
    keel_context *context;
    const char *source;
    int16_t byte_of[ALPHABET]; /* by letter, plus 1 */
    keel_text bytes;
    const json_t *vocabulary;
    json_t *places; /* of the added tokens in the tokenizer's list, by content */
    int64_t next_id;
} reading;

/* A byte that prints stands for itself. The 68 others, in order, take the letters from U+0100 on.
 */
static uint32_t letter_of(uint32_t byte) {
    return byte <= ' '                    ? 0x100 + byte
           : byte == 0xAD                 ? 0x143
           : byte >= 0x7F && byte <= 0xA0 ? 0x121 + byte - 0x7F
                                          : byte;
}

bool keel_append_printable(keel_memory *memory, keel_text *text, keel_span bytes) {
    bool added = true;
    for (size_t i = 0; added && i < bytes.length; i++) {
        char letter[4];
        added = keel_text_add(
            memory, text, letter,
            (size_t)keel_write_character(letter_of((unsigned char)bytes.text[i]), letter));
    }
    return added;
}

/* Appends the bytes that the letters stand for, and returns whether they all stand for one. */
static bool read_letters(reading *self, keel_span letters) {
    for (const char *at = letters.text; at < letters.text + letters.length;) {
        uint32_t letter = keel_read_character(&at);
        if (letter >= ALPHABET || self->byte_of[letter] == 0 ||
            !KEEL_PUSH(&self->context->memory, &self->bytes, (char)(self->byte_of[letter] - 1)))
            return false;
    }
    return letters.length > 0;
}

static keel_span bytes_from(const reading *self, int64_t start) {
    return (keel_span){self->bytes.items + start, (size_t)(self->bytes.count - start)};
}

static bool check_id(const reading *self, const char *token, const json_t *id) {
    return (json_is_integer(id) && json_integer_value(id) >= 0 &&
            json_integer_value(id) < KEEL_MOST_TOKENS) ||
           KEEL_REFUSE(self->context, KEEL_ERROR_FORMAT,
                       "%s: the id of \"%.100s\" must be from 0 to %d", self->source, token,
                       KEEL_MOST_TOKENS - 1);
}

static bool read_tokens(reading *self, json_t *vocabulary) {
    if (json_object_size(vocabulary) == 0)
        return KEEL_REFUSE(self->context, KEEL_ERROR_FORMAT, "%s: has no vocabulary", self->source);
    const char *letters;
    json_t *id;
    json_object_foreach(vocabulary, letters, id) {
        self->bytes.count = 0;
        bool is_bytes = read_letters(self, keel_span_of(letters));
        if (!check_id(self, letters, id) ||
            !keel_set_token(self->tokenizer, json_integer_value(id),
                            is_bytes ? bytes_from(self, 0) : keel_span_of(letters), is_bytes))
            return false;
    }
    for (int byte = 0; byte < KEEL_BYTE_VALUES; byte++)
        self->tokenizer->byte_ids[byte] =
            keel_token_of_bytes(self->tokenizer, (keel_span){&(char){(char)byte}, 1});
    return keel_usable(self->context);
}

/* It is "a b", or ["a", "b"]. */
static bool read_merge(reading *self, const json_t *pair, keel_merge *merge) {
    const char *left = json_string_value(json_is_array(pair) ? json_array_get(pair, 0) : pair);
    const char *space = left && !json_is_array(pair) ? strchr(left, ' ') : NULL;
    const char *right = space ? space + 1 : json_string_value(json_array_get(pair, 1));
    self->bytes.count = 0;
    if (!left || !right ||
        !read_letters(self, (keel_span){left, space ? (size_t)(space - left) : strlen(left)}))
        return false;
    int64_t middle = self->bytes.count;
    merge->left = keel_token_of_bytes(self->tokenizer, bytes_from(self, 0));
    if (!read_letters(self, keel_span_of(right)))
        return false;
    merge->right = keel_token_of_bytes(self->tokenizer, bytes_from(self, middle));
    merge->merged = keel_token_of_bytes(self->tokenizer, bytes_from(self, 0));
    return merge->left >= 0 && merge->right >= 0 && merge->merged >= 0;
}

static bool read_merges(reading *self, const json_t *merges) {
    keel_tokenizer *tokenizer = self->tokenizer;
    for (tokenizer->merge_slots = 1; (size_t)tokenizer->merge_slots <= 2 * json_array_size(merges);)
        tokenizer->merge_slots *= 2;
    tokenizer->merges = keel_allocate_zeroed(&self->context->memory, (size_t)tokenizer->merge_slots,
                                             sizeof(keel_merge));
    for (size_t i = 0; tokenizer->merges && i < json_array_size(merges); i++) {
        keel_merge merge = {.rank = (int32_t)i + 1};
        if (!read_merge(self, json_array_get(merges, i), &merge))
            return KEEL_REFUSE(self->context, KEEL_ERROR_FORMAT,
                               "%s: merge %zu is not of two tokens of the vocabulary into a third",
                               self->source, i + 1);
        *keel_merge_slot(tokenizer, merge.left, merge.right) = merge;
    }
    return keel_usable(self->context);
}

/* As in Hugging Face's, a token has the id that its content has already, or else the next one. The
 * id in its entry counts for nothing. */
static int64_t find_id(reading *self, const json_t *entry, const char *content) {
    const json_t *id = self->tokenizer->is_format_1 ? json_object_get(entry, "id")
                                                    : json_object_get(self->vocabulary, content);
    if (id && !check_id(self, content, id))
        return -1;
    int64_t found = id ? json_integer_value(id) : self->next_id;
    self->next_id = found < self->next_id ? self->next_id : found + 1;
    return found;
}

/* A later entry for the same content replaces the options of an earlier one. */
static bool read_added(reading *self, const json_t *entry) {
    keel_tokenizer *tokenizer = self->tokenizer;
    keel_memory *memory = &self->context->memory;
    const char *content = keel_json_text(entry, "content");
    if (keel_json_is_set(entry, "single_word"))
        return keel_error_set_lack(memory->error, self->source, "the added tokens' option",
                                   "single_word");
    if (!*content)
        return true;
    if (!json_object_get(self->places, content)) {
        int64_t id = find_id(self, entry, content),
                string = keel_add_token_string(tokenizer, keel_span_of(content));
        bool is_new = tokenizer->is_format_1 || !json_object_get(self->vocabulary, content);
        if (id < 0 || string < 0 ||
            (is_new && !keel_set_token(tokenizer, id, keel_span_of(content), false)) ||
            !keel_json_set(memory->error, self->places, content,
                           json_integer(tokenizer->added.count)) ||
            !KEEL_PUSH(memory, &tokenizer->added, (keel_added_token){(int32_t)id, (int32_t)string}))
            return false;
    }
    keel_added_token *token =
        &tokenizer->added.items[json_integer_value(json_object_get(self->places, content))];
    token->normalized = keel_json_is_set(entry, "normalized");
    token->lstrip = keel_json_is_set(entry, "lstrip");
    token->rstrip = keel_json_is_set(entry, "rstrip");
    tokenizer->tokens.items[token->id].is_special |= keel_json_is_set(entry, "special");
    tokenizer->starts_added[(unsigned char)*content] = true;
    return true;
}

static bool check_frame(const reading *self, const keel_ids *frame) {
    int64_t count = self->tokenizer->tokens.count;
    for (int64_t i = 0; i < frame->count; i++)
        if (frame->items[i] < 0 || frame->items[i] >= count)
            return KEEL_REFUSE(self->context, KEEL_ERROR_FORMAT,
                               "%s: the post-processor's ids must be from 0 to %" PRId64,
                               self->source, count - 1);
    return true;
}

bool keel_read_bpe_model(keel_tokenizer *tokenizer, const char *source, const json_t *file) {
    reading self = {tokenizer, tokenizer->object.context, source};
    for (uint32_t byte = 0; byte < KEEL_BYTE_VALUES; byte++)
        self.byte_of[letter_of(byte)] = (int16_t)(byte + 1);
    const json_t *model = json_object_get(file, "model"),
                 *added = json_object_get(file, "added_tokens");
    tokenizer->ignore_merges = keel_json_is_set(model, "ignore_merges");
    self.vocabulary = json_object_get(model, "vocab");
    self.places = json_object();
    self.next_id = (int64_t)json_object_size(self.vocabulary);
    bool sound = read_tokens(&self, json_object_get(model, "vocab")) &&
                 read_merges(&self, json_object_get(model, "merges"));
    for (size_t i = 0; sound && i < json_array_size(added); i++)
        sound = read_added(&self, json_array_get(added, i));
    keel_free(&self.context->memory, self.bytes.items);
    json_decref(self.places);
    /* With a token for every byte, the unknown one is never used. */
    for (int byte = 0; sound && keel_json_is_set(model, "unk_token") && byte < KEEL_BYTE_VALUES;
         byte++)
        if (tokenizer->byte_ids[byte] < 0)
            return keel_error_set_lack(&self.context->error, source, "the BPE option", "unk_token");
    return sound && check_frame(&self, &tokenizer->before) && check_frame(&self, &tokenizer->after);
}
