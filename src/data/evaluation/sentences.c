/* Evaluating a tagger, by its words and by the spans that they form. */
#include "data/evaluation/evaluator.h"

#include "base/integer.h"
#include "data/classes.h"
#include "data/messages.h"
#include "data/text/tagger.h"
#include "data/text/tags.h"

enum {
    WORDS_AT_ONCE = 1024,
    MOST_SHOWN_WORDS = 40 /* on each side of a mistake */
};

typedef struct scored_words {
    keel_evaluator *evaluator;
    const keel_corpus *corpus;
    const keel_tagging *tagging;
    int64_t first, sentence; /* the word that this batch starts with, and its sentence */
} scored_words;

static void show(const void *user, int64_t row, keel_kept_mistake *mistake) {
    const scored_words *self = user;
    const keel_tagging *tagging = self->tagging;
    int64_t word = self->first + row, sentence = self->sentence;
    while (tagging->sentence_ends[sentence] <= word)
        sentence++;
    mistake->shown.first_row =
        keel_larger(keel_sentence_start(self->corpus, sentence), word - MOST_SHOWN_WORDS);
    for (int64_t i = mistake->shown.first_row;
         i < keel_smaller(tagging->sentence_ends[sentence], word + MOST_SHOWN_WORDS + 1); i++)
        keel_show_word(mistake, tagging->words[i]);
}

static const char *true_tag(const scored_words *self, int64_t word) {
    return keel_vocabulary_text(&self->corpus->tags, self->corpus->tokens.items[word].tag);
}

static void score_words(scored_words *self, const keel_vocabulary *tags) {
    keel_evaluator *evaluator = self->evaluator;
    int64_t total = evaluator->total = self->tagging->word_count,
            width = evaluator->model->class_count;
    int64_t answers[WORDS_AT_ONCE], lines[WORDS_AT_ONCE];
    double targets[WORDS_AT_ONCE];
    for (; self->first < total && keel_sound(evaluator->memory); self->first += WORDS_AT_ONCE) {
        int64_t end = keel_smaller(total, self->first + WORDS_AT_ONCE);
        while (self->tagging->sentence_ends[self->sentence] <= self->first)
            self->sentence++;
        for (int64_t word = self->first, i = 0; word < end; word++, i++) {
            keel_span tag = keel_span_of(true_tag(self, word));
            int64_t known = keel_vocabulary_find(tags, tag);
            targets[i] = (double)(known >= 0 ? known
                                             : keel_unknown_class(evaluator->memory,
                                                                  &evaluator->labels, tag));
            answers[i] = keel_vocabulary_find(tags, keel_span_of(self->tagging->tags[word]));
            lines[i] = self->corpus->tokens.items[word].line + 1;
        }
        keel_scope scope = keel_scope_begin(evaluator->context);
        keel_tensor *probabilities = keel_from_data(
            evaluator->context, self->tagging->all_probabilities + self->first * width, KEEL_F32,
            KEEL_SHAPE(end - self->first, width));
        keel_score_batch(evaluator, &(keel_scored_batch){.predictions = probabilities,
                                                         .targets = targets,
                                                         .answers = answers,
                                                         .lines = lines,
                                                         .show = show,
                                                         .user = self});
        keel_scope_end(scope);
    }
}

/* What a tag's span is of, such as "PER"; or NULL outside any. */
static const char *kind_of(const char *tag) {
    char letter = keel_span_letter(tag);
    return letter && letter != 'O' ? tag + (tag[1] ? 2 : 1) : NULL;
}

static bool continues_span(const char *before, const char *tag) {
    return kind_of(before) && kind_of(tag) && strcmp(kind_of(before), kind_of(tag)) == 0 &&
           !strchr("ESLU", keel_span_letter(before)) && !strchr("BSU", keel_span_letter(tag));
}

/* A span is matched if both sides start it with one kind, and end it together. An O stands before
 * and after each sentence. */
static void score_spans(const scored_words *self, keel_entity_scores *spans) {
    int64_t matched = 0;
    for (int64_t sentence = 0; sentence < self->corpus->ends.count; sentence++) {
        const char *last_truth = "O", *last_answer = "O";
        bool agree = false;
        for (int64_t word = keel_sentence_start(self->corpus, sentence),
                     end = self->corpus->ends.items[sentence];
             word <= end; word++) {
            const char *truth = word < end ? true_tag(self, word) : "O",
                       *answer = word < end ? self->tagging->tags[word] : "O";
            bool truth_goes_on = continues_span(last_truth, truth),
                 answer_goes_on = continues_span(last_answer, answer),
                 truth_starts = kind_of(truth) && !truth_goes_on,
                 answer_starts = kind_of(answer) && !answer_goes_on;
            matched += agree && !truth_goes_on && !answer_goes_on;
            agree = (agree && truth_goes_on && answer_goes_on) ||
                    (truth_starts && answer_starts && strcmp(kind_of(truth), kind_of(answer)) == 0);
            spans->count += truth_starts;
            spans->answer_count += answer_starts;
            last_truth = truth;
            last_answer = answer;
        }
    }
    if (matched == 0)
        return;
    spans->precision = (double)matched / (double)spans->answer_count;
    spans->recall = (double)matched / (double)spans->count;
    spans->f1 = 2 * (double)matched / (double)(spans->count + spans->answer_count);
}

void keel_evaluate_sentences(keel_evaluator *evaluator) {
    keel_tagger *tagger = keel_tagger_new(evaluator->predictor);
    keel_scored_tagging scored = {0};
    evaluator->result.unit = "word";
    if (tagger &&
        keel_tag_scored_file(tagger, evaluator->path, &evaluator->data.options, &scored)) {
        scored_words self = {
            .evaluator = evaluator, .corpus = scored.corpus, .tagging = scored.tagging};
        score_words(&self, scored.tags);
        if (keel_tags_mark_spans(scored.tags)) {
            score_spans(&self, &evaluator->entities);
            evaluator->result.entities = &evaluator->entities;
        }
    }
    keel_tagger_free(tagger);
}
