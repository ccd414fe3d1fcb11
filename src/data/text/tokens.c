#include "data/text/tokens.h"

#include "base/integer.h"
#include "data/messages.h"
#include "data/text/conversations.h"
#include "data/text/whole_text.h"
#include "os/lookup.h"

#include <inttypes.h>

enum {
    IGNORED = -100,
    FEWEST_TOKENS = 2,
    BYTES_AT_ONCE = 1 << 16
};

/* Ids in as few bytes as the vocabulary allows. */
typedef struct token_list {
    uint8_t *bytes;
    int64_t width, count;
} token_list;

/* Windows of a text. For training it is read as a ring, from another place in each epoch. */
typedef struct windows {
    keel_memory *memory;
    token_list tokens;
    int64_t span;
    bool is_ring;
} windows;

keel_texts keel_read_texts(const keel_training *training, keel_decoding *decoding) {
    keel_memory *memory = keel_context_memory(training->context);
    keel_texts texts = {.paths = keel_find_text_paths(training)};
    const char *paths[] = {texts.paths.train.text, texts.paths.valid.text, texts.paths.test.text};
    /* Growing would take three times the room. */
    int64_t bytes = BYTES_AT_ONCE;
    for (int i = 0; i < KEEL_COUNT(paths); i++)
        bytes += keel_look_up(memory, paths[i]).size;
    (void)KEEL_RESERVE(memory, &texts.all, bytes);
    keel_error_blame_file(memory->error, paths[0]);
    for (int i = 0; i < KEEL_COUNT(paths); i++) {
        int64_t start = texts.all.count;
        if (*paths[i] && keel_read_whole_text(memory, paths[i], decoding, 0, &texts.all)) {
            if (texts.all.count == start)
                (void)KEEL_BAD_DATA(memory, "%s: has no text", paths[i]);
            if (training->format_version != 1)
                keel_refuse_records(memory, paths[i], texts.all.items + start);
        }
        texts.ends[i] = texts.all.count;
    }
    return texts;
}

static int64_t token_at(const token_list *tokens, int64_t place) {
    int64_t id = 0;
    for (int64_t i = 0; i < tokens->width; i++)
        id |= (int64_t)tokens->bytes[place * tokens->width + i] << 8 * i;
    return id;
}

static void add_tokens(token_list *tokens, keel_tensor *more) {
    const int64_t *ids = keel_data(more), count = keel_numel(more);
    for (int64_t i = 0; ids && tokens->bytes && i < count; i++, tokens->count++)
        for (int64_t byte = 0; byte < tokens->width; byte++)
            tokens->bytes[tokens->count * tokens->width + byte] = (uint8_t)(ids[i] >> 8 * byte);
}

/* With a token for each character, the text can be cut between any two, and encoded in pieces. */
static void add_characters(keel_context *context, keel_tokenizer *tokenizer, const char *text,
                           token_list *tokens) {
    size_t left = strlen(text), characters = 0;
    for (size_t i = 0; i < left; i++)
        characters += (text[i] & 0xC0) != 0x80;
    tokens->bytes = keel_allocate(keel_context_memory(context), characters * (size_t)tokens->width);
    for (size_t size; left > 0 && keel_ok(context); text += size, left -= size) {
        for (size = left < BYTES_AT_ONCE ? left : BYTES_AT_ONCE; (text[size] & 0xC0) == 0x80;)
            size++;
        keel_scope scope = keel_scope_begin(context);
        add_tokens(tokens, keel_encode(tokenizer, text, size, NULL));
        keel_scope_end(scope);
    }
}

static token_list encode_text(keel_context *context, keel_tokenizer *tokenizer, const char *what,
                              const char *text, bool by_character) {
    int64_t size = keel_tokenizer_size(tokenizer);
    token_list tokens = {.width = size <= 1 << 8 ? 1 : size <= 1 << 16 ? 2 : 4};
    if (by_character) {
        add_characters(context, tokenizer, text, &tokens);
        return tokens;
    }
    keel_scope scope = keel_scope_begin(context);
    keel_encode_options options;
    keel_encode_options_init(&options, sizeof options);
    options.frame = false;
    options.name = what;
    keel_tensor *ids = keel_encode(tokenizer, text, strlen(text), &options);
    if (ids)
        tokens.bytes =
            keel_allocate(keel_context_memory(context), (size_t)(keel_numel(ids) * tokens.width));
    add_tokens(&tokens, ids);
    keel_scope_end(scope);
    return tokens;
}

/* Moves the last tenth to a list of its own. */
static token_list take_tenth(keel_memory *memory, token_list *tokens) {
    int64_t count = keel_smaller(keel_larger(tokens->count / 10, FEWEST_TOKENS), tokens->count);
    token_list tenth = {keel_allocate(memory, (size_t)(count * tokens->width)), tokens->width,
                        count};
    tokens->count -= count;
    if (tenth.bytes && tokens->bytes)
        memcpy(tenth.bytes, tokens->bytes + tokens->count * tokens->width,
               (size_t)(count * tokens->width));
    return tenth;
}

static void fetch_windows(keel_context *context, int64_t count, const int64_t *rows, int64_t epoch,
                          keel_tensor **batch, void *user) {
    const windows *self = user;
    batch[0] = keel_zeros(context, KEEL_I64, KEEL_SHAPE(count, self->span));
    batch[1] = keel_full(context, IGNORED, KEEL_I64, KEEL_SHAPE(count, self->span));
    int64_t *inputs = (int64_t *)keel_data(batch[0]), *targets = (int64_t *)keel_data(batch[1]);
    int64_t start = self->is_ring
                        ? (int64_t)(keel_mix_bits((uint64_t)epoch) % (uint64_t)self->tokens.count)
                        : 0;
    for (int64_t i = 0; inputs && targets && i < count * self->span; i++) {
        int64_t place = start + rows[i / self->span] * self->span + i % self->span;
        if (self->is_ring || place + 1 < self->tokens.count) {
            inputs[i] = token_at(&self->tokens, place % self->tokens.count);
            targets[i] = token_at(&self->tokens, (place + 1) % self->tokens.count);
        }
    }
}

static void free_windows(void *user) {
    windows *self = user;
    keel_free(self->memory, self->tokens.bytes);
    keel_free(self->memory, self);
}

/* It takes over the tokens. The ring fills its last batch, so that training needs only one plan. */
static keel_loader *cut_into_windows(const keel_training *training, token_list tokens, int64_t span,
                                     const char *role, bool trains) {
    keel_memory *memory = keel_context_memory(training->context);
    int64_t count = tokens.count;
    if (count < FEWEST_TOKENS)
        (void)KEEL_BAD_DATA(
            memory, "%s: the text %s is too short: it takes at least 2 tokens, and has %" PRId64,
            training->data, role, count);
    windows *self = keel_sound(memory) ? keel_allocate(memory, sizeof *self) : NULL;
    if (!self) {
        keel_free(memory, tokens.bytes);
        return NULL;
    }
    keel_add_note(memory, "%" PRId64 " tokens %s", count, role);
    *self = (windows){memory, tokens, keel_smaller(span, count - 1), trains};
    keel_loader_options options;
    keel_loader_options_init(&options, sizeof options);
    options.batch_size = training->batch;
    options.shuffle = trains;
    options.seed = (uint64_t)training->seed;
    int64_t rows =
        keel_round_up(keel_divide_up(count - 1, self->span), trains ? training->batch : 1);
    return keel_loader_from(training->context, rows, 2, fetch_windows, free_windows, self,
                            &options);
}

void keel_use_texts(keel_training *training, keel_tokenizer *tokenizer, keel_texts *texts,
                    int64_t span) {
    static const char *const names[] = {"the training text", "the held-out text", "the test text"};
    keel_memory *memory = keel_context_memory(training->context);
    const char *paths[] = {texts->paths.train.text, texts->paths.valid.text,
                           texts->paths.test.text};
    token_list ids[3] = {0};
    for (int i = 2; i >= 0 && keel_sound(memory); i--) {
        int64_t start = i > 0 ? texts->ends[i - 1] : 0;
        texts->all.items[texts->ends[i]] = '\0';
        if (texts->ends[i] > start)
            ids[i] = encode_text(training->context, tokenizer, names[i], texts->all.items + start,
                                 texts->by_character);
        keel_error_blame_file(memory->error, paths[i]);
    }
    if (!*paths[1])
        ids[1] = take_tenth(memory, &ids[0]);
    training->train_data = cut_into_windows(training, ids[0], span, "to train on", true);
    training->valid_data = cut_into_windows(training, ids[1], span, "held out", false);
    training->test_data =
        *paths[2] ? cut_into_windows(training, ids[2], span, "to test on", false) : NULL;
}
