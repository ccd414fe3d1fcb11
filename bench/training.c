#include "training.h"

static keel_tensor *loss_of(const bench_training *self, keel_tensor *const *batch) {
    keel_tensor *targets = batch[self->inputs];
    if (self->adapted)
        return keel_head_cross_entropy(keel_find_module(self->model, "lm_head"),
                                       keel_hidden_states(self->adapted, batch[0], NULL), targets);
    if (self->encoder)
        return keel_cross_entropy(
            keel_encoder_logits(self->encoder, keel_encoder_features(self->encoder, batch, NULL)),
            targets);
    return keel_cross_entropy(keel_forward(self->model, batch[0]), targets);
}

static void train(keel_tensor *const *batch, keel_tensor **loss, void *user) {
    const bench_training *self = user;
    *loss = loss_of(self, batch);
    keel_minimize(self->optimizer, *loss);
}

bench_training *bench_prepare_step(keel_context *context, const bench_settings *settings,
                                   keel_module *model, int inputs) {
    static bench_training state;
    state.model = model;
    state.inputs = inputs;
    keel_adamw_options options;
    keel_adamw_options_init(&options, sizeof options);
    options.learning_rate = 1e-4;
    state.optimizer = keel_adamw(state.model, &options);
    keel_distribute(state.optimizer, NULL);
    if (settings->shards)
        keel_shard_optimizer(state.optimizer);
    keel_step_options step_options;
    keel_step_options_init(&step_options, sizeof step_options);
    step_options.eager = settings->eager;
    step_options.recheck = settings->recheck;
    state.step = keel_step_new(context, train, &state, inputs + 1, 1, &step_options);
    return &state;
}

bench_training *bench_prepare_classifier(keel_context *context, const bench_settings *settings,
                                         keel_module *model, int rank, const int64_t *shape) {
    bench_training *self = bench_prepare_step(context, settings, model, 1);
    for (int i = 0; i < BENCH_BATCHES; i++) {
        self->batches[i][0] = keel_normal(context, 0, 1, KEEL_F32, rank, shape);
        self->batches[i][1] = keel_randint(context, 0, BENCH_CLASSES, 1, shape);
    }
    return self;
}

void bench_train(void *training, int64_t number) {
    bench_training *self = training;
    keel_tensor *loss;
    keel_step_run(self->step, self->batches[number % BENCH_BATCHES], &loss);
}

void bench_count_parameters(const void *training, double ms, keel_result *result) {
    keel_module *model = ((const bench_training *)training)->model;
    int64_t count = 0;
    for (int64_t i = 0; i < keel_parameter_count(model); i++) {
        keel_tensor *parameter = keel_parameter_at(model, i);
        count += keel_requires_grad(parameter) ? keel_numel(parameter) : 0;
    }
    keel_result_integer(result, "parameters", count);
}
