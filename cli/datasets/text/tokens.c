#include "datasets/text/tokens.h"

#include "base/integer.h"
#include "datasets/messages.h"
#include "datasets/text/lines.h"

#include <inttypes.h>

enum {
    IGNORED = -100,
    FEWEST_TOKENS = 2
};

/* Windows of a text. For training it is read as a ring, from another place in each epoch. */
typedef struct windows {
    keel_memory *memory;
    const int64_t *ids;
    int64_t count, span;
    bool is_ring;
} windows;

bool keel_read_whole_text(keel_memory *memory, const char *path, keel_decoding *decoding,
                          keel_text *text) {
    keel_text_file *file = keel_sound(memory) && keel_text_add(memory, text, "", 0)
                               ? keel_text_file_open(memory, path, decoding)
                               : NULL;
    keel_text_file_keep_characters(file);
    keel_text_file_note_all_held(file);
    while (keel_text_file_read(file, text))
        continue;
    keel_text_file_close(file);
    return keel_sound(memory);
}

keel_texts keel_read_texts(const keel_training *training, keel_decoding *decoding) {
    keel_memory *memory = keel_context_memory(training->context);
    keel_text_paths found = keel_find_text_paths(training);
    const char *paths[] = {found.train.text, found.valid.text, found.test.text};
    keel_texts texts = {0};
    for (int i = 0; i < KEEL_COUNT(paths); i++) {
        int64_t start = texts.all.count;
        if (*paths[i] && keel_read_whole_text(memory, paths[i], decoding, &texts.all) &&
            texts.all.count == start)
            (void)KEEL_BAD_DATA(memory, "%s: has no text", paths[i]);
        texts.ends[i] = texts.all.count;
    }
    return texts;
}

keel_tensor *keel_encode_and_remark(keel_context *context, keel_tokenizer *tokenizer,
                                    const char *what, const char *text, bool framed) {
    int64_t unknown = 0;
    keel_encode_options options;
    keel_encode_options_init(&options, sizeof options);
    options.frame = framed;
    options.unknown = &unknown;
    keel_tensor *ids = keel_encode(tokenizer, text, text ? strlen(text) : 0, &options);
    if (ids && unknown > 0)
        keel_remark(keel_context_memory(context),
                    "%s has %" PRId64 " byte%s that the model has no token for", what, unknown,
                    keel_plural(unknown));
    return ids;
}

static void fetch_windows(keel_context *context, int64_t count, const int64_t *rows, int64_t epoch,
                          keel_tensor **batch, void *user) {
    const windows *self = user;
    batch[0] = keel_zeros(context, KEEL_I64, KEEL_SHAPE(count, self->span));
    batch[1] = keel_full(context, IGNORED, KEEL_I64, KEEL_SHAPE(count, self->span));
    int64_t *inputs = (int64_t *)keel_data(batch[0]), *targets = (int64_t *)keel_data(batch[1]);
    int64_t start =
        self->is_ring ? (int64_t)(keel_mix_bits((uint64_t)epoch) % (uint64_t)self->count) : 0;
    for (int64_t i = 0; inputs && targets && i < count * self->span; i++) {
        int64_t place = start + rows[i / self->span] * self->span + i % self->span;
        if (self->is_ring || place + 1 < self->count) {
            inputs[i] = self->ids[place % self->count];
            targets[i] = self->ids[(place + 1) % self->count];
        }
    }
}

static void free_windows(void *user) {
    keel_free(((windows *)user)->memory, user);
}

/* The ring fills its last batch, so that training needs only one plan. */
static keel_loader *cut_into_windows(const keel_training *training, keel_tensor *ids, int64_t span,
                                     const char *role, bool trains) {
    keel_memory *memory = keel_context_memory(training->context);
    int64_t count = keel_numel(ids);
    if (count < FEWEST_TOKENS)
        (void)KEEL_BAD_DATA(
            memory, "%s: the text %s is too short: it takes at least 2 tokens, and has %" PRId64,
            training->data, role, count);
    windows *self = keel_sound(memory) ? keel_allocate(memory, sizeof *self) : NULL;
    if (!self)
        return NULL;
    keel_remark(memory, "%" PRId64 " tokens %s", count, role);
    *self = (windows){memory, keel_data(ids), count, keel_smaller(span, count - 1), trains};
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
    keel_tensor *ids[3] = {0};
    for (int i = 2; i >= 0 && texts->all.items; i--) {
        int64_t start = i > 0 ? texts->ends[i - 1] : 0;
        texts->all.items[texts->ends[i]] = '\0';
        if (texts->ends[i] > start)
            ids[i] = keel_encode_and_remark(training->context, tokenizer, names[i],
                                            texts->all.items + start, false);
    }
    if (!ids[1]) {
        int64_t held = keel_larger(keel_numel(ids[0]) / 10, FEWEST_TOKENS);
        ids[1] = keel_slice(ids[0], 0, -held, INT64_MAX, 1);
        ids[0] = keel_slice(ids[0], 0, 0, -held, 1);
    }
    training->train_data = cut_into_windows(training, ids[0], span, "to train on", true);
    training->valid_data = cut_into_windows(training, ids[1], span, "held out", false);
    training->test_data =
        ids[2] ? cut_into_windows(training, ids[2], span, "to test on", false) : NULL;
}
