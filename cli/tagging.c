#include "tagging.h"

#include "base/number.h"
#include "data/messages.h"
#include "data/text/sentences.h"

#include <keel/command.h>

#include <inttypes.h>
#include <stdio.h>

enum {
    SENTENCES_AT_ONCE = 32,
    MOST_WORDS_AT_ONCE = 1 << 14
};

typedef struct tagging {
    const keel_predictor_info *tagger;
    keel_corpus corpus;
    int64_t *tags;        /* of the tokens */
    float *probabilities; /* or NULL */
} tagging;

/* The gradient of the loss by an emission is its tag's probability, less 1 on the path. */
static keel_tensor *find_probabilities(keel_module *crf, keel_tensor *emissions, keel_tensor *paths,
                                       keel_tensor *lengths) {
    keel_context *context = keel_module_context(crf);
    keel_set_grad_enabled(context, true);
    keel_backward(
        keel_sum(keel_crf_loss(crf, keel_set_requires_grad(emissions, true), paths, lengths),
                 KEEL_ALL_AXES, false));
    keel_set_grad_enabled(context, false);
    keel_tensor *on_path = keel_gather(
        keel_grad(emissions), 2, keel_unsqueeze(keel_maximum(paths, keel_integer(context, 0)), 2));
    return keel_clamp(keel_add_scalar(on_path, 1), 0, 1);
}

static void tag_batch(tagging *self, keel_tensor *features, const int64_t *sentences) {
    keel_context *context = keel_tensor_context(features);
    keel_scope scope = keel_scope_begin(context);
    keel_module *crf = keel_find_module(self->tagger->module, "crf");
    features = keel_to_device(features, keel_module_device(crf));
    keel_tensor *lengths = keel_sum(keel_ge(keel_select(features, 2, 0), keel_integer(context, 0)),
                                    KEEL_AXES(1), false);
    keel_tensor *emissions = keel_forward(self->tagger->module, features),
                *paths = keel_crf_decode(crf, emissions, lengths);
    const int64_t *tags = keel_data(keel_to_device(paths, "cpu")), time = keel_size(features, 1);
    const float *probabilities =
        self->probabilities
            ? keel_data(keel_to_device(find_probabilities(crf, emissions, paths, lengths), "cpu"))
            : NULL;
    for (int64_t row = 0; tags && row < keel_size(features, 0); row++) {
        int64_t start = keel_sentence_start(&self->corpus, sentences[row]);
        size_t count = (size_t)(self->corpus.ends.items[sentences[row]] - start);
        memcpy(self->tags + start, tags + row * time, count * sizeof *tags);
        if (probabilities)
            memcpy(self->probabilities + start, probabilities + row * time,
                   count * sizeof *probabilities);
    }
    keel_scope_end(scope);
}

static void tag_all(tagging *self, keel_context *context, const keel_vocabulary *features) {
    keel_loader_options options;
    keel_loader_options_init(&options, sizeof options);
    keel_loader *all =
        keel_sentence_loader(context, &self->corpus, features, NULL, &options.lengths);
    double longest = all ? keel_item(keel_max(options.lengths, KEEL_ALL_AXES, false)) : 1;
    options.batch_size = longest * SENTENCES_AT_ONCE > MOST_WORDS_AT_ONCE ? 1 : SENTENCES_AT_ONCE;
    options.shuffle = false;
    keel_loader *batches = keel_loader_over(all, &options);
    keel_set_grad_enabled(context, false);
    keel_freeze(self->tagger->module, "*", true);
    for (keel_tensor *batch[2]; keel_loader_next(batches, batch);)
        tag_batch(self, batch[0], keel_data(batch[1]));
}

static void print_json(const tagging *self) {
    const keel_corpus *corpus = &self->corpus;
    putchar('[');
    for (int64_t i = 0, sentence = 0; i < corpus->tokens.count; i++) {
        sentence += i == corpus->ends.items[sentence];
        printf("%s\n  {\"prediction\": ", i ? "," : "");
        keel_print_text(self->tagger->class_names[self->tags[i]], KEEL_SYNTAX_JSON);
        printf(", \"probability\": %s, \"sentence\": %" PRId64 ", \"word\": ",
               keel_shortest(self->probabilities[i]).text, sentence + 1);
        keel_print_text(keel_vocabulary_text(&corpus->words, corpus->tokens.items[i].word),
                        KEEL_SYNTAX_JSON);
        putchar('}');
    }
    puts(corpus->tokens.count > 0 ? "\n]" : "]");
}

static void print_columns(const tagging *self) {
    const keel_corpus *corpus = &self->corpus;
    for (int64_t line = 0, token = 0; line < corpus->line_starts.count; line++) {
        fputs(keel_corpus_line(corpus, line), stdout);
        char gap = corpus->has_tabs || corpus->width == 1 ? '\t' : ' ';
        if (token < corpus->tokens.count && corpus->tokens.items[token].line == line)
            printf("%c%s", gap, self->tagger->class_names[self->tags[token++]]);
        else if (keel_is_header_line(corpus, line))
            printf("%cprediction", gap);
        else if (keel_is_range_line(corpus, line))
            printf("%c_", gap);
        putchar('\n');
    }
}

static void print_sentences(const tagging *self) {
    const keel_corpus *corpus = &self->corpus;
    for (int64_t i = 0, sentence = 0; i < corpus->tokens.count; i++) {
        keel_token token = corpus->tokens.items[i];
        printf("%s\t", keel_vocabulary_text(&corpus->words, token.word));
        if (corpus->format == KEEL_CORPUS_SLASHES)
            printf("%s\t", token.tag < 0 ? "_" : keel_vocabulary_text(&corpus->tags, token.tag));
        bool is_last = i + 1 == corpus->ends.items[sentence];
        printf("%s\n%s", self->tagger->class_names[self->tags[i]], is_last ? "\n" : "");
        sentence += is_last;
    }
}

static bool read_text(keel_memory *memory, const json_t *description, const char *path,
                      keel_corpus_settings settings, keel_corpus *corpus) {
    const json_t *inputs = json_object_get(description, "inputs");
    settings.trained_column = json_integer_value(json_object_get(inputs, "word_column"));
    for (keel_corpus_format format = 0; format < KEEL_CORPUS_SLASHES; format++)
        if (keel_json_text_is(inputs, "format", keel_corpus_formats[format]))
            settings.trained_format = format;
    if (!keel_read_corpus(memory, path, settings, corpus) || corpus->tokens.count == 0)
        return false;
    char column[64] = "";
    if (corpus->format < KEEL_CORPUS_SLASHES)
        keel_format(column, sizeof column, ", with the word in column %" PRId64,
                    corpus->settings.word_column);
    keel_add_note(memory, "%s: %" PRId64 " sentence%s, %" PRId64 " token%s; %s%s", path,
                  corpus->ends.count, keel_plural(corpus->ends.count), corpus->tokens.count,
                  keel_plural(corpus->tokens.count), keel_corpus_formats[corpus->format], column);
    return true;
}

void keel_tag_file(const keel_predictor_info *tagger, const json_t *description, const char *path,
                   keel_decoding *decoding, int64_t word_column, bool json) {
    keel_context *context = keel_module_context(tagger->module);
    keel_memory *memory = keel_context_memory(context);
    keel_vocabulary features = {0}, tags = {0};
    tagging self = {tagger};
    keel_path file = keel_file_of_split(memory, path, KEEL_FOR_TEST);
    keel_read_strings(memory, keel_described(description, "inputs", "features"), &features);
    keel_read_strings(memory, keel_described(description, "outputs", "classes"), &tags);
    if (read_text(memory, description, file.text,
                  (keel_corpus_settings){word_column > 0 ? word_column : 0, .known_tags = &tags,
                                         .is_plain = word_column == 0, .decoding = decoding},
                  &self.corpus)) {
        self.tags =
            keel_allocate_zeroed(memory, (size_t)self.corpus.tokens.count, sizeof *self.tags);
        self.probabilities = json ? keel_allocate_zeroed(memory, (size_t)self.corpus.tokens.count,
                                                         sizeof *self.probabilities)
                                  : NULL;
        tag_all(&self, context, &features);
    }
    if (keel_sound(memory))
        (json                                        ? print_json
         : self.corpus.format >= KEEL_CORPUS_SLASHES ? print_sentences
                                                     : print_columns)(&self);
    keel_free(memory, self.tags);
    keel_free(memory, self.probabilities);
    keel_corpus_clear(&self.corpus);
    keel_vocabulary_free(memory, &features);
    keel_vocabulary_free(memory, &tags);
}
