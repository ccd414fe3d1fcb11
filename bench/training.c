/* Whole training steps: forward, cross-entropy, backward, and AdamW at 1e-4. */
#include "workloads.h"

#include <keel/hub.h>

#define LORA_MODEL "HuggingFaceTB/SmolLM2-135M-Instruct"

/* Batches rotate, because on one repeated batch the gradients decay to denormals. */
enum {
    BATCHES = 16
};

typedef struct training {
    keel_module *model;
    keel_language_model *adapted; /* if the model is that one's, with adapters */
    keel_optimizer *optimizer;
    keel_step *step;
    keel_tensor *batches[BATCHES][2];
} training;

static training state;

static int64_t given_or(int64_t given, int64_t otherwise) {
    return given > 0 ? given : otherwise;
}

static void train(keel_tensor *const *batch, keel_tensor **loss, void *user) {
    const training *self = user;
    *loss =
        self->adapted
            ? keel_head_cross_entropy(keel_find_module(self->model, "lm_head"),
                                      keel_hidden_states(self->adapted, batch[0], NULL), batch[1])
            : keel_cross_entropy(keel_forward(self->model, batch[0]), batch[1]);
    keel_minimize(self->optimizer, *loss);
}

static void prepare_step(keel_context *context, const bench_settings *settings,
                         keel_module *model) {
    state.model = model;
    keel_adamw_options options;
    keel_adamw_options_init(&options, sizeof options);
    options.learning_rate = 1e-4;
    state.optimizer = keel_adamw(state.model, &options);
    keel_distribute(state.optimizer, NULL);
    keel_step_options step_options;
    keel_step_options_init(&step_options, sizeof step_options);
    step_options.eager = settings->eager;
    step_options.recheck = settings->recheck;
    state.step = keel_step_new(context, train, &state, 2, 1, &step_options);
}

static void *draw_batches(keel_context *context, int rank, const int64_t *shape) {
    for (int i = 0; i < BATCHES; i++) {
        state.batches[i][0] = keel_normal(context, 0, 1, KEEL_F32, rank, shape);
        state.batches[i][1] = keel_randint(context, 0, 10, 1, shape);
    }
    return &state;
}

static void *prepare_mlp(keel_context *context, const bench_settings *settings, int64_t batch,
                         int64_t hidden) {
    prepare_step(context, settings, keel_mlp(context, KEEL_SHAPE(784, hidden, hidden, 10)));
    return draw_batches(context, KEEL_SHAPE(batch, 784));
}

static keel_tensor *flatten(keel_tensor *x) {
    return keel_flatten(x, 1, -1);
}

static void *prepare_cnn(keel_context *context, const bench_settings *settings) {
    const int64_t width = given_or(settings->width, 32), channels[] = {1, width, 2 * width};
    keel_window_options same;
    keel_window_options_init(&same, sizeof same);
    same.padding[0] = same.padding[1] = 1;
    keel_module *net = keel_sequential(context);
    for (int block = 0; block < 2; block++) {
        keel_append(net, keel_conv2d(context, channels[block], channels[block + 1], 3, &same));
        keel_append(net, keel_batch_norm(context, channels[block + 1], 1e-5, 0.1));
        keel_append(net, keel_activation(context, keel_relu));
        keel_append(net, keel_max_pool(context, 2, NULL));
    }
    keel_append(net, keel_activation(context, flatten));
    keel_append(net, keel_mlp(context, KEEL_SHAPE(channels[2] * 7 * 7, 128, 10)));
    prepare_step(context, settings, net);
    return draw_batches(context, KEEL_SHAPE(given_or(settings->batch, 64), 28, 28, 1));
}

static void *prepare_lstm(keel_context *context, const bench_settings *settings) {
    const int64_t words = 10000, width = given_or(settings->width, 650);
    keel_recurrent_options options;
    keel_recurrent_options_init(&options, sizeof options);
    options.layers = 2;
    options.dropout = 0.5;
    keel_module *net = keel_sequential(context);
    keel_append(net, keel_embedding(context, words, width));
    keel_append(net, keel_dropout(context, 0.5));
    keel_append(net, keel_lstm(context, width, width, &options));
    keel_append(net, keel_dropout(context, 0.5));
    keel_append(net, keel_linear(context, width, words));
    prepare_step(context, settings, net);
    for (int i = 0; i < 2 * BATCHES; i++)
        state.batches[i / 2][i % 2] =
            keel_randint(context, 0, words, KEEL_SHAPE(given_or(settings->batch, 20), 35));
    return &state;
}

static void *prepare_gpt2(keel_context *context, const bench_settings *settings) {
    const keel_language_info *gpt2 =
        keel_language_model_describe(keel_language_model_new(context, BENCH_GPT2, NULL, NULL));
    prepare_step(context, settings, gpt2 ? gpt2->module : NULL);
    for (int i = 0; i < 2 * BATCHES; i++)
        state.batches[i / 2][i % 2] =
            keel_randint(context, 0, BENCH_GPT2_TOKENS, 2, settings->tokens.values);
    return &state;
}

static void *prepare_lora(keel_context *context, const bench_settings *settings) {
    keel_language_options options;
    keel_language_options_init(&options, sizeof options);
    options.weights = settings->weights;
    options.recompute = settings->recompute;
    state.adapted = keel_open_language_model(
        context, keel_fetch_model(context, settings->model ? settings->model : LORA_MODEL, NULL),
        &options);
    const keel_language_info *info = keel_language_model_describe(state.adapted);
    if (!info)
        return &state;
    keel_add_lora(info->module, NULL);
    keel_set_training(info->module, true);
    prepare_step(context, settings, info->module);
    for (int i = 0; i < 2 * BATCHES; i++)
        state.batches[i / 2][i % 2] =
            keel_randint(context, 0, info->vocabulary, 2, settings->tokens.values);
    return &state;
}

static void *prepare_small(keel_context *context, const bench_settings *settings) {
    return prepare_mlp(context, settings, 32, 64);
}

static void *prepare_large(keel_context *context, const bench_settings *settings) {
    return prepare_mlp(context, settings, given_or(settings->batch, 100),
                       given_or(settings->width, 1000));
}

static void step(void *argument, int64_t number) {
    training *self = argument;
    keel_tensor *loss;
    keel_step_run(self->step, self->batches[number % BATCHES], &loss);
}

const bench_workload bench_small = {"small", prepare_small, step};
const bench_workload bench_mlp = {"mlp", prepare_large, step};
const bench_workload bench_cnn = {"cnn", prepare_cnn, step};
const bench_workload bench_lstm = {"lstm", prepare_lstm, step};

const bench_workload bench_gpt2 = {"gpt2", prepare_gpt2, step};
const bench_workload bench_lora = {"lora", prepare_lora, step};
