/* Stories and their questions, in the layout of bAbI. */
#include "data/text/stories.h"

#include "base/integer.h"
#include "data/classes.h"
#include "data/messages.h"
#include "data/text/lines.h"
#include "data/text/text_dataset.h"
#include "data/text/word_tokenizer.h"
#include "features/cell.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    LONGEST_SENTENCE = 1000,
    USUAL_MEMORIES = 50
};

typedef struct story_settings {
    keel_vocabulary *vocabulary;
    bool adds_words;    /* to it; otherwise a word that it lacks is left out */
    bool needs_answers; /* and the numbers of the lines */
    int64_t most_memories;
    keel_decoding *decoding;
    /* For an evaluation, and else NULL: for the answers that it lacks, and the questions' lines. */
    keel_vocabulary *unknown_labels;
    keel_line_list *lines;
} story_settings;

typedef struct question {
    keel_range words;
    keel_range story; /* among the statements */
    int64_t answer;
} question;

typedef struct reading {
    keel_memory *memory;
    const story_settings *settings;
    keel_lines lines;
    keel_text word;
    KEEL_ARRAY(int64_t) words;
    KEEL_ARRAY(keel_range) statements;
    KEEL_ARRAY(question) questions;
    int64_t story_start, last_number, longest, unknown;
} reading;

static int64_t number_word(reading *self, keel_span word) {
    self->word.count = 0;
    if (!keel_text_add(self->memory, &self->word, word.text, word.length))
        return -1;
    keel_lower_case(self->word.items);
    word.text = self->word.items;
    return self->settings->adds_words
               ? keel_vocabulary_add(self->memory, self->settings->vocabulary, word)
               : keel_vocabulary_find(self->settings->vocabulary, word);
}

static keel_range read_sentence(reading *self, keel_span text) {
    int64_t first = self->words.count;
    for (keel_span word; keel_next_word(&text, &word);) {
        while (word.length > 0 && strchr(".?!,;:", word.text[word.length - 1]))
            word.length--;
        int64_t number = word.length > 0 ? number_word(self, word) : -1;
        self->unknown += word.length > 0 && number < 0;
        if (number >= 0)
            (void)KEEL_PUSH(self->memory, &self->words, number);
    }
    self->longest = keel_larger(self->longest, self->words.count - first);
    return (keel_range){first, self->words.count};
}

static void refuse(const reading *self, const char *cause) {
    (void)KEEL_BAD_DATA(
        self->memory, "%s:%" PRId64 ": %s: %.*s", self->lines.path, self->lines.number, cause,
        (int)keel_smaller((int64_t)self->lines.line.length, 100), self->lines.line.text);
}

static void add_sentence(reading *self, keel_span text, bool asks) {
    keel_range words = read_sentence(self, text);
    if (words.end - words.begin > LONGEST_SENTENCE)
        refuse(self, "the sentence has more than 1000 words");
    keel_range story = {
        keel_larger(self->story_start, self->statements.count - self->settings->most_memories),
        self->statements.count};
    if (asks && self->settings->lines)
        (void)KEEL_PUSH(self->memory, self->settings->lines, self->lines.number);
    if (asks)
        (void)KEEL_PUSH(self->memory, &self->questions,
                        (question){words, story, KEEL_UNKNOWN_CLASS});
    else
        (void)KEEL_PUSH(self->memory, &self->statements, words);
}

/* Takes a sentence off the front, with the marks that end it. */
static keel_span take_sentence(keel_span *rest) {
    const char *start = rest->text, *end = start + rest->length;
    for (keel_span word; keel_next_word(rest, &word);) {
        const char *mark = memchr(word.text, '?', word.length);
        if (mark) {
            while (mark < end && strchr("?!", *mark))
                mark++;
            *rest = (keel_span){mark, (size_t)(end - mark)};
        }
        if (mark || (strchr(".!", word.text[word.length - 1]) &&
                     (word.length == 1 || keel_find_token_boundary(word) > 0)))
            break;
    }
    return (keel_span){start, (size_t)(rest->text - start)};
}

/* With `is_answered`, the last is a question even if it has no mark. */
static void add_sentences(reading *self, keel_span text, bool is_answered) {
    while (text.length > 0) {
        keel_span sentence = take_sentence(&text);
        bool asks = memchr(sentence.text, '?', sentence.length) != NULL,
             has_answer = is_answered && text.length == 0;
        if (asks && !has_answer && self->settings->needs_answers)
            refuse(self, "the question has no answer after it");
        add_sentence(self, sentence, asks || has_answer);
    }
}

/* One word, which only the numbers of the facts that support it may follow before the next tab. */
static void read_answer(reading *self, keel_span text) {
    while (text.length > 0 && *text.text == ' ')
        text = (keel_span){text.text + 1, text.length - 1};
    if (text.length > 0 && *text.text == '\t')
        text = (keel_span){text.text + 1, text.length - 1};
    const char *tab = memchr(text.text, '\t', text.length);
    text.length = tab ? (size_t)(tab - text.text) : text.length;
    keel_span answer, more;
    if (!keel_next_word(&text, &answer))
        refuse(self, "the question has no answer after it");
    while (keel_next_word(&text, &more))
        if (tab || (unsigned)(*more.text - '0') >= 10)
            refuse(self, "the answer has more than one word");
    int64_t known = keel_sound(self->memory) ? number_word(self, answer) : -1;
    if (keel_sound(self->memory))
        self->questions.items[self->questions.count - 1].answer =
            known >= 0 ? known
                       : keel_unknown_class(self->memory, self->settings->unknown_labels,
                                            keel_span_of(self->word.items));
}

/* Where an answer starts: after the last question mark, or else at a tab. NULL if there is none. */
static const char *find_answer(const reading *self, keel_span text) {
    const char *end = text.text + text.length, *mark = memrchr(text.text, '?', text.length);
    if (!mark)
        return memchr(text.text, '\t', text.length);
    bool statement_follows = !self->settings->needs_answers && strchr(".!", end[-1]) &&
                             !memchr(mark, '\t', (size_t)(end - mark));
    return statement_follows ? NULL : mark + 1;
}

static void read_line(reading *self) {
    bool is_strict = self->settings->needs_answers;
    keel_span rest = keel_trim(self->lines.line);
    char *after = (char *)rest.text;
    int64_t number =
        rest.length > 0 && (unsigned)(*rest.text - '0') < 10 ? strtoll(rest.text, &after, 10) : 0;
    if (number == 1 || (rest.length == 0 && !is_strict))
        self->story_start = self->statements.count;
    if (rest.length == 0)
        return;
    if (is_strict && number != 1 && number != self->last_number + 1)
        refuse(self, number == 0 ? "the line does not start with its number"
                                 : "the line's number is neither 1 nor the next");
    self->last_number = number;
    rest = keel_trim((keel_span){after, rest.length - (size_t)(after - rest.text)});
    const char *end = rest.text + rest.length, *answer = find_answer(self, rest);
    add_sentences(self,
                  keel_trim((keel_span){rest.text, (size_t)((answer ? answer : end) - rest.text)}),
                  answer != NULL);
    if (answer && is_strict)
        read_answer(self, (keel_span){answer, (size_t)(end - answer)});
}

static void lay_out(const reading *self, keel_context *context, keel_tensor *tensors[2]) {
    int64_t count = self->questions.count, slots = 1, length = keel_larger(self->longest, 1);
    for (const question *asked = self->questions.items; asked < self->questions.items + count;
         asked++)
        slots = keel_larger(slots, asked->story.end - asked->story.begin);
    tensors[0] = keel_full(context, -1, KEEL_I32, KEEL_SHAPE(count, 1 + slots, length));
    tensors[1] = keel_zeros(context, KEEL_I64, 1, &count);
    int32_t *words = (int32_t *)keel_data(tensors[0]);
    int64_t *answers = (int64_t *)keel_data(tensors[1]);
    for (int64_t i = 0; words && answers && i < count; i++) {
        const question *asked = &self->questions.items[i];
        answers[i] = asked->answer;
        for (int64_t slot = 0; slot <= asked->story.end - asked->story.begin; slot++) {
            keel_range sentence =
                slot == 0 ? asked->words : self->statements.items[asked->story.end - slot];
            for (int64_t word = sentence.begin; word < sentence.end; word++)
                words[(i * (1 + slots) + slot) * length + word - sentence.begin] =
                    (int32_t)self->words.items[word];
        }
    }
}

/* Sets `tensors` to the questions with their stories, and to their answers, of which one that is
 * unknown or not needed is KEEL_UNKNOWN_CLASS. */
static bool read_stories(keel_context *context, const char *path, const story_settings *settings,
                         keel_tensor *tensors[2]) {
    keel_memory *memory = keel_context_memory(context);
    reading self = {.memory = memory,
                    .settings = settings,
                    .lines = keel_lines_open(memory, path, settings->decoding)};
    keel_text_file_note_all_held(self.lines.file);
    while (keel_next_line(&self.lines))
        read_line(&self);
    if (self.questions.count == 0)
        (void)KEEL_BAD_DATA(
            memory, "%s: has no questions, which are lines such as \"3 Where is Mary?\"", path);
    else
        lay_out(&self, context, tensors);
    if (self.unknown > 0)
        keel_add_note(memory, "%s: left out %" PRId64 " word%s that training never saw", path,
                      self.unknown, keel_plural(self.unknown));
    keel_lines_close(&self.lines);
    keel_free(memory, self.word.items);
    keel_free(memory, self.words.items);
    keel_free(memory, self.statements.items);
    keel_free(memory, self.questions.items);
    return keel_sound(memory);
}

static keel_loader *load_split(keel_dataset *dataset, const char *path,
                               const story_settings *settings) {
    keel_tensor *tensors[2] = {0};
    if (!read_stories(dataset->context, path, settings, tensors) ||
        !keel_check_unknown_classes(dataset->memory, path, keel_data(tensors[1]),
                                    keel_numel(tensors[1])))
        return NULL;
    if (settings->adds_words) {
        keel_describe_strings(dataset, "outputs", "classes", settings->vocabulary);
        keel_count_classes(dataset->memory, dataset->description, keel_data(tensors[1]),
                           keel_numel(tensors[1]));
    }
    keel_add_note(dataset->memory, "%s: %" PRId64 " questions, on up to %" PRId64 " sentences",
                  path, keel_numel(tensors[1]), keel_size(tensors[0], 1) - 1);
    return keel_loader_new(2, tensors, NULL);
}

static void load(keel_dataset *dataset) {
    keel_path paths[KEEL_SPLITS];
    keel_find_split_files(dataset, paths);
    keel_vocabulary words = {0};
    int64_t memories = dataset->options.memories;
    story_settings settings = {.vocabulary = &words,
                               .needs_answers = true,
                               .most_memories = memories > 0 ? memories : USUAL_MEMORIES,
                               .decoding = &dataset->decoding};
    for (int split = 0; split < KEEL_SPLITS; split++) {
        settings.adds_words = split == KEEL_SPLIT_TRAIN;
        if (split == KEEL_SPLIT_TRAIN || *paths[split].text)
            dataset->splits[split] = load_split(dataset, paths[split].text, &settings);
    }
    keel_vocabulary_free(dataset->memory, &words);
}

keel_loader *keel_load_scored_stories(keel_dataset *dataset, const char *path,
                                      keel_line_list *lines) {
    keel_memory *memory = dataset->memory;
    keel_vocabulary words = {0};
    story_settings settings = {.vocabulary = &words,
                               .needs_answers = true,
                               .most_memories = json_integer_value(
                                   keel_described(dataset->description, "model", "memories")),
                               .decoding = &dataset->decoding,
                               .unknown_labels = dataset->unknown_labels,
                               .lines = lines};
    keel_loader *loader =
        keel_read_strings(memory, keel_described(dataset->description, "outputs", "classes"),
                          &words)
            ? load_split(dataset, keel_file_of_split(memory, path, KEEL_FOR_TEST).text, &settings)
            : NULL;
    keel_vocabulary_free(memory, &words);
    return loader;
}

static void open_inputs(keel_inputs *inputs, const keel_dataset_options *options) {
    keel_memory *memory = inputs->memory;
    keel_vocabulary words = {0};
    story_settings settings = {.vocabulary = &words,
                               .most_memories = json_integer_value(
                                   keel_described(inputs->description, "model", "memories")),
                               .decoding = &inputs->decoding};
    keel_tensor *tensors[2] = {0};
    if (keel_read_strings(memory, keel_described(inputs->description, "outputs", "classes"),
                          &words) &&
        read_stories(inputs->context,
                     keel_file_of_split(memory, inputs->path.text, KEEL_FOR_TEST).text, &settings,
                     tensors))
        inputs->loader = keel_loader_new(1, tensors, NULL);
    keel_vocabulary_free(memory, &words);
}

const keel_data_reader keel_story_reader = {
    .kind = KEEL_DATA_STORIES,
    .name = "stories",
    .options = KEEL_OPTION_ENCODING | KEEL_OPTION_MEMORIES,
    .load = load,
    .open_inputs = open_inputs,
};
