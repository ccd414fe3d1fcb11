/* Threads that predict at once from one copy of the weights. */
#include "support/shortage.h"
#include "support/table_model.h"
#include "support/tiny_encoders.h"

#include <pthread.h>

#define STORED KEEL_SOURCE_FOLDER "/tests/fixtures/"

enum {
    THREADS = 4,
    CALLS = 6
};

typedef uint64_t use_function(keel_context *own, keel_predictor *predictor);

typedef struct worker {
    pthread_t thread;
    test_allocator allocator;
    const keel_predictor *original;
    use_function *use;
    keel_context *own;
    keel_predictor *shared;
    uint64_t digest;
} worker;

static void *work(void *argument) {
    worker *self = argument;
    self->own = open_context(&self->allocator, NULL, 1);
    self->shared = keel_share_predictor(self->own, self->original);
    self->digest = self->use(self->own, self->shared);
    return NULL;
}

/* The original predicts while the others are made and used. All must give its bits, from its
 * memory. */
static void check_sharing(keel_predictor *original, use_function *use) {
    assert_non_null(original);
    worker workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (worker){.original = original, .use = use};
        assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    uint64_t expected = use(context, original);
    keel_module *module = keel_predictor_describe(original)->module;
    for (int i = 0; i < THREADS; i++) {
        assert_int_equal(pthread_join(workers[i].thread, NULL), 0);
        assert_string_equal(keel_error_message(workers[i].own), "");
        assert_true(expected != 0 && workers[i].digest == expected);
        keel_module *copy = keel_predictor_describe(workers[i].shared)->module;
        assert_int_equal(keel_parameter_count(copy), keel_parameter_count(module));
        for (int64_t j = 0; j < keel_parameter_count(module); j++)
            assert_ptr_equal(keel_data(keel_parameter_at(copy, j)),
                             keel_data(keel_parameter_at(module, j)));
        close_context(&workers[i].allocator, workers[i].own);
    }
}

static uint64_t add_result(uint64_t digest, const keel_prediction *result) {
    return result ? digest_bytes(digest, result->values, (size_t)result->count * sizeof(float)) : 0;
}

static const char *const sentence = "the card, which i lost in 1984, is where?";

static uint64_t use_texts(keel_context *own, keel_predictor *predictor) {
    uint64_t digest = 0;
    for (size_t call = 0; call < CALLS; call++)
        digest = add_result(digest, keel_predict_text(predictor, sentence + 7 * call, NULL));
    keel_predict_text(predictor, "\xFF", NULL); /* One thread's error is no other's. */
    keel_clear_error(own);
    return add_result(digest, keel_embed_text(predictor, sentence));
}

static uint64_t use_tags(keel_context *own, keel_predictor *predictor) {
    const keel_tagging *tagging = keel_tag_text(predictor, sentence);
    return tagging ? digest_bytes(0, tagging->probabilities,
                                  (size_t)tagging->word_count * sizeof(float))
                   : 0;
}

static uint64_t use_pixels(keel_context *own, keel_predictor *predictor) {
    return add_result(0, keel_predict_pixels(predictor, (const uint8_t *)sentence, 3, 4, 3));
}

static uint64_t use_rows(keel_context *own, keel_predictor *predictor) {
    const keel_predictor_info *model = keel_predictor_describe(predictor);
    if (!model)
        return 0;
    int64_t shape[KEEL_MAX_RANK] = {CALLS};
    memcpy(shape + 1, model->shape, (size_t)model->rank * sizeof *shape);
    return digest_tensor(
        0, keel_predict(predictor, keel_ones(own, KEEL_F32, (int)model->rank + 1, shape)));
}

static void threads_share_encoders(void **state) {
    keel_encoder_options options;
    keel_encoder_options_init(&options, sizeof options);
    for (int round = 0; round < 2; round++, options.weights = KEEL_Q8_0)
        check_sharing(keel_open_encoder_run(
                          context, write_tiny_bert("texts", "ForSequenceClassification"), &options),
                      use_texts);
    check_sharing(keel_open_run(context, write_tiny_bert("tags", "ForTokenClassification")),
                  use_tags);
    check_sharing(keel_open_run(context, write_tiny_vit("pictures", "ForImageClassification")),
                  use_pixels);
}

static keel_module *build_own(keel_context *own, const keel_predictor_info *info, void *width) {
    return keel_mlp(own, KEEL_SHAPE(info->feature_count, *(int64_t *)width, info->output_count));
}

static void threads_share_the_older_runs_and_a_model_of_ones_own(void **state) {
    keel_predictor *table = keel_open_run(context, STORED "run-1");
    check_sharing(table, use_rows);
    check_sharing(keel_open_run(context, STORED "runs/1.0/cnn/run"), use_rows);
    int64_t width = 5;
    keel_predictor *own =
        keel_predictor_new_with(context, keel_predictor_description(table), build_own, &width);
    check_sharing(own, use_rows);
    width++;
    assert_fails(keel_share_predictor(context, own), KEEL_ERROR_STATE, "have changed");
    assert_fails(keel_share_predictor(context, NULL), KEEL_ERROR_ARGUMENT, "the original is NULL");
    static const char *const others[] = {"tagger", "memnn", "lstm", "gpt", "dcgan"};
    for (int i = 0; i < COUNT(others); i++) {
        char folder[sizeof STORED + 32];
        snprintf(folder, sizeof folder, STORED "runs/1.0/%s/run", others[i]);
        assert_non_null(keel_share_predictor(context, keel_open_run(context, folder)));
    }
}

static void threads_share_the_model_of_a_table(void **state) {
    keel_predictor *table = new_table_model(TABLE_VALUES, TABLE_SIZES(2, "4"));
    keel_tensor *rows = table_rows(40);
    assert_true(keel_suit_table_model(module_of(table), rows, keel_slice(rows, 1, 0, 1, 1)));
    check_sharing(table, use_rows);
}

RUN_TESTS(TEST(threads_share_encoders), TEST(threads_share_the_model_of_a_table),
          TEST(threads_share_the_older_runs_and_a_model_of_ones_own))
