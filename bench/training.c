/* Whole training steps: forward, cross-entropy, backward, and AdamW at 1e-4. */
#include "workloads.h"

/* Batches rotate, because on one repeated batch the gradients decay to denormals. */
enum {
    BATCHES = 16
};

typedef struct training {
    keel_module *model;
    keel_optimizer *optimizer;
    keel_step *step;
    keel_tensor *batches[BATCHES][2];
} training;

static training state;

static void train(keel_tensor *const *batch, keel_tensor **loss, void *user) {
    const training *self = user;
    *loss = keel_cross_entropy(keel_forward(self->model, batch[0]), batch[1]);
    keel_minimize(self->optimizer, *loss);
}

static void *prepare_mlp(keel_context *context, const bench_settings *settings, int64_t batch,
                         int64_t hidden) {
    state.model = keel_mlp(context, KEEL_SHAPE(784, hidden, hidden, 10));
    keel_adam_options options;
    keel_adamw_options_init(&options, sizeof options);
    options.learning_rate = 1e-4;
    state.optimizer = keel_adamw(state.model, &options);
    keel_step_options step_options;
    keel_step_options_init(&step_options, sizeof step_options);
    step_options.eager = settings->eager;
    state.step = keel_step_new(context, train, &state, 2, 1, &step_options);
    for (int i = 0; i < BATCHES; i++) {
        state.batches[i][0] = keel_normal(context, 0, 1, KEEL_F32, KEEL_SHAPE(batch, 784));
        state.batches[i][1] = keel_randint(context, 0, 10, KEEL_SHAPE(batch));
    }
    return &state;
}

static void *prepare_small(keel_context *context, const bench_settings *settings) {
    return prepare_mlp(context, settings, 32, 64);
}

static void *prepare_large(keel_context *context, const bench_settings *settings) {
    return prepare_mlp(context, settings, 100, 1000);
}

static void step(void *argument, int64_t number) {
    training *self = argument;
    keel_tensor *loss;
    keel_step_run(self->step, self->batches[number % BATCHES], &loss);
}

const bench_workload bench_small = {"small", prepare_small, step};
const bench_workload bench_mlp = {"mlp", prepare_large, step};
