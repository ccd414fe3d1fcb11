/* Tagging words with a tagger's run. */
#include "data/text/tagger.h"

#include "base/escape.h"
#include "base/number.h"
#include "base/options.h"
#include "data/messages.h"
#include "data/text/sentences.h"
#include "data/text/tags.h"
#include "data/text/text_dataset.h"

#include <inttypes.h>

enum {
    SENTENCES_AT_ONCE = 32,
    MOST_WORDS_AT_ONCE = 1 << 14,
    CRF_PARAMETERS = 3
};

/* What was last tagged. A zeroed one is empty. */
typedef struct tagged_corpus {
    keel_corpus corpus;
    const char **words, **tags;
    float *probabilities, *all_probabilities;
    keel_tagging result;
    int64_t next_line, next_word, next_sentence; /* for keel_next_tagged_line */
} tagged_corpus;

struct keel_tagger {
    keel_object object;
    keel_memory *memory;
    keel_predictor *predictor;
    const keel_predictor_info *model;
    keel_vocabulary features, tags;
    keel_corpus_settings settings;
    int64_t tag_column; /* that training was told of; or 0 */
    keel_decoding decoding;
    tagged_corpus last;
    keel_text line;
};

static void forget_last(keel_tagger *self) {
    keel_corpus_clear(&self->last.corpus);
    keel_free(self->memory, self->last.words);
    keel_free(self->memory, self->last.tags);
    keel_free(self->memory, self->last.probabilities);
    keel_free(self->memory, self->last.all_probabilities);
    self->last = (tagged_corpus){0};
}

static void clear_tagger(keel_object *object) {
    keel_tagger *self = (keel_tagger *)object;
    forget_last(self);
    keel_vocabulary_free(self->memory, &self->features);
    keel_vocabulary_free(self->memory, &self->tags);
    keel_free(self->memory, self->line.items);
    keel_object_release(self->predictor);
}

void keel_tagger_free(keel_tagger *tagger) {
    keel_object_disown(tagger);
}

static void read_description(keel_tagger *self) {
    const char *text = keel_predictor_description(self->predictor);
    json_t *description =
        text ? keel_json_parse(self->memory->error, "the description", text, strlen(text)) : NULL;
    const json_t *inputs = json_object_get(description, "inputs");
    keel_read_strings(self->memory, json_object_get(inputs, "features"), &self->features);
    keel_read_strings(self->memory, keel_described(description, "outputs", "classes"), &self->tags);
    for (int64_t i = 0; self->model->encoder && i < self->model->class_count; i++)
        keel_vocabulary_add(self->memory, &self->tags, keel_span_of(self->model->class_names[i]));
    keel_recall_decoding(description, self->model->format_version, &self->decoding);
    self->settings.known_tags = &self->tags;
    self->settings.trained_column = json_integer_value(json_object_get(inputs, "word_column"));
    self->tag_column = json_integer_value(json_object_get(inputs, "tag_column"));
    for (keel_corpus_format format = 0; format < KEEL_CORPUS_SLASHES; format++)
        if (keel_json_text_is(inputs, "format", keel_corpus_formats[format]))
            self->settings.trained_format = format;
    json_decref(description);
}

keel_tagger *keel_tagger_new(keel_predictor *predictor) {
    const keel_predictor_info *model = keel_predictor_describe(predictor);
    if (!model)
        return NULL;
    keel_context *context = keel_module_context(model->module);
    const keel_encoder_info *encoder = keel_encoder_describe(model->encoder);
    if (encoder ? encoder->head != KEEL_HEAD_TAGS : strcmp(model->architecture, "tagger") != 0)
        keel_set_error(context, KEEL_ERROR_STATE, "tagger_new: the predictor is no tagger's");
    keel_tagger *self =
        keel_ok(context) ? keel_object_new(context, sizeof *self, clear_tagger) : NULL;
    if (!self)
        return NULL;
    keel_object_hold(predictor);
    self->memory = keel_context_memory(context);
    self->predictor = predictor;
    self->model = model;
    read_description(self);
    if (keel_ok(context))
        return self;
    keel_tagger_free(self);
    return NULL;
}

/* The gradient of the loss by an emission is its tag's probability, less 1 on the path. */
static keel_tensor *find_probabilities(keel_module *crf, keel_tensor *emissions, keel_tensor *paths,
                                       keel_tensor *lengths) {
    keel_context *context = keel_module_context(crf);
    keel_set_grad_enabled(context, true);
    keel_backward(
        keel_sum(keel_crf_loss(crf, keel_set_requires_grad(emissions, true), paths, lengths),
                 KEEL_ALL_AXES, false));
    keel_set_grad_enabled(context, false);
    keel_tensor *on_path =
        keel_eq(keel_unsqueeze(paths, 2),
                keel_to_device(keel_arange(context, 0, keel_size(emissions, 2), 1, KEEL_I64),
                               keel_tensor_device(paths)));
    return keel_contiguous(
        keel_clamp(keel_add(keel_grad(emissions), keel_cast(on_path, KEEL_F32)), 0, 1));
}

static void tag_batch(keel_tagger *self, keel_module *crf, keel_tensor *features,
                      const int64_t *sentences) {
    keel_context *context = self->object.context;
    tagged_corpus *last = &self->last;
    keel_scope scope = keel_scope_begin(context);
    features = keel_to_device(features, keel_module_device(crf));
    keel_tensor *lengths = keel_sum(keel_ge(keel_select(features, 2, 0), keel_integer(context, 0)),
                                    KEEL_AXES(1), false);
    keel_tensor *emissions = keel_forward(self->model->module, features),
                *paths = keel_crf_decode(crf, emissions, lengths);
    const int64_t *tags = keel_data(keel_to_device(paths, "cpu"));
    const float *probabilities =
        last->probabilities
            ? keel_data(keel_to_device(find_probabilities(crf, emissions, paths, lengths), "cpu"))
            : NULL;
    int64_t width = self->model->class_count;
    for (int64_t row = 0; tags && row < keel_size(features, 0); row++) {
        int64_t place = row * keel_size(features, 1), end = last->corpus.ends.items[sentences[row]];
        for (int64_t word = keel_sentence_start(&last->corpus, sentences[row]); word < end;
             word++, place++) {
            last->tags[word] = self->model->class_names[tags[place]];
            if (probabilities)
                last->probabilities[word] = probabilities[place * width + tags[place]];
            if (probabilities && last->all_probabilities)
                memcpy(last->all_probabilities + word * width, probabilities + place * width,
                       (size_t)width * sizeof *probabilities);
        }
    }
    keel_scope_end(scope);
}

static void tag_batches(keel_tagger *self, keel_module *crf) {
    keel_loader *all =
        keel_sentence_loader(self->object.context, &self->last.corpus, &self->features);
    keel_loader_options options;
    keel_loader_options_init(&options, sizeof options);
    options.lengths = keel_loader_lengths(all);
    double longest = keel_item(keel_max(options.lengths, KEEL_ALL_AXES, false));
    options.batch_size = longest * SENTENCES_AT_ONCE > MOST_WORDS_AT_ONCE ? 1 : SENTENCES_AT_ONCE;
    options.shuffle = false;
    keel_loader *batches = keel_loader_over(all, &options);
    for (keel_tensor *batch[2]; keel_loader_next(batches, batch);)
        tag_batch(self, crf, batch[0], keel_data(batch[1]));
    keel_loader_free(batches);
    keel_loader_free(all);
}

/* The backward pass that gives probabilities must leave the CRF no gradients. */
static void tag_with_frozen_crf(keel_tagger *self) {
    keel_module *crf = keel_find_module(self->model->module, "crf");
    keel_tensor *frozen[CRF_PARAMETERS] = {0};
    for (int i = 0; i < CRF_PARAMETERS && self->last.probabilities; i++) {
        keel_tensor *parameter = keel_parameter_at(crf, i);
        frozen[i] = keel_requires_grad(parameter) ? keel_set_requires_grad(parameter, false) : NULL;
    }
    tag_batches(self, crf);
    /* While an error stands, thawing would do nothing. */
    keel_status status = self->memory->error->code;
    self->memory->error->code = KEEL_OK;
    for (int i = 0; i < CRF_PARAMETERS; i++)
        keel_set_requires_grad(frozen[i], true);
    self->memory->error->code = status;
}

static void tag_with_encoder(keel_tagger *self) {
    tagged_corpus *last = &self->last;
    keel_tensor *all = keel_predict_words(self->predictor, last->corpus.ends.count,
                                          last->corpus.ends.items, last->words);
    const int64_t *tags = keel_data(keel_argmax(all, KEEL_AXES(1), false));
    for (int64_t word = 0; tags && word < last->corpus.tokens.count; word++)
        last->tags[word] = self->model->class_names[tags[word]];
    if (last->all_probabilities)
        keel_read(all, last->all_probabilities, KEEL_F32, keel_numel(all));
    if (last->probabilities)
        keel_read(keel_max(all, KEEL_AXES(1), false), last->probabilities, KEEL_F32,
                  last->corpus.tokens.count);
}

static void run_model(keel_tagger *self) {
    keel_context *context = self->object.context;
    keel_module *module = self->model->module;
    keel_scope scope = keel_scope_begin(context);
    const char *device = keel_set_default_device(context, "cpu");
    bool was_enabled = keel_set_grad_enabled(context, false),
         was_training = keel_is_training(module);
    if (was_training)
        keel_set_training(module, false);
    (self->model->encoder ? tag_with_encoder : tag_with_frozen_crf)(self);
    if (was_training)
        keel_set_training(module, true);
    keel_set_grad_enabled(context, was_enabled);
    keel_set_default_device(context, device);
    keel_scope_end(scope);
}

static const keel_tagging *tag_corpus(keel_tagger *self, bool with_probabilities, bool with_all) {
    keel_memory *memory = self->memory;
    tagged_corpus *last = &self->last;
    const keel_corpus *corpus = &last->corpus;
    size_t count = (size_t)corpus->tokens.count;
    if (count > 0 && keel_sound(memory)) {
        last->tags = keel_allocate_zeroed(memory, count, sizeof *last->tags);
        if (with_all)
            last->all_probabilities = keel_allocate_zeroed(
                memory, count, (size_t)self->model->class_count * sizeof(float));
        if (with_probabilities || with_all)
            last->probabilities = keel_allocate_zeroed(memory, count, sizeof *last->probabilities);
        last->words = keel_allocate_zeroed(memory, count, sizeof *last->words);
        for (size_t i = 0; last->words && i < count; i++)
            last->words[i] = keel_vocabulary_text(&corpus->words, corpus->tokens.items[i].word);
        run_model(self);
    }
    if (!keel_sound(memory)) {
        forget_last(self);
        return NULL;
    }
    last->result = (keel_tagging){.word_count = corpus->tokens.count,
                                  .words = last->words,
                                  .tags = last->tags,
                                  .probabilities = last->probabilities,
                                  .sentence_count = corpus->ends.count,
                                  .sentence_ends = corpus->ends.items,
                                  .all_probabilities = last->all_probabilities};
    return &last->result;
}

const keel_tagging *keel_tag_words(keel_tagger *tagger, int64_t count, const char *const *words) {
    if (!tagger)
        return NULL;
    keel_context *context = tagger->object.context;
    if (count < 0 || (count > 0 && !words))
        keel_set_error(context, KEEL_ERROR_ARGUMENT, "tag_words: needs a count, and so many words");
    for (int64_t i = 0; words && i < count && keel_ok(context); i++)
        if (!words[i] || !keel_is_utf8(words[i]))
            keel_set_errorf(context, KEEL_ERROR_ARGUMENT,
                            "tag_words: word %" PRId64 " is NULL, or not UTF-8", i);
    if (!keel_ok(context))
        return NULL;
    /* The words may be those of the last result. */
    keel_corpus corpus;
    keel_corpus_of_words(tagger->memory, count, words, &corpus);
    forget_last(tagger);
    tagger->last.corpus = corpus;
    return tag_corpus(tagger, true, false);
}

static const keel_tagging_options defaults = {.probabilities = true};

void keel_tagging_options_init(keel_tagging_options *options, size_t size) {
    keel_options_init(options, size, &defaults, sizeof defaults);
}

static void note_on_layout(const keel_corpus *corpus) {
    char column[64] = "";
    if (corpus->format < KEEL_CORPUS_SLASHES)
        keel_format(column, sizeof column, ", with the word in column %" PRId64,
                    corpus->settings.word_column);
    keel_add_note(corpus->memory, "%s: %" PRId64 " sentence%s, %" PRId64 " token%s; %s%s",
                  corpus->path, corpus->ends.count, keel_plural(corpus->ends.count),
                  corpus->tokens.count, keel_plural(corpus->tokens.count),
                  keel_corpus_formats[corpus->format], column);
}

const keel_tagging *keel_tag_file(keel_tagger *tagger, const char *path,
                                  const keel_tagging_options *options) {
    if (!tagger)
        return NULL;
    keel_memory *memory = tagger->memory;
    keel_tagging_options given = defaults;
    keel_options_read(memory->error, "keel_tagging_options", &given, sizeof given, options);
    if (!path || given.word_column < 0)
        keel_error_set(memory->error, KEEL_ERROR_ARGUMENT, "tag_file: %s",
                       path ? "`word_column` is negative" : "the path is NULL");
    if (!keel_sound(memory))
        return NULL;
    keel_path file = keel_file_of_split(memory, path, KEEL_FOR_TEST);
    keel_decoding decoding = tagger->decoding;
    decoding.encoding = given.encoding;
    keel_corpus_settings settings = tagger->settings;
    settings.word_column = given.word_column;
    settings.is_plain = given.plain != 0;
    settings.decoding = &decoding;
    forget_last(tagger);
    keel_corpus *corpus = &tagger->last.corpus;
    if (keel_read_corpus(memory, file.text, settings, corpus) && corpus->tokens.count > 0)
        note_on_layout(corpus);
    corpus->path = NULL;
    corpus->settings.decoding = NULL;
    return tag_corpus(tagger, given.probabilities != 0, given.all_probabilities != 0);
}

bool keel_tag_scored_file(keel_tagger *tagger, const char *path,
                          const keel_dataset_options *options, keel_scored_tagging *scored) {
    keel_path file = keel_file_of_split(tagger->memory, path, KEEL_FOR_TEST);
    keel_decoding decoding = tagger->decoding;
    decoding.encoding = options->encoding;
    keel_corpus_settings settings = tagger->settings;
    settings.known_tags = NULL;
    settings.word_column = options->word_column;
    settings.tag_column = options->tag_column;
    settings.trained_tag_column = tagger->tag_column;
    settings.decoding = &decoding;
    forget_last(tagger);
    keel_corpus *corpus = &tagger->last.corpus;
    if (keel_read_corpus(tagger->memory, file.text, settings, corpus)) {
        keel_normalize_tags(corpus, &tagger->tags);
        note_on_layout(corpus);
    }
    corpus->path = NULL;
    corpus->settings.decoding = NULL;
    *scored = (keel_scored_tagging){
        .corpus = corpus, .tagging = tag_corpus(tagger, true, true), .tags = &tagger->tags};
    return scored->tagging != NULL;
}

static void add_cell(keel_tagger *self, const char *separator, const char *cell) {
    keel_text_add(self->memory, &self->line, separator, strlen(separator));
    keel_text_add(self->memory, &self->line, cell, strlen(cell));
}

static bool write_line_of_columns(keel_tagger *self) {
    tagged_corpus *last = &self->last;
    const keel_corpus *corpus = &last->corpus;
    if (last->next_line == corpus->line_starts.count)
        return false;
    int64_t line = last->next_line++;
    const char *separator = corpus->has_tabs || corpus->width == 1 ? "\t" : " ";
    add_cell(self, "", keel_corpus_line(corpus, line));
    if (last->next_word < corpus->tokens.count &&
        corpus->tokens.items[last->next_word].line == line)
        add_cell(self, separator, last->tags[last->next_word++]);
    else if (keel_is_header_line(corpus, line))
        add_cell(self, separator, "prediction");
    else if (keel_is_range_line(corpus, line))
        add_cell(self, separator, "_");
    return true;
}

static bool write_line_of_sentences(keel_tagger *self) {
    tagged_corpus *last = &self->last;
    const keel_corpus *corpus = &last->corpus;
    if (last->next_sentence == corpus->ends.count)
        return false;
    if (last->next_word == corpus->ends.items[last->next_sentence]) {
        last->next_sentence++;
        add_cell(self, "", "");
        return true;
    }
    int64_t word = last->next_word++, given = corpus->tokens.items[word].tag;
    add_cell(self, "", last->words[word]);
    if (corpus->format == KEEL_CORPUS_SLASHES)
        add_cell(self, "\t", given < 0 ? "_" : keel_vocabulary_text(&corpus->tags, given));
    add_cell(self, "\t", last->tags[word]);
    return true;
}

const char *keel_next_tagged_line(keel_tagger *tagger) {
    if (!tagger || !keel_sound(tagger->memory))
        return NULL;
    tagger->line.count = 0;
    bool has_line = tagger->last.corpus.format < KEEL_CORPUS_SLASHES
                        ? write_line_of_columns(tagger)
                        : write_line_of_sentences(tagger);
    return has_line && keel_sound(tagger->memory) ? tagger->line.items : NULL;
}
