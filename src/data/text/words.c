/* Running text as numbered words, for a language model. */
#include "base/integer.h"
#include "data/messages.h"
#include "data/text/lines.h"
#include "data/text/text_dataset.h"
#include "data/text/windows.h"

#include <inttypes.h>
#include <stdlib.h>

/* The first words of every vocabulary. */
enum {
    END_OF_LINE,
    UNKNOWN_WORD,
    SPECIAL_WORDS
};

enum {
    USUAL_VOCABULARY = 20000,
    USUAL_SEQUENCE_LENGTH = 35
};

typedef struct numbered_words {
    keel_memory *memory;
    keel_packed_ids splits[KEEL_SPLITS];
    int64_t sequence_length;
} numbered_words;

/* By their numbers in `seen`. */
typedef struct word_list {
    int32_t *items;
    int64_t count, capacity;
} word_list;

typedef struct reading {
    keel_dataset *dataset;
    keel_memory *memory;
    keel_vocabulary seen, kept;
    int64_t *ids; /* among the kept, by the number in `seen` */
} reading;

typedef struct word_count {
    int64_t count, word;
} word_count;

static void read_words(reading *self, const char *path, word_list *words) {
    keel_lines lines = keel_lines_open(self->memory, path, &self->dataset->decoding);
    keel_text_file_note_all_held(lines.file);
    while (keel_next_line(&lines)) {
        int64_t before = words->count;
        for (keel_span word; keel_next_word(&lines.line, &word);)
            (void)KEEL_PUSH(self->memory, words,
                            (int32_t)keel_vocabulary_add(self->memory, &self->seen, word));
        if (words->count > before)
            (void)KEEL_PUSH(self->memory, words, END_OF_LINE);
    }
    keel_lines_close(&lines);
    if (words->count == 0)
        (void)KEEL_BAD_DATA(self->memory, "%s: has no words", path);
}

static int commonest_first(const void *first, const void *second) {
    const word_count *a = first, *b = second;
    return a->count != b->count ? (a->count > b->count ? -1 : 1) : a->word < b->word ? -1 : 1;
}

static void choose_vocabulary(reading *self, word_list words, int64_t most) {
    int64_t distinct = keel_vocabulary_count(&self->seen);
    word_count *counts = keel_allocate_zeroed(self->memory, (size_t)distinct, sizeof *counts);
    self->ids = keel_allocate_zeroed(self->memory, (size_t)distinct, sizeof *self->ids);
    if (counts && self->ids) {
        for (int64_t i = 0; i < distinct; i++)
            counts[i].word = i;
        for (int64_t i = 0; i < words.count; i++)
            counts[words.items[i]].count++;
        qsort(counts + SPECIAL_WORDS, (size_t)(distinct - SPECIAL_WORDS), sizeof *counts,
              commonest_first);
        for (int64_t i = 0; i < distinct; i++)
            self->ids[counts[i].word] =
                i < SPECIAL_WORDS || (i < most && counts[i].count > 0)
                    ? keel_vocabulary_add(self->memory, &self->kept,
                                          keel_vocabulary_span(&self->seen, counts[i].word))
                    : UNKNOWN_WORD;
    }
    keel_free(self->memory, counts);
}

static keel_packed_ids number_words(const reading *self, word_list words, keel_data_split split) {
    keel_packed_ids ids = keel_new_packed_ids(self->dataset->context, words.count,
                                              keel_vocabulary_count(&self->kept));
    int64_t unknown = 0;
    for (int64_t i = 0; i < ids.count; i++) {
        int64_t id = self->ids[words.items[i]];
        keel_set_packed_id(&ids, i, id);
        unknown += id == UNKNOWN_WORD && words.items[i] != UNKNOWN_WORD;
    }
    keel_add_note(self->memory,
                  "%" PRId64 " words %s, of which %" PRId64 " are outside the vocabulary",
                  ids.count, keel_use_of_split(split), unknown);
    ids.tensor = keel_retain(ids.tensor);
    return ids;
}

static void number_splits(reading *self, const word_list read[KEEL_SPLITS]) {
    keel_dataset *dataset = self->dataset;
    numbered_words *words = dataset->state;
    word_list splits[KEEL_SPLITS] = {read[0], read[1], read[2]}, *train = &splits[KEEL_SPLIT_TRAIN];
    dataset->info.rows_before_split = train->count;
    if (splits[KEEL_SPLIT_VALID].count == 0) {
        int64_t tenth = keel_larger(train->count / 10, 1);
        train->count -= tenth;
        splits[KEEL_SPLIT_VALID] =
            (word_list){.items = train->items + train->count, .count = tenth};
    }
    int64_t most = dataset->options.vocabulary;
    choose_vocabulary(self, *train, most > 0 ? most : USUAL_VOCABULARY);
    keel_describe_strings(dataset, "outputs", "classes", &self->kept);
    for (keel_data_split split = 0; split < KEEL_SPLITS && splits[split].count > 0; split++) {
        words->splits[split] = number_words(self, splits[split], split);
        dataset->info.rows[split] = splits[split].count;
    }
}

static void release(void *state) {
    numbered_words *words = state;
    for (int split = 0; split < KEEL_SPLITS; split++)
        keel_drop(words->splits[split].tensor);
    keel_free(words->memory, words);
}

static void load(keel_dataset *dataset) {
    keel_memory *memory = dataset->memory;
    numbered_words *words = keel_allocate(memory, sizeof *words);
    if (!words)
        return;
    int64_t length = dataset->options.sequence_length;
    *words = (numbered_words){.memory = memory,
                              .sequence_length = length > 0 ? length : USUAL_SEQUENCE_LENGTH};
    dataset->state = words;
    dataset->release = release;

    reading self = {.dataset = dataset, .memory = memory};
    keel_path paths[KEEL_SPLITS];
    keel_find_split_files(dataset, paths);
    word_list read[KEEL_SPLITS] = {0};
    keel_vocabulary_add(memory, &self.seen, keel_span_of("<eos>"));
    keel_vocabulary_add(memory, &self.seen, keel_span_of("<unk>"));
    for (int split = 0; split < KEEL_SPLITS; split++)
        if (split == KEEL_SPLIT_TRAIN || *paths[split].text)
            read_words(&self, paths[split].text, &read[split]);
    if (keel_sound(memory) && read[KEEL_SPLIT_TRAIN].items)
        number_splits(&self, read);
    keel_error_blame_file(memory->error, paths[KEEL_SPLIT_TRAIN].text);
    for (int split = 0; split < KEEL_SPLITS; split++)
        keel_free(memory, read[split].items);
    keel_free(memory, self.ids);
    keel_vocabulary_free(memory, &self.seen);
    keel_vocabulary_free(memory, &self.kept);
}

static keel_loader *make_loader(const keel_dataset *dataset, keel_data_split split,
                                keel_loader_options options) {
    const numbered_words *words = dataset->state;
    return keel_window_loader(&words->splits[split], KEEL_WINDOWS_IN_STREAMS,
                              words->sequence_length, options);
}

const keel_data_reader keel_word_reader = {
    .kind = KEEL_DATA_WORDS,
    .name = "running words",
    .options = KEEL_OPTION_ENCODING | KEEL_OPTION_WORDS,
    .load = load,
    .make_loader = make_loader,
};
