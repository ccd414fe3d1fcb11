/* Data sets of text, and tagging and answering with the models that they train. */
#include "support/files.h"
#include "support/shortage.h"

#include <keel/dataset.h>
#include <keel/tagger.h>

#include <unistd.h>

#define SENTENCES                                                                                  \
    "Ann B-PER\nsees O\nNew B-LOC\nYork I-LOC\n\nNew B-LOC\nYork I-LOC\nsees O\nAnn B-PER\n\n"     \
    "Ann B-PER\nsees O\nAnn B-PER\n"
#define STORIES "1 Ann left.\n2 Bo came.\n3 Who came?\tBo\t2\n1 Bo left.\n2 Who left?\tBo\t1\n"

static char notes[4096];

static void keep_note(const char *text, void *user) {
    snprintf(notes + strlen(notes), sizeof notes - strlen(notes), "%s\n", text);
}

static const char *add_file(const char *path, const char *text) {
    *notes = '\0';
    keel_on_note(context, keep_note, NULL);
    keel_add_memory_file(context, path, text, strlen(text), NULL, NULL);
    return path;
}

static keel_dataset_options options_for(keel_data_kind kind, const char *valid) {
    keel_dataset_options options;
    keel_dataset_options_init(&options, sizeof options);
    options.kind = kind;
    options.valid = valid;
    return options;
}

static keel_dataset *open_text(keel_data_kind kind, const char *path, const char *valid) {
    keel_dataset_options options = options_for(kind, valid);
    return keel_open_dataset(context, path, &options);
}

static keel_loader *batches_of(keel_dataset *data, keel_data_split split, int64_t size) {
    keel_loader_options options;
    keel_loader_options_init(&options, sizeof options);
    options.batch_size = size;
    return keel_dataset_loader(data, split, &options);
}

static keel_predictor *predictor_for(keel_dataset *data, const char *model) {
    const char *transforms = keel_dataset_transforms(data);
    char description[2048];
    snprintf(description, sizeof description, "{\"model\": {%s}, %s", model,
             transforms ? transforms + 1 : "");
    return keel_predictor_new(context, description);
}

#define TAGGER "\"architecture\": \"tagger\", \"width\": 8"
#define MEMNN "\"architecture\": \"memnn\", \"width\": 4, \"hops\": 1, \"memories\": 2"

static void words_come_in_streams_that_go_on_from_batch_to_batch(void **state) {
    keel_dataset_options options = options_for(KEEL_DATA_WORDS, NULL);
    options.vocabulary = 4;
    options.sequence_length = 3;
    keel_dataset *data =
        keel_open_dataset(context, add_file("a", "b a a c a b\nb a a\n"), &options);
    assert_string_equal(notes, "10 words to train on, of which 1 are outside the vocabulary\n"
                               "1 words held out, of which 0 are outside the vocabulary\n");
    const keel_dataset_info *info = keel_dataset_describe(data);
    assert_true(info->class_count == 4 && info->rows[KEEL_SPLIT_TRAIN] == 10);
    assert_string_equal(info->class_names[2], "a");
    assert_null(batches_of(data, KEEL_SPLIT_TEST, 2));
    keel_loader *loader = batches_of(data, KEEL_SPLIT_TRAIN, 2);
    keel_dataset_free(data);
    keel_tensor *batch[2];
    assert_true(keel_loader_next(loader, batch));
    assert_values(batch[0], 0, 3, 2, 2, 3, 0);
    assert_values(batch[1], 3, 2, 2, 3, 0, 3);
    assert_true(keel_loader_next(loader, batch));
    assert_values(batch[1], 1, 2, -100, 2, 2, -100);
    assert_false(keel_loader_next(loader, batch));
}

static void characters_have_the_ids_that_a_new_model_gives_them(void **state) {
    add_file("valid", "é🍐b a");
    keel_dataset *plain = open_text(KEEL_DATA_TEXT, add_file("train", "abba\nab"), "valid"),
                 *tokenized = open_text(KEEL_DATA_TEXT, "train", "valid");
    const char *characters = keel_dataset_describe(plain)->characters;
    assert_string_equal(characters, "\n abé🍐");
    keel_language_model *model = keel_language_model_new(
        context, "{\"model_type\": \"gpt2\", \"n_layer\": 1, \"n_embd\": 1, \"n_head\": 1}",
        characters, NULL);
    assert_true(keel_dataset_tokenize(plain, NULL, 3));
    assert_string_equal(notes, "7 tokens to train on\n5 tokens held out\n");
    assert_true(
        keel_dataset_tokenize(tokenized, keel_language_model_describe(model)->tokenizer, 3));
    for (int i = 0; i < 2; i++) {
        keel_tensor *batch[2];
        assert_true(
            keel_loader_next(batches_of(i ? plain : tokenized, KEEL_SPLIT_VALID, 8), batch));
        assert_values(batch[0], 4, 5, 3, 1, 0, 0);
        assert_values(batch[1], 5, 3, 1, 2, -100, -100);
    }
    assert_int_equal(keel_loader_row_count(batches_of(plain, KEEL_SPLIT_TRAIN, 5)), 5);
}

static void stories_are_read_to_train_on_and_to_answer(void **state) {
    keel_dataset *data = open_text(KEEL_DATA_STORIES, add_file("a", STORIES), "a");
    assert_non_null(strstr(notes, "a: 2 questions, on up to 2 sentences\n"));
    keel_tensor *batch[2];
    assert_true(keel_loader_next(batches_of(data, KEEL_SPLIT_VALID, 2), batch));
    assert_values(batch[0], 4, 3, 2, 3, 0, 1, 4, 1, 2, 1, -1, -1);
    assert_values(batch[1], 2, 2);

    keel_predictor *memnn = predictor_for(data, MEMNN);
    keel_inputs *inputs =
        keel_open_inputs(memnn, add_file("new", "Ann left. Bo came home. Who came?\n"), NULL);
    assert_string_equal(notes, "new: left out 1 word that training never saw\n");
    keel_tensor *logits = keel_forward(keel_predictor_describe(memnn)->module, batch[0]);
    assert_same(keel_predict(memnn, keel_inputs_next(inputs)),
                keel_softmax(keel_slice(logits, 0, 0, 1, 1), 1), 1e-6);
    assert_null(keel_inputs_next(inputs));
    assert_fails(keel_predict(memnn, NULL), KEEL_ERROR_ARGUMENT, "predict");
    assert_fails(keel_predict(memnn, FLOATS(1, 2)), KEEL_ERROR_SHAPE, "predict");
}

static keel_tensor *tagging_loss(keel_trainer *trainer, keel_module *model,
                                 keel_tensor *const *batch, void *user) {
    keel_module *crf = keel_find_module(model, "crf");
    keel_tensor *lengths =
                    keel_sum(keel_ge(batch[1], keel_integer(context, 0)), KEEL_AXES(1), false),
                *words = keel_sum(lengths, KEEL_ALL_AXES, false),
                *emissions = keel_forward(model, batch[0]);
    if (!keel_is_training(model))
        keel_report_spans(trainer, *(keel_span_metrics **)user,
                          keel_crf_decode(crf, emissions, lengths), batch[1], words);
    keel_report_count(trainer, words);
    return keel_mean(keel_crf_loss(crf, emissions, batch[1], lengths), KEEL_ALL_AXES, false);
}

static void a_tagger_learns_and_tags_words_and_files(void **state) {
    add_file("valid", "Ann B-PER\nsees O\nNew B-LOC\nYork B-LOC\n");
    keel_dataset *data = open_text(KEEL_DATA_SENTENCES, add_file("a", SENTENCES), "valid");
    assert_non_null(strstr(notes, "a: 3 sentences, 11 tokens, 4 tags; columns"));
    keel_predictor *predictor = predictor_for(data, TAGGER);
    const keel_predictor_info *model = keel_predictor_describe(predictor);
    keel_adamw_options adamw;
    keel_adamw_options_init(&adamw, sizeof adamw);
    adamw.learning_rate = 0.05;
    keel_span_metrics *spans = NULL;
    keel_trainer *trainer =
        keel_trainer_new(model->module, keel_adamw(model->module, &adamw), tagging_loss, &spans);
    spans = keel_span_metrics_new(trainer, model->class_count, model->class_names);
    keel_train_options training;
    keel_train_options_init(&training, sizeof training);
    training.epochs = 40;
    keel_train(trainer, batches_of(data, KEEL_SPLIT_TRAIN, 3), &training);
    keel_evaluate(trainer, batches_of(data, KEEL_SPLIT_VALID, 3), "valid");
    assert_close(keel_metric(trainer, "valid_precision"), 1.0 / 2, 1e-6);
    assert_close(keel_metric(trainer, "valid_recall"), 1.0 / 3, 1e-6);

    keel_set_training(model->module, true);
    keel_tagger *tagger = keel_tagger_new(predictor);
    keel_predictor_free(predictor);
    const keel_tagging *found = keel_tag_words(tagger, 3, (const char *[]){"New", "York", "sees"});
    assert_true(found->word_count == 3 && found->sentence_ends[0] == 3);
    assert_string_equal(found->tags[1], "I-LOC");
    assert_true(found->probabilities[1] > 0.9 && found->probabilities[1] <= 1);
    assert_string_equal(keel_tag_words(tagger, 1, found->words + 2)->words[0], "sees");
    assert_int_equal(keel_tag_words(tagger, 0, NULL)->sentence_count, 0);
    keel_tensor *transitions = keel_find_tensor(model->module, "crf.transitions");
    assert_true(keel_is_training(model->module) && keel_requires_grad(transitions));
    assert_null(keel_grad(transitions));

    found = keel_tag_file(tagger, add_file("new", "Ann sees New York\nAnn sees\n"), NULL);
    assert_string_equal(notes, "new: 2 sentences, 6 tokens; plain sentences\n");
    assert_true(found->sentence_count == 2 && found->sentence_ends[0] == 4);
    assert_string_equal(keel_next_tagged_line(tagger), "Ann\tB-PER");
    keel_tagging_options options;
    keel_tagging_options_init(&options, sizeof options);
    options.probabilities = false;
    found = keel_tag_file(tagger, add_file("columns", "# one\nAnn\tO\nsees\tO\n"), &options);
    assert_null(found->probabilities);
    assert_string_equal(keel_next_tagged_line(tagger), "# one");
    assert_string_equal(keel_next_tagged_line(tagger), "Ann\tO\tB-PER");
    assert_string_equal(keel_next_tagged_line(tagger), "sees\tO\tO");
    assert_null(keel_next_tagged_line(tagger));
    assert_fails(keel_span_metrics_new(trainer, 1, NULL), KEEL_ERROR_ARGUMENT, "tags");
    assert_fails(keel_report_spans(trainer, spans, NULL, NULL, NULL), KEEL_ERROR_SHAPE, "[batch");
}

static void bad_arguments_are_refused(void **state) {
    keel_dataset *text = open_text(KEEL_DATA_TEXT, add_file("a", STORIES), NULL),
                 *stories = open_text(KEEL_DATA_STORIES, "a", NULL);
    assert_false(keel_dataset_tokenize(NULL, NULL, 1));
    assert_fails(batches_of(text, KEEL_SPLIT_TRAIN, 1), KEEL_ERROR_STATE, "keel_dataset_tokenize");
    assert_fails(keel_dataset_tokenize(stories, NULL, 1), KEEL_ERROR_STATE, "KEEL_DATA_TEXT");
    assert_fails(keel_dataset_tokenize(text, NULL, 0), KEEL_ERROR_ARGUMENT, "sequence_length");
    assert_true(keel_dataset_tokenize(text, NULL, INT64_MAX));
    assert_fails(keel_dataset_tokenize(text, NULL, 1), KEEL_ERROR_STATE, "only once");
    assert_fails(batches_of(text, KEEL_SPLIT_TRAIN, 0), KEEL_ERROR_ARGUMENT, "batch_size");
    assert_fails(
        keel_dataset_tokenize(open_text(KEEL_DATA_TEXT, add_file("b", "ab"), NULL), NULL, 1),
        KEEL_ERROR_FORMAT, "b: the text to train on is too short");
    keel_dataset_options options = options_for(KEEL_DATA_STORIES, NULL);
    options.tag_column = 2;
    assert_fails(keel_open_dataset(context, "a", &options), KEEL_ERROR_FORMAT, "--tag-column");
    options.memories = -1;
    assert_fails(keel_open_dataset(context, "a", &options), KEEL_ERROR_ARGUMENT, "memories");

    keel_dataset *numbers = keel_dataset_new(keel_unsqueeze(FLOATS(1, 2), 1), INTEGERS(0, 1), NULL);
    options = options_for(KEEL_DATA_STORIES, NULL);
    assert_fails(
        keel_open_inputs(predictor_for(numbers, "\"architecture\": \"mlp\", \"hidden\": []"), "a",
                         &options),
        KEEL_ERROR_FORMAT, "is no text");

    assert_true(!keel_tagger_new(NULL) && !keel_tag_words(NULL, 0, NULL) &&
                !keel_tag_file(NULL, "a", NULL) && !keel_next_tagged_line(NULL) &&
                !keel_span_metrics_new(NULL, 1, (const char *[]){"O"}));
    assert_fails(keel_tagger_new(predictor_for(stories, MEMNN)), KEEL_ERROR_STATE, "no tagger");
    keel_tagger *tagger = keel_tagger_new(
        predictor_for(open_text(KEEL_DATA_SENTENCES, add_file("c", SENTENCES), NULL), TAGGER));
    assert_null(keel_next_tagged_line(tagger));
    assert_fails(keel_tag_words(tagger, 1, NULL), KEEL_ERROR_ARGUMENT, "so many words");
    assert_fails(keel_tag_words(tagger, 2, (const char *[]){"", "\xFF"}), KEEL_ERROR_ARGUMENT,
                 "word 1");
    assert_int_equal(keel_tag_words(tagger, 1, (const char *[]){""})->word_count, 1);
    assert_fails(keel_tag_file(tagger, NULL, NULL), KEEL_ERROR_ARGUMENT, "the path is NULL");
    assert_fails(keel_tag_file(tagger, "c", &(keel_tagging_options){0}), KEEL_ERROR_ARGUMENT,
                 "keel_tagging_options");
    assert_fails(keel_tag_file(tagger, "missing", NULL), KEEL_ERROR_FILE, "missing");
}

static uint64_t digest;
static keel_data_kind kind_on_trial;
static keel_predictor *predictor_on_trial;

static uint64_t last_digest(void) {
    return digest;
}

static void add_corpus(void) {
    add_file("a", kind_on_trial == KEEL_DATA_STORIES ? STORIES : SENTENCES);
}

static void take_a_batch(void) {
    keel_dataset *data = open_text(kind_on_trial, "a", NULL);
    if (kind_on_trial == KEEL_DATA_TEXT)
        keel_dataset_tokenize(data, NULL, 4);
    keel_loader *loader = batches_of(data, KEEL_SPLIT_TRAIN, 2);
    keel_tensor *batch[2];
    digest =
        keel_loader_next(loader, batch) ? digest_tensor(digest_tensor(0, batch[0]), batch[1]) : 0;
    keel_loader_free(loader);
    keel_dataset_free(data);
}

static void nothing_is_printed(void **state) {
    FILE *output = fopen(scratch_path("output"), "w");
    int saved[] = {dup(STDOUT_FILENO), dup(STDERR_FILENO)};
    fflush(NULL);
    dup2(fileno(output), STDOUT_FILENO);
    dup2(fileno(output), STDERR_FILENO);
    for (kind_on_trial = KEEL_DATA_SENTENCES; kind_on_trial <= KEEL_DATA_TEXT; kind_on_trial++) {
        add_corpus();
        keel_on_note(context, NULL, NULL);
        take_a_batch();
    }
    fflush(NULL);
    for (int i = 0; i < COUNT(saved); i++) {
        dup2(saved[i], STDOUT_FILENO + i);
        close(saved[i]);
    }
    assert_int_equal(lseek(fileno(output), 0, SEEK_END), 0);
    fclose(output);
}

static void make_tagger(void) {
    predictor_on_trial =
        predictor_for(open_text(KEEL_DATA_SENTENCES, add_file("a", SENTENCES), NULL), TAGGER);
}

static void tag_a_file(void) {
    keel_tagging_options options;
    keel_tagging_options_init(&options, sizeof options);
    options.probabilities = false;
    keel_tagger *tagger = keel_tagger_new(predictor_on_trial);
    keel_tag_file(tagger, "a", &options);
    const char *line = keel_next_tagged_line(tagger);
    digest = line ? digest_bytes(0, line, strlen(line)) : 0;
    keel_tagger_free(tagger);
}

/* Probabilities take too many requests to refuse each. */
static void a_failed_tagging_leaves_the_model_as_it_was(void **state) {
    make_tagger();
    keel_tagger *tagger = keel_tagger_new(predictor_on_trial);
    keel_module *model = keel_predictor_describe(predictor_on_trial)->module;
    const char *words[] = {"Ann", "sees"};
    stop_reusing_memory(context);
    int64_t before = context_allocator.requests;
    float probability = keel_tag_words(tagger, 2, words)->probabilities[1];
    for (int64_t all = context_allocator.requests - before, part = 0; part < 20; part++) {
        context_allocator.fail_at = context_allocator.requests + 1 + all * part / 20;
        assert_fails(keel_tag_words(tagger, 2, words), KEEL_ERROR_MEMORY, "memory");
        assert_true(keel_requires_grad(keel_find_tensor(model, "crf.transitions")));
    }
    assert_close(keel_tag_words(tagger, 2, words)->probabilities[1], probability, 0);
}

static void each_survives_refused_memory(void **state) {
    for (kind_on_trial = KEEL_DATA_SENTENCES; kind_on_trial <= KEEL_DATA_TEXT; kind_on_trial++)
        refuse_each_request((shortage){.name = "reading",
                                       .prepare = add_corpus,
                                       .attempt = take_a_batch,
                                       .result = last_digest});
    refuse_each_request((shortage){
        .name = "tagging", .prepare = make_tagger, .attempt = tag_a_file, .result = last_digest});
}

RUN_TESTS(TEST(words_come_in_streams_that_go_on_from_batch_to_batch),
          TEST(characters_have_the_ids_that_a_new_model_gives_them),
          TEST(stories_are_read_to_train_on_and_to_answer),
          TEST(a_tagger_learns_and_tags_words_and_files), TEST(bad_arguments_are_refused),
          TEST(nothing_is_printed), TEST(a_failed_tagging_leaves_the_model_as_it_was),
          cmocka_unit_test(each_survives_refused_memory))
