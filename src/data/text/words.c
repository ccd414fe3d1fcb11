#include "data/text/words.h"

#include "base/integer.h"
#include "data/messages.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    IGNORED = -100
};

typedef KEEL_ARRAY(int32_t) word_list;

typedef struct reading {
    keel_training *training;
    keel_memory *memory;
    keel_decoding *decoding;
    keel_vocabulary seen;
    int64_t *numbers; /* in the vocabulary, by the number in `seen` */
} reading;

typedef struct word_count {
    int64_t count, word;
} word_count;

static void read_words(reading *self, const char *path, word_list *words) {
    if (!*path)
        return;
    keel_lines lines = keel_lines_open(self->memory, path, self->decoding);
    keel_text_file_note_all_held(lines.file);
    while (keel_next_line(&lines)) {
        int64_t before = words->count;
        for (keel_span word; keel_next_word(&lines.line, &word);)
            (void)KEEL_PUSH(self->memory, words,
                            (int32_t)keel_vocabulary_add(self->memory, &self->seen, word));
        if (words->count > before)
            (void)KEEL_PUSH(self->memory, words, KEEL_END_OF_LINE_ID);
    }
    keel_lines_close(&lines);
    if (words->count == 0)
        (void)KEEL_BAD_DATA(self->memory, "%s: has no words", path);
}

static int commonest_first(const void *first, const void *second) {
    const word_count *a = first, *b = second;
    return a->count != b->count ? (a->count > b->count ? -1 : 1) : a->word < b->word ? -1 : 1;
}

static json_t *choose_vocabulary(reading *self, const int32_t *words, int64_t count, int64_t most) {
    int64_t distinct = keel_vocabulary_count(&self->seen), special = KEEL_UNKNOWN_WORD_ID + 1;
    word_count *counts = keel_allocate_zeroed(self->memory, (size_t)distinct, sizeof *counts);
    self->numbers = keel_allocate_zeroed(self->memory, (size_t)distinct, sizeof *self->numbers);
    json_t *vocabulary = json_array();
    if (counts && self->numbers) {
        for (int64_t i = 0; i < distinct; i++)
            counts[i].word = i;
        for (int64_t i = 0; i < count; i++)
            counts[words[i]].count++;
        qsort(counts + special, (size_t)(distinct - special), sizeof *counts, commonest_first);
        for (int64_t i = 0; i < distinct; i++) {
            bool is_kept = i < special || (i < most && counts[i].count > 0);
            self->numbers[counts[i].word] = is_kept ? i : KEEL_UNKNOWN_WORD_ID;
            if (is_kept)
                keel_json_push(self->memory->error, vocabulary,
                               keel_json_string(keel_vocabulary_text(&self->seen, counts[i].word)));
        }
    }
    keel_free(self->memory, counts);
    return vocabulary;
}

/* The first word follows the end of a line. */
static keel_loader *cut_into_streams(const reading *self, const int32_t *words, int64_t count,
                                     int64_t span, const char *role) {
    keel_context *context = self->training->context;
    if (count == 0 || !keel_sound(self->memory))
        return NULL;
    int64_t streams = keel_smaller(self->training->batch, count),
            length = keel_divide_up(count, streams), rows = keel_divide_up(length, span) * streams;
    keel_tensor *tensors[] = {keel_zeros(context, KEEL_I64, KEEL_SHAPE(rows, span)),
                              keel_full(context, IGNORED, KEEL_I64, KEEL_SHAPE(rows, span))};
    int64_t *inputs = (int64_t *)keel_data(tensors[0]), *targets = (int64_t *)keel_data(tensors[1]),
            unknown = 0;
    for (int64_t i = 0; inputs && targets && i < count; i++) {
        int64_t step = i % length,
                place = (step / span * streams + i / length) * span + step % span;
        inputs[place] = i > 0 ? self->numbers[words[i - 1]] : KEEL_END_OF_LINE_ID;
        targets[place] = self->numbers[words[i]];
        unknown += targets[place] == KEEL_UNKNOWN_WORD_ID && words[i] != KEEL_UNKNOWN_WORD_ID;
    }
    keel_add_note(self->memory,
                  "%" PRId64 " words %s, of which %" PRId64 " are outside the vocabulary", count,
                  role, unknown);
    keel_loader_options options;
    keel_loader_options_init(&options, sizeof options);
    options.batch_size = streams;
    options.shuffle = false;
    return keel_loader_new(2, tensors, &options);
}

json_t *keel_load_running_text(keel_training *training, keel_decoding *decoding, int64_t most_words,
                               int64_t span) {
    reading self = {training, keel_context_memory(training->context), decoding};
    keel_text_paths paths = keel_find_text_paths(training);
    word_list train = {0}, valid = {0}, test = {0};
    keel_vocabulary_add(self.memory, &self.seen, keel_span_of(KEEL_END_OF_LINE));
    keel_vocabulary_add(self.memory, &self.seen, keel_span_of(KEEL_UNKNOWN_WORD));
    read_words(&self, paths.train.text, &train);
    read_words(&self, paths.valid.text, &valid);
    read_words(&self, paths.test.text, &test);
    json_t *vocabulary = NULL;
    if (keel_sound(self.memory) && train.items) {
        int64_t held = valid.count > 0 ? 0 : keel_larger(train.count / 10, 1),
                kept = train.count - held;
        vocabulary = choose_vocabulary(&self, train.items, kept, most_words);
        training->train_data = cut_into_streams(&self, train.items, kept, span, "to train on");
        training->valid_data = cut_into_streams(&self, held ? train.items + kept : valid.items,
                                                held + valid.count, span, "held out");
        training->test_data = cut_into_streams(&self, test.items, test.count, span, "to test on");
    }
    keel_error_blame_file(self.memory->error, paths.train.text);
    keel_free(self.memory, train.items);
    keel_free(self.memory, valid.items);
    keel_free(self.memory, test.items);
    keel_free(self.memory, self.numbers);
    keel_vocabulary_free(self.memory, &self.seen);
    return vocabulary;
}
