/* Training on several threads, and in several contexts at once. */
#include "support/harness.h"

#include <pthread.h>

enum {
    WIDTH = 160,
    TOKENS = 700,
    CONTEXTS = 4
};

typedef struct run {
    int threads;
    bool ok;
    float weights[WIDTH * WIDTH];
} run;

/* One head over packed sequences, so that threads can only share it by sequences. The position at
 * 451 is a user's mistake, which reaches back past the start at 450. */
static keel_tensor *attend(keel_tensor *x) {
    int64_t positions[TOKENS];
    for (int64_t i = 0; i < TOKENS; i++)
        positions[i] = i == 451 ? 100 : i % 90;
    keel_attention_options options;
    keel_attention_options_init(&options, sizeof options);
    options.causal = true;
    options.positions =
        keel_from_data(keel_tensor_context(x), positions, KEEL_I64, KEEL_SHAPE(1, TOKENS));
    x = keel_reshape(x, KEEL_SHAPE(1, TOKENS, 1, WIDTH));
    return keel_reshape(keel_attention(x, x, x, &options), KEEL_SHAPE(TOKENS, WIDTH));
}

/* Wide enough that every kind of kernel is shared out. */
static void *train(void *argument) {
    run *self = argument;
    test_allocator allocator = {0};
    keel_context *own = open_context(&allocator, NULL, self->threads);
    keel_module *model = keel_sequential(own);
    keel_append(model, keel_embedding(own, 50, WIDTH));
    keel_append(model, keel_layer_norm(own, WIDTH, 1e-5));
    keel_append(model, keel_linear(own, WIDTH, WIDTH));
    keel_append(model, keel_activation(own, keel_gelu));
    keel_append(model, keel_activation(own, attend));
    keel_append(model, keel_dropout(own, 0.1));
    keel_append(model, keel_linear(own, WIDTH, 50));
    keel_optimizer *optimizer = keel_adamw(model, NULL);
    keel_optimizer_set_clip_norm(optimizer, 0.1);
    for (int step = 0; step < 3; step++) {
        keel_tensor *tokens = keel_randint(own, 0, 50, KEEL_SHAPE(TOKENS));
        keel_minimize(optimizer, keel_cross_entropy(keel_forward(model, tokens), tokens));
    }
    self->ok = keel_read(keel_find_tensor(model, "2.weight"), self->weights, KEEL_F32,
                         COUNT(self->weights));
    keel_context_free(own);
    return NULL;
}

static void contexts_side_by_side_give_the_same_bits_at_any_thread_count(void **state) {
    static run runs[CONTEXTS];
    pthread_t hosts[CONTEXTS];
    for (int i = 0; i < CONTEXTS; i++) {
        runs[i].threads = (i + 1) * (i + 1) * (i + 1);
        assert_int_equal(pthread_create(&hosts[i], NULL, train, &runs[i]), 0);
    }
    for (int i = 0; i < CONTEXTS; i++) {
        pthread_join(hosts[i], NULL);
        assert_true(runs[i].ok && isfinite(runs[i].weights[0]));
        assert_memory_equal(runs[i].weights, runs[0].weights, sizeof runs[0].weights);
    }
}

RUN_TESTS(TEST(contexts_side_by_side_give_the_same_bits_at_any_thread_count))
