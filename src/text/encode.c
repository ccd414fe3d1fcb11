/* Text to ids: added tokens are cut out, the rest is split into pieces, and each piece's bytes
 * merge. */
#include "base/escape.h"
#include "base/heap.h"
#include "base/options.h"
#include "text/tokenizer.h"

#include <inttypes.h>
#include <keel/notes.h>
#include <keel/tensor.h>

/* A token of the piece, in a list. One that has merged into the one before it has the id -1. */
typedef struct symbol {
    int32_t id, previous, next;
} symbol;

typedef struct encoder {
    keel_tokenizer *tokenizer;
    keel_memory *memory;
    const keel_encode_options *options;
    keel_ids *ids;
    KEEL_ARRAY(symbol) symbols;
    KEEL_ARRAY(uint64_t) pairs; /* a heap of rank and place, so the leftmost wins a tie */
    keel_text spaced;
} encoder;

static const keel_encode_options defaults = {.frame = true, .special = true};

void keel_encode_options_init(keel_encode_options *options, size_t size) {
    keel_options_init(options, size, &defaults, sizeof defaults);
}

static bool is_sound(const encoder *self) {
    return self->memory->error->code == KEEL_OK;
}

static void note_unknown(const encoder *self, size_t bytes) {
    if (self->options->unknown)
        *self->options->unknown += (int64_t)bytes;
}

static const keel_merge *merge_at(const encoder *self, int32_t place) {
    const symbol *symbols = self->symbols.items;
    if (place < 0 || symbols[place].id < 0 || symbols[place].next == self->symbols.count)
        return NULL;
    const keel_merge *merge =
        keel_merge_slot(self->tokenizer, symbols[place].id, symbols[symbols[place].next].id);
    return merge->rank > 0 ? merge : NULL;
}

static void offer_pair(encoder *self, int32_t place) {
    const keel_merge *merge = merge_at(self, place);
    if (merge &&
        KEEL_PUSH(self->memory, &self->pairs, (uint64_t)merge->rank << 32 | (uint32_t)place))
        keel_heap_raise_last(self->pairs.items, self->pairs.count);
}

static void merge_symbols(encoder *self) {
    symbol *symbols = self->symbols.items;
    for (int32_t place = 0; place < self->symbols.count; place++)
        offer_pair(self, place);
    while (self->pairs.count > 0) {
        uint64_t pair = keel_heap_take_least(self->pairs.items, &self->pairs.count);
        int32_t place = (int32_t)(pair & UINT32_MAX);
        const keel_merge *merge = merge_at(self, place);
        if (!merge || (uint64_t)merge->rank != pair >> 32)
            continue;
        symbol *left = &symbols[place], *right = &symbols[left->next];
        *left = (symbol){merge->merged, left->previous, right->next};
        right->id = -1;
        if (left->next < self->symbols.count)
            symbols[left->next].previous = place;
        offer_pair(self, left->previous);
        offer_pair(self, place);
    }
}

static void encode_piece(encoder *self, keel_span piece) {
    int32_t whole =
        self->tokenizer->ignore_merges ? keel_token_of_bytes(self->tokenizer, piece) : -1;
    if (whole >= 0) {
        (void)KEEL_PUSH(self->memory, self->ids, whole);
        return;
    }
    if (piece.length > INT32_MAX)
        keel_error_set(self->memory->error, KEEL_ERROR_ARGUMENT,
                       "encode: one word is over 2 GB long");
    if (!is_sound(self) || !KEEL_RESERVE(self->memory, &self->symbols, (int64_t)piece.length))
        return;
    int32_t count = 0;
    for (size_t i = 0; i < piece.length; i++) {
        int32_t id = self->tokenizer->byte_ids[(unsigned char)piece.text[i]];
        self->symbols.items[count] = (symbol){id, count - 1, count + 1};
        count += id >= 0;
    }
    note_unknown(self, piece.length - (size_t)count);
    self->symbols.count = count;
    merge_symbols(self);
    for (int32_t place = 0; place < count; place = self->symbols.items[place].next)
        (void)KEEL_PUSH(self->memory, self->ids, self->symbols.items[place].id);
}

static keel_span with_space(encoder *self, keel_span text) {
    self->spaced.count = 0;
    return keel_text_add(self->memory, &self->spaced, " ", 1) &&
                   keel_text_add(self->memory, &self->spaced, text.text, text.length)
               ? (keel_span){self->spaced.items, text.length + 1}
               : text;
}

static void split(encoder *self, keel_span text, int step) {
    if (text.length == 0)
        return;
    if (step == self->tokenizer->pre_tokenizer_count) {
        encode_piece(self, text);
        return;
    }
    keel_pre_tokenizer *pre_tokenizer = &self->tokenizer->pre_tokenizers[step];
    if (pre_tokenizer->add_prefix_space && *text.text != ' ')
        text = with_space(self, text);
    size_t done = 0, from = 0;
    keel_regex *pattern = &pre_tokenizer->pattern;
    while (from < text.length && is_sound(self) && keel_regex_find_from(pattern, text, from)) {
        keel_span match = keel_regex_group(pattern, 0);
        size_t start = (size_t)(match.text - text.text);
        split(self, (keel_span){text.text + done, pre_tokenizer->drops_gaps ? 0 : start - done},
              step + 1);
        split(self, match, step + 1);
        from = done = start + match.length;
        /* An empty match cuts too, and the search goes on from the next character. */
        while (match.length == 0 && ++from < text.length && (text.text[from] & 0xC0) == 0x80)
            continue;
    }
    if (*pattern->failure)
        keel_error_set(self->memory->error, KEEL_ERROR_FORMAT, "encode: cannot split the text: %s",
                       pattern->failure);
    *pattern->failure = '\0';
    split(self, (keel_span){text.text + done, pre_tokenizer->drops_gaps ? 0 : text.length - done},
          step + 1);
}

static bool is_white(const char *text) {
    return keel_is_white_space(keel_read_character(&text));
}

static const char *strip_end(const char *start, const char *end) {
    for (const char *last = end; last > start; end = last) {
        while ((*--last & 0xC0) == 0x80)
            continue;
        if (!is_white(last))
            break;
    }
    return end;
}

static const keel_added_token *longest_added(const encoder *self, keel_span text, bool normalized) {
    const keel_tokenizer *tokenizer = self->tokenizer;
    const keel_added_token *best = NULL;
    size_t longest = 0;
    for (int64_t i = 0;
         tokenizer->starts_added[(unsigned char)*text.text] && i < tokenizer->added.count; i++) {
        const keel_added_token *token = &tokenizer->added.items[i];
        keel_span bytes = keel_added_span(tokenizer, token);
        if (token->normalized == normalized && bytes.length > longest &&
            bytes.length <= text.length && memcmp(bytes.text, text.text, bytes.length) == 0) {
            best = token;
            longest = bytes.length;
        }
    }
    return best;
}

/* Moves to the next added token, or the end. No other is looked for inside a special one that is
 * read as text. */
static const keel_added_token *next_added(const encoder *self, const char **at, const char *end,
                                          bool normalized) {
    const keel_tokenizer *tokenizer = self->tokenizer;
    bool takes_special = self->options->special && !tokenizer->split_special_tokens;
    while (*at < end) {
        const keel_added_token *token =
            longest_added(self, (keel_span){*at, (size_t)(end - *at)}, normalized);
        if (token && (takes_special || !tokenizer->tokens.items[token->id].is_special))
            return token;
        *at += token ? keel_added_span(tokenizer, token).length : 1;
    }
    return NULL;
}

static void cut_out_added(encoder *self, keel_span text, bool normalized) {
    const char *start = text.text, *end = start + text.length;
    for (const char *at = start; is_sound(self);) {
        const keel_added_token *token = next_added(self, &at, end, normalized);
        keel_span before = {start,
                            (size_t)((token && token->lstrip ? strip_end(start, at) : at) - start)};
        if (normalized)
            split(self, before, 0);
        else
            cut_out_added(self, before, true);
        if (!token || !KEEL_PUSH(self->memory, self->ids, token->id))
            return;
        at += keel_added_span(self->tokenizer, token).length;
        while (token->rstrip && at < end && is_white(at))
            at += keel_character_length(at);
        start = at;
    }
}

static void encode_word(encoder *self, keel_span word) {
    if (word.length == 0)
        return;
    int32_t id = keel_span_equal(word, keel_span_of("<eos>"))
                     ? 0
                     : keel_token_of_bytes(self->tokenizer, with_space(self, word));
    note_unknown(self, id < 0 ? word.length : 0);
    (void)KEEL_PUSH(self->memory, self->ids, id < 0 ? 1 : id);
}

static void encode_words(encoder *self, keel_span text) {
    size_t start = 0;
    for (size_t at = 0; at < text.length;) {
        size_t gap = keel_gap_length((keel_span){text.text + at, text.length - at});
        if (gap == 0) {
            at++;
            continue;
        }
        encode_word(self, (keel_span){text.text + start, at - start});
        if (text.text[at] == '\n')
            (void)KEEL_PUSH(self->memory, self->ids, 0);
        start = at += gap;
    }
    encode_word(self, (keel_span){text.text + start, text.length - start});
}

bool keel_encode_into(keel_tokenizer *tokenizer, keel_span text, const keel_encode_options *options,
                      keel_ids *ids) {
    encoder self = {tokenizer, &tokenizer->object.context->memory, options, ids};
    if (tokenizer->is_words)
        encode_words(&self, text);
    else
        cut_out_added(&self, text, false);
    keel_free(self.memory, self.symbols.items);
    keel_free(self.memory, self.pairs.items);
    keel_free(self.memory, self.spaced.items);
    return is_sound(&self);
}

bool keel_check_utf8(keel_context *context, const char *what, keel_span text) {
    for (size_t at = 0; at < text.length;) {
        bool whole;
        int length = keel_character_start(text.text + at, text.length - at, &whole);
        if (!whole)
            return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT, "%s is not UTF-8 at byte %zu", what,
                               at);
        at += (size_t)length;
    }
    return keel_usable(context);
}

static void add_frame(keel_memory *memory, keel_ids *ids, const keel_ids *frame) {
    for (int64_t i = 0; i < frame->count; i++)
        (void)KEEL_PUSH(memory, ids, frame->items[i]);
}

keel_tensor *keel_encode(keel_tokenizer *tokenizer, const char *text, size_t size,
                         const keel_encode_options *options) {
    keel_context *context = tokenizer ? tokenizer->object.context : NULL;
    keel_encode_options given = defaults;
    if (!keel_usable(context) || (!text && size > 0))
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "encode: the text is NULL");
    keel_span whole = {text ? text : "", size};
    if (!keel_options_read(&context->error, "keel_encode_options", &given, sizeof given, options) ||
        !keel_check_utf8(context, "encode: the text", whole))
        return NULL;
    keel_ids ids = {0};
    int64_t unknown = 0, *total_unknown = given.unknown;
    given.unknown = &unknown;
    if (given.frame)
        add_frame(&context->memory, &ids, &tokenizer->before);
    if (keel_encode_into(tokenizer, whole, &given, &ids) && given.frame)
        add_frame(&context->memory, &ids, &tokenizer->after);
    keel_tensor *result = keel_from_data(context, ids.items, KEEL_I64, 1, &ids.count);
    keel_free(&context->memory, ids.items);
    if (total_unknown)
        *total_unknown += unknown;
    if (given.name && unknown > 0)
        keel_note(context, "%s has %" PRId64 " byte%s that the model has no token for", given.name,
                  unknown, unknown == 1 ? "" : "s");
    return result;
}
