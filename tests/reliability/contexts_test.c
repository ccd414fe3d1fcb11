/* Eight contexts on eight threads, each through all that a program does. */
#include "support/files.h"

#include <pthread.h>
#include <zlib.h>

enum {
    CONTEXTS = 8,
    WIDTH = 96
};

typedef struct host {
    pthread_t thread;
    test_allocator allocator;
    keel_context *own;
    char path[256], message[256];
    uint64_t digest;
} host;

static pthread_barrier_t start;
static char tokenizer_folder[256];

static void note(host *self, keel_tensor *tensor) {
    const void *bytes = keel_data(keel_contiguous(tensor));
    if (bytes)
        self->digest =
            crc32_z(self->digest, bytes,
                    (size_t)keel_numel(tensor) * keel_dtype_size(keel_tensor_dtype(tensor)));
}

static keel_tensor *reproduce(keel_trainer *trainer, keel_module *model, keel_tensor *const *batch,
                              void *user) {
    return keel_mse_loss(keel_forward(model, *batch), *batch);
}

static void train_and_observe(host *self) {
    keel_profiler *profiler = keel_profiler_new(self->own, NULL);
    keel_module *model = keel_mlp(self->own, KEEL_SHAPE(WIDTH, WIDTH, WIDTH));
    keel_append(model, keel_dropout(self->own, 0.1));
    keel_trainer *trainer = keel_trainer_new(model, keel_adamw(model, NULL), reproduce, NULL);
    keel_tensor *data = keel_normal(self->own, 0, 1, KEEL_F32, KEEL_SHAPE(400, WIDTH));
    keel_train(trainer, keel_loader_new(1, &data, NULL), NULL);
    keel_profiler_table(profiler, true);
    keel_profiler_save(profiler, self->path);
    keel_save_memory_profile(self->own, self->path);
    keel_checkpoint_save(keel_trainer_checkpoint(trainer), self->path);
    keel_checkpoint_load(keel_trainer_checkpoint(trainer), self->path, NULL);
    note(self, keel_forward(model, data));
}

static void predict_and_generate(host *self) {
    note(self,
         keel_predict_rows(keel_open_run(self->own, KEEL_SOURCE_FOLDER "/tests/fixtures/run-1"), 3,
                           (const char *[]){"height", "weight", "soil"}, 1,
                           (const char *[]){"1.5", "2000", "sand"}, NULL));
    note(self, keel_encode(keel_load_tokenizer(self->own, tokenizer_folder), "ab ab", 5, NULL));
    keel_language_model *model = keel_language_model_new(
        self->own, "{\"model_type\": \"gpt2\", \"n_layer\": 1, \"n_head\": 1, \"n_embd\": 4}",
        "abcd", NULL);
    if (!model)
        return;
    keel_generate_options options;
    keel_generate_options_init(&options, sizeof options);
    options.max_tokens = 8;
    options.constraint =
        keel_constraint_regex(keel_language_model_describe(model)->tokenizer, "(?i)\\w+");
    const keel_generation *written =
        keel_generate(model, keel_zeros(self->own, KEEL_I64, KEEL_SHAPE(1)), &options);
    if (written)
        note(self, keel_from_data(self->own, written->tokens, KEEL_I64, 1, &written->count));
}

static void *work(void *argument) {
    host *self = argument;
    pthread_barrier_wait(&start);
    self->own = open_context(&self->allocator, NULL, 2);
    train_and_observe(self);
    predict_and_generate(self);
    keel_load_npy(self->own, "/no/such/file");
    snprintf(self->message, sizeof self->message, "%s", keel_error_message(self->own));
    keel_context_free(self->own);
    return NULL;
}

/* No context comes before these, so they also race to set up whatever is shared. */
static void eight_contexts_on_eight_threads_get_the_same_results(void **state) {
    write_text("tokenizer/vocab.json", "{\"a\": 0, \"b\": 1, \"Ġ\": 2, \"ab\": 3}");
    write_text("tokenizer/merges.txt", "a b\n");
    snprintf(tokenizer_folder, sizeof tokenizer_folder, "%s", scratch_path("tokenizer"));
    static host hosts[CONTEXTS];
    pthread_barrier_init(&start, NULL, CONTEXTS);
    for (int i = 0; i < CONTEXTS; i++) {
        snprintf(hosts[i].path, sizeof hosts[i].path, "%s/%d", scratch_folder(), i);
        assert_int_equal(pthread_create(&hosts[i].thread, NULL, work, &hosts[i]), 0);
    }
    for (int i = 0; i < CONTEXTS; i++)
        pthread_join(hosts[i].thread, NULL);
    pthread_barrier_destroy(&start);
    for (int i = 0; i < CONTEXTS; i++) {
        if (!strstr(hosts[i].message, "/no/such/file"))
            fail_msg("context %d: %s", i, hosts[i].message);
        assert_int_equal(hosts[i].digest, hosts[0].digest);
        assert_int_equal(hosts[i].allocator.live_blocks, 0);
    }
}

RUN_TESTS(cmocka_unit_test(eight_contexts_on_eight_threads_get_the_same_results))
