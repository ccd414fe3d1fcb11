#include "data/text/sentences.h"

#include "base/integer.h"
#include "data/classes.h"
#include "data/messages.h"
#include "data/text/tags.h"
#include "data/text/text_dataset.h"

#include <inttypes.h>

enum {
    LONGEST_PIECE = 256,
    SHORTEST_BUCKET = 8,
    UNKNOWN_TAG = -2
};

/* 8, 12, 16, 24, 32, ...: few shapes, and so few plans, for a third more work at worst. */
static int64_t bucket_for(int64_t length) {
    int64_t size = SHORTEST_BUCKET;
    while (size < length)
        size += size & (size - 1) ? size / 3 : size / 2;
    return size;
}

static void fetch(keel_context *context, int64_t count, const int64_t *rows, int64_t epoch,
                  keel_tensor **batch, void *user) {
    const keel_sentences *self = user;
    int64_t time = 0;
    for (int64_t i = 0; i < count; i++)
        time = keel_larger(time,
                           bucket_for(self->ends.items[rows[i]] - keel_first_word(self, rows[i])));
    keel_tensor *words = keel_full(context, (double)keel_size(self->table, 0) - 1, KEEL_I64,
                                   KEEL_SHAPE(count * time));
    batch[1] = self->tags ? keel_full(context, KEEL_NO_TAG, KEEL_I64, KEEL_SHAPE(count, time))
                          : keel_from_data(context, rows, KEEL_I64, 1, &count);
    int64_t *word_numbers = (int64_t *)keel_data(words),
            *tag_numbers = (int64_t *)keel_data(batch[1]);
    for (int64_t i = 0; word_numbers && tag_numbers && i < count; i++) {
        int64_t start = keel_first_word(self, rows[i]);
        size_t bytes = (size_t)(self->ends.items[rows[i]] - start) * sizeof(int64_t);
        memcpy(word_numbers + i * time, self->words + start, bytes);
        if (self->tags)
            memcpy(tag_numbers + i * time, self->tags + start, bytes);
    }
    batch[0] = keel_reshape(keel_index_select(self->table, 0, words),
                            KEEL_SHAPE(count, time, KEEL_WORD_FEATURES));
}

static void release(void *user) {
    keel_sentences *self = user;
    keel_drop(self->table);
    keel_vocabulary_free(self->memory, &self->spellings);
    keel_free(self->memory, self->words);
    keel_free(self->memory, self->tags);
    keel_free(self->memory, self->ends.items);
    keel_free(self->memory, self);
}

/* In equal pieces, so that none is left with only a few words. */
static void cut_sentences(const keel_corpus *corpus, int64_t longest, keel_sentences *self) {
    for (int64_t sentence = 0; sentence < corpus->ends.count; sentence++) {
        int64_t start = keel_sentence_start(corpus, sentence),
                length = corpus->ends.items[sentence] - start;
        for (int64_t piece = 0, pieces = keel_divide_up(length, longest); piece < pieces; piece++)
            (void)KEEL_PUSH(self->memory, &self->ends,
                            start + keel_share(length, 1, piece, pieces).end);
    }
}

/* `*made` lasts as long as any loader over these sentences. */
static keel_loader *make_loader(keel_context *context, const keel_corpus *corpus,
                                const keel_vocabulary *features, const keel_vocabulary *tags,
                                keel_sentences **made) {
    keel_memory *memory = corpus->memory;
    keel_sentences *self = *made = keel_sound(memory) ? keel_allocate(memory, sizeof *self) : NULL;
    if (!self)
        return NULL;
    size_t bytes = (size_t)corpus->tokens.count * sizeof(int64_t);
    *self = (keel_sentences){.memory = memory,
                             .table = keel_retain(keel_number_features(context, corpus, features)),
                             .words = keel_allocate(memory, bytes),
                             .tags = tags ? keel_allocate(memory, bytes) : NULL};
    for (int64_t i = 0; i < corpus->tokens.count && keel_sound(memory); i++) {
        keel_token token = corpus->tokens.items[i];
        self->words[i] = token.word;
        int64_t tag = tags ? keel_vocabulary_find(
                                 tags, keel_span_of(keel_vocabulary_text(&corpus->tags, token.tag)))
                           : 0;
        if (tags)
            self->tags[i] = tag < 0 ? UNKNOWN_TAG : tag;
    }
    cut_sentences(corpus, tags ? LONGEST_PIECE : INT64_MAX, self);
    keel_loader_options options;
    keel_loader_options_init(&options, sizeof options);
    options.lengths = keel_zeros(context, KEEL_I64, 1, &self->ends.count);
    int64_t *sizes = (int64_t *)keel_data(options.lengths);
    for (int64_t row = 0; sizes && row < self->ends.count; row++)
        sizes[row] = bucket_for(self->ends.items[row] - keel_first_word(self, row));
    return keel_loader_from(context, self->ends.count, 2, fetch, release, self, &options);
}

keel_loader *keel_sentence_loader(keel_context *context, const keel_corpus *corpus,
                                  const keel_vocabulary *features) {
    return make_loader(context, corpus, features, NULL, &(keel_sentences *){NULL});
}

typedef struct loading {
    keel_dataset *dataset;
    keel_memory *memory;
    keel_corpus_settings settings;
    keel_vocabulary features, tags;
} loading;

static bool read_corpus(const loading *self, const char *path, keel_corpus *corpus) {
    if (!keel_read_corpus(self->memory, path, self->settings, corpus))
        return false;
    if (!keel_reads_as_format_1(corpus))
        keel_normalize_tags(corpus, keel_vocabulary_count(&self->tags) > 0 ? &self->tags : NULL);
    if (!keel_sound(self->memory))
        return false;
    keel_text columns = {0};
    if (corpus->format < KEEL_CORPUS_SLASHES)
        keel_text_append(self->memory, &columns,
                         ", with the word in column %" PRId64 " and the tag in column %" PRId64,
                         corpus->settings.word_column, corpus->settings.tag_column);
    keel_add_note(self->memory,
                  "%s: %" PRId64 " sentences, %" PRId64 " tokens, %" PRId64 " tags; %s%s", path,
                  corpus->ends.count, corpus->tokens.count, keel_vocabulary_count(&corpus->tags),
                  keel_corpus_formats[corpus->format], columns.items ? columns.items : "");
    keel_free(self->memory, columns.items);
    return true;
}

/* It takes the corpus's words. */
static keel_loader *load_split(const loading *self, keel_corpus *corpus, keel_data_split split) {
    keel_sentence_splits *splits = self->dataset->state;
    keel_loader *loader = make_loader(self->dataset->context, corpus, &self->features, &self->tags,
                                      &splits->sentences[split]);
    if (loader) {
        splits->sentences[split]->spellings = corpus->words;
        corpus->words = (keel_vocabulary){0};
    }
    return loader;
}

static keel_loader *load_held_out(const loading *self, const char *path, keel_data_split split) {
    keel_corpus corpus = {0};
    keel_loader *all =
        *path && read_corpus(self, path, &corpus) ? load_split(self, &corpus, split) : NULL;
    int64_t unknown = 0;
    for (int64_t i = 0; all && i < keel_vocabulary_count(&corpus.tags); i++)
        unknown += keel_vocabulary_find(&self->tags,
                                        keel_span_of(keel_vocabulary_text(&corpus.tags, i))) < 0;
    if (unknown > 0 && unknown == keel_vocabulary_count(&corpus.tags))
        (void)KEEL_BAD_DATA(self->memory, "%s: has none of the training data's tags", path);
    if (unknown > 0)
        keel_add_note(self->memory,
                      "%s: has %" PRId64
                      " tag%s that the training data lacks, whose tokens count as wrong",
                      path, unknown, keel_plural(unknown));
    keel_corpus_clear(&corpus);
    return all;
}

static void load_training(loading *self, keel_corpus *corpus, bool holds_out_tenth) {
    keel_dataset *dataset = self->dataset;
    /* The pieces are sentences from here on, so that the tenth is of them. */
    keel_sentences pieces = {.memory = self->memory};
    cut_sentences(corpus, LONGEST_PIECE, &pieces);
    keel_free(self->memory, corpus->ends.items);
    memcpy(&corpus->ends, &pieces.ends, sizeof corpus->ends);
    int64_t count = corpus->ends.count;
    if (keel_vocabulary_count(&corpus->tags) < 2)
        (void)KEEL_BAD_DATA(self->memory,
                            "%s: every token has the tag \"%s\"; --tag-column names another column",
                            corpus->path, keel_vocabulary_text(&corpus->tags, 0));
    if (holds_out_tenth && count < 2)
        (void)KEEL_BAD_DATA(self->memory,
                            "%s: one sentence is too few to train on and hold some out; empty "
                            "lines separate sentences",
                            corpus->path);
    keel_note_on_stray_tags(corpus);
    if (holds_out_tenth && keel_sound(self->memory))
        keel_hold_out_tenth(dataset, count);
    keel_tensor *rows = dataset->training_rows;
    for (int64_t i = 0; i < keel_vocabulary_count(&corpus->tags); i++)
        keel_vocabulary_add(self->memory, &self->tags,
                            keel_span_of(keel_vocabulary_text(&corpus->tags, i)));
    if (keel_sound(self->memory))
        keel_collect_features(corpus, keel_data(rows), rows ? keel_numel(rows) : count,
                              &self->features);
    dataset->splits[KEEL_SPLIT_TRAIN] = load_split(self, corpus, KEEL_SPLIT_TRAIN);
}

/* The corpus numbers its tags as the model does. */
static void describe(const loading *self, const keel_corpus *corpus) {
    keel_describe_strings(self->dataset, "inputs", "features", &self->features);
    keel_describe_strings(self->dataset, "outputs", "classes", &self->tags);
    json_t *inputs = json_object_get(self->dataset->description, "inputs"),
           *counts = keel_start_class_counts(
               self->memory, json_object_get(self->dataset->description, "outputs"));
    for (int64_t i = 0; counts && i < corpus->tokens.count; i++)
        keel_count_class(counts, corpus->tokens.items[i].tag, 1);
    keel_error *error = self->memory->error;
    const keel_corpus_settings *given = &self->settings;
    if (given->word_column > 0 || given->tag_column > 0)
        keel_json_set(error, inputs, "format", json_string(keel_corpus_formats[corpus->format]));
    if (given->word_column > 0)
        keel_json_set(error, inputs, "word_column", json_integer(given->word_column));
    if (given->tag_column > 0)
        keel_json_set(error, inputs, "tag_column", json_integer(given->tag_column));
}

static void release_splits(void *state) {
    keel_free(((keel_sentence_splits *)state)->memory, state);
}

static void load(keel_dataset *dataset) {
    keel_sentence_splits *splits = dataset->state = keel_allocate(dataset->memory, sizeof *splits);
    if (!splits)
        return;
    *splits = (keel_sentence_splits){.memory = dataset->memory};
    dataset->release = release_splits;
    loading self = {.dataset = dataset,
                    .memory = dataset->memory,
                    .settings = {.word_column = dataset->options.word_column,
                                 .tag_column = dataset->options.tag_column,
                                 .decoding = &dataset->decoding}};
    keel_path paths[KEEL_SPLITS];
    keel_find_split_files(dataset, paths);
    keel_corpus corpus = {0};
    if (read_corpus(&self, paths[KEEL_SPLIT_TRAIN].text, &corpus))
        load_training(&self, &corpus, !*paths[KEEL_SPLIT_VALID].text);
    keel_error_blame_file(self.memory->error, paths[KEEL_SPLIT_TRAIN].text);
    describe(&self, &corpus);
    keel_corpus_clear(&corpus);
    for (int split = KEEL_SPLIT_VALID; split < KEEL_SPLITS; split++)
        dataset->splits[split] = load_held_out(&self, paths[split].text, (keel_data_split)split);
    keel_vocabulary_free(self.memory, &self.features);
    keel_vocabulary_free(self.memory, &self.tags);
}

const keel_data_reader keel_sentence_reader = {
    .kind = KEEL_DATA_SENTENCES,
    .name = "tagged sentences",
    .options = KEEL_OPTION_ENCODING | KEEL_OPTION_TAGS,
    .load = load,
};
