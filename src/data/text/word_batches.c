/* Tagged sentences as an encoder's pieces, in packed batches. */
#include "data/messages.h"
#include "data/text/buckets.h"
#include "data/text/sentences.h"
#include "data/text/text_dataset.h"

#include <inttypes.h>

enum {
    ITEM_BUCKETS = 2,       /* only part of the last block works on the items */
    MOST_UNKNOWN_SHARE = 20 /* one token in so many may be unknown without a note */
};

typedef struct piece {
    int32_t id, type, position; /* the last is in its window */
} piece;

typedef struct item {
    int32_t place, tag; /* the first is among its sentence's pieces */
} item;

/* Where a sentence's lie among all. */
typedef struct counts {
    int64_t pieces, items, windows;
} counts;

typedef struct encoded {
    keel_memory *memory;
    KEEL_ARRAY(piece) pieces;
    KEEL_ARRAY(item) items;
    KEEL_ARRAY(counts) starts; /* of each sentence, and then the end of the last */
} encoded;

static void release(void *user) {
    encoded *self = user;
    keel_free(self->memory, self->pieces.items);
    keel_free(self->memory, self->items.items);
    keel_free(self->memory, self->starts.items);
    keel_free(self->memory, self);
}

static counts counts_of(const encoded *self, int64_t row) {
    counts start = self->starts.items[row], end = self->starts.items[row + 1];
    return (counts){end.pieces - start.pieces, end.items - start.items,
                    end.windows - start.windows};
}

static int64_t length_of(int64_t row, void *user) {
    return counts_of(user, row).pieces;
}

static void fill(const encoded *self, int64_t count, const int64_t *rows, int64_t *const *batch) {
    for (int64_t i = 0, place = 0, items = 0, window = -1; i < count; i++) {
        counts start = self->starts.items[rows[i]], own = counts_of(self, rows[i]);
        for (int64_t k = 0; k < own.items; k++) {
            item word = self->items.items[start.items + k];
            batch[KEEL_TAGGED_PLACES][items + k] = place + word.place;
            batch[KEEL_TAGGED_TAGS][items + k] = word.tag;
        }
        items += own.items + 1;
        for (int64_t k = 0; k < own.pieces; k++, place++) {
            piece token = self->pieces.items[start.pieces + k];
            if (token.position == 0)
                batch[KEEL_TEXT_STARTS][++window] = place;
            batch[KEEL_TEXT_TOKENS][place] = token.id;
            batch[KEEL_TEXT_TYPES][place] = token.type;
            batch[KEEL_TEXT_POSITIONS][place] = token.position;
            batch[KEEL_TEXT_OWNERS][place] = window;
        }
    }
}

static void fetch(keel_context *context, int64_t count, const int64_t *rows, int64_t epoch,
                  keel_tensor **batch, void *user) {
    counts all = {0};
    for (int64_t i = 0; i < count; i++) {
        counts own = counts_of(user, rows[i]);
        all =
            (counts){all.pieces + own.pieces, all.items + own.items + 1, all.windows + own.windows};
    }
    int64_t total = keel_round_to_bucket(all.pieces, KEEL_TOKEN_BUCKETS, KEEL_SMALLEST_BUCKET),
            items = keel_round_to_bucket(all.items, ITEM_BUCKETS, KEEL_SMALLEST_BUCKET),
            windows = keel_round_to_bucket(all.windows, 1, KEEL_SMALLEST_BUCKET);
    for (int i = KEEL_TEXT_TOKENS; i <= KEEL_TEXT_POSITIONS; i++)
        batch[i] = keel_zeros(context, KEEL_I64, KEEL_SHAPE(1, total));
    batch[KEEL_TEXT_OWNERS] = keel_full(context, (double)windows, KEEL_I64, KEEL_SHAPE(total));
    batch[KEEL_TEXT_STARTS] = keel_zeros(context, KEEL_I64, KEEL_SHAPE(windows));
    batch[KEEL_TAGGED_PLACES] = keel_zeros(context, KEEL_I64, KEEL_SHAPE(items));
    batch[KEEL_TAGGED_TAGS] = keel_full(context, KEEL_NO_TAG, KEEL_I64, KEEL_SHAPE(items));
    int64_t *values[KEEL_TAGGED_TENSORS];
    for (int i = 0; i < KEEL_TAGGED_TENSORS; i++)
        values[i] = (int64_t *)keel_data(batch[i]);
    if (keel_ok(context))
        fill(user, count, rows, values);
}

typedef struct encoding {
    keel_dataset *dataset;
    const keel_encoder_info *model;
    KEEL_ARRAY(const char *) words; /* of one sentence */
    int64_t long_count;             /* of the sentences that took several windows */
    int64_t pieces, unknown;
} encoding;

static void add_sentence(encoding *self, const keel_sentences *sentences, int64_t row,
                         encoded *all) {
    int64_t start = keel_first_word(sentences, row), count = sentences->ends.items[row] - start;
    counts before = all->starts.items[row];
    int64_t windows = 0;
    self->words.count = 0;
    for (int64_t i = start; i < start + count; i++)
        (void)KEEL_PUSH(all->memory, &self->words,
                        keel_vocabulary_text(&sentences->spellings, sentences->words[i]));
    for (int64_t first = 0; first < count; windows++) {
        const keel_pieces *window = keel_encode_words(
            self->model->tokenizer, count, self->words.items, first, self->model->max_length);
        if (!window)
            return;
        for (int64_t i = 0; i < window->word_count; i++, first++)
            (void)KEEL_PUSH(all->memory, &all->items,
                            (item){(int32_t)(all->pieces.count - before.pieces + window->places[i]),
                                   (int32_t)sentences->tags[start + first]});
        for (int32_t i = 0; i < window->count; i++)
            (void)KEEL_PUSH(all->memory, &all->pieces,
                            (piece){(int32_t)window->ids[i], (int32_t)window->types[i], i});
        self->pieces += window->count;
        self->unknown += window->unknown;
        self->dataset->info.longest = keel_larger(self->dataset->info.longest, window->count);
    }
    self->long_count += windows > 1;
    (void)KEEL_PUSH(all->memory, &all->starts,
                    (counts){all->pieces.count, all->items.count, before.windows + windows});
}

/* A loader of all the sentences; `*made` lasts as long as that. */
static keel_loader *encode(encoding *self, const keel_sentences *sentences, const encoded **made) {
    keel_memory *memory = self->dataset->memory;
    encoded *all = sentences ? keel_allocate(memory, sizeof *all) : NULL;
    if (!all)
        return NULL;
    *all = (encoded){.memory = memory};
    *made = all;
    (void)KEEL_PUSH(memory, &all->starts, (counts){0});
    for (int64_t row = 0; row < sentences->ends.count && keel_sound(memory); row++)
        add_sentence(self, sentences, row, all);
    return keel_packed_loader_from(self->dataset->context, sentences->ends.count,
                                   KEEL_TAGGED_TENSORS, fetch, length_of, release, all, NULL);
}

/* The new loader draws the same rows as the old. */
static void replace_split(keel_dataset *dataset, int split, keel_loader *source,
                          const encoded *all) {
    keel_loader_options options;
    keel_loader_options_init(&options, sizeof options);
    options.rows = keel_loader_rows(dataset->splits[split]);
    const int64_t *rows = options.rows ? keel_data(options.rows) : NULL;
    keel_loader *loader = keel_take_over(keel_loader_over(source, &options));
    for (int64_t i = 0; i < keel_loader_row_count(loader); i++)
        dataset->info.tokens[split] += counts_of(all, rows ? rows[i] : i).pieces;
    keel_object_release(dataset->splits[split]);
    dataset->splits[split] = loader;
}

static void say_what_was_found(const encoding *self) {
    keel_memory *memory = self->dataset->memory;
    if (self->long_count > 0)
        keel_add_note(memory,
                      "%" PRId64 " sentence%s of over %" PRId64
                      " tokens will be read in overlapping windows",
                      self->long_count, keel_plural(self->long_count), self->model->max_length);
    if (self->unknown * MOST_UNKNOWN_SHARE > self->pieces)
        keel_add_note(
            memory,
            "%.0f%% of the tokens are unknown to the model; a multilingual one may do better",
            100.0 * (double)self->unknown / (double)self->pieces);
}

bool keel_dataset_encode_words(keel_dataset *dataset, keel_encoder *encoder) {
    if (!dataset || !keel_ok(dataset->context))
        return false;
    encoding self = {.dataset = dataset, .model = keel_encoder_describe(encoder)};
    keel_sentence_splits *splits = dataset->reader == &keel_sentence_reader ? dataset->state : NULL;
    if (!splits || !splits->sentences[KEEL_SPLIT_TRAIN] || !self.model || !self.model->tokenizer)
        return keel_set_errorf(
            dataset->context, KEEL_ERROR_STATE,
            "dataset_encode_words: takes tagged sentences once, and a model of texts");
    keel_loader *sources[KEEL_SPLITS];
    const encoded *all[KEEL_SPLITS] = {0};
    for (int split = 0; split < KEEL_SPLITS; split++) {
        sources[split] = encode(&self, splits->sentences[split], &all[split]);
        splits->sentences[split] = NULL;
    }
    for (int split = 0; split < KEEL_SPLITS && keel_ok(dataset->context); split++) {
        int own = sources[split] ? split : KEEL_SPLIT_TRAIN;
        if (dataset->splits[split])
            replace_split(dataset, split, sources[own], all[own]);
    }
    for (int split = 0; split < KEEL_SPLITS; split++)
        keel_loader_free(sources[split]);
    keel_free(dataset->memory, self.words.items);
    if (!keel_ok(dataset->context))
        return false;
    say_what_was_found(&self);
    json_object_del(json_object_get(dataset->description, "inputs"), "features");
    dataset->transforms.count = 0;
    return keel_json_append_exactly(dataset->memory, &dataset->transforms, dataset->description,
                                    false);
}
