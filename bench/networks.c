/* The MLPs, the LSTM and the transformers. */
#include "training.h"

#include <keel/hub.h>

#define LORA_MODEL "HuggingFaceTB/SmolLM2-135M-Instruct"
#define VIT_MODEL "facebook/dinov2-small"
#define BERT_MODEL "google-bert/bert-base-uncased"

static void *prepare_mlp(keel_context *context, const bench_settings *settings, int64_t batch,
                         int64_t hidden) {
    keel_module *net = keel_mlp(context, KEEL_SHAPE(784, hidden, hidden, BENCH_CLASSES));
    return bench_prepare_classifier(context, settings, net, KEEL_SHAPE(batch, 784));
}

static void *prepare_small(keel_context *context, const bench_settings *settings) {
    return prepare_mlp(context, settings, 32, 64);
}

static void *prepare_large(keel_context *context, const bench_settings *settings) {
    return prepare_mlp(context, settings, bench_given_or(settings->batch, 100),
                       bench_given_or(settings->width, 1000));
}

static bench_training *prepare_language(keel_context *context, const bench_settings *settings,
                                        keel_module *model, int64_t words, const int64_t *shape) {
    bench_training *self = bench_prepare_step(context, settings, model, 1);
    for (int i = 0; i < 2 * BENCH_BATCHES; i++)
        self->batches[i / 2][i % 2] = keel_randint(context, 0, words, 2, shape);
    return self;
}

static void *prepare_lstm(keel_context *context, const bench_settings *settings) {
    const int64_t words = 10000, width = bench_given_or(settings->width, 650);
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
    return prepare_language(context, settings, net, words,
                            (int64_t[]){bench_given_or(settings->batch, 20), 35});
}

static void *prepare_gpt2(keel_context *context, const bench_settings *settings) {
    const keel_language_info *gpt2 =
        keel_language_model_describe(keel_language_model_new(context, BENCH_GPT2, NULL, NULL));
    return prepare_language(context, settings, gpt2 ? gpt2->module : NULL, BENCH_GPT2_TOKENS,
                            settings->tokens.values);
}

static const char *fetch(keel_context *context, const bench_settings *settings, const char *usual) {
    return keel_fetch_model(context, settings->model ? settings->model : usual, NULL);
}

static void *prepare_lora(keel_context *context, const bench_settings *settings) {
    keel_language_options options;
    keel_language_options_init(&options, sizeof options);
    options.weights = settings->weights;
    options.recompute = settings->recompute;
    keel_language_model *model =
        keel_open_language_model(context, fetch(context, settings, LORA_MODEL), &options);
    const keel_language_info *info = keel_language_model_describe(model);
    keel_module *module = info ? info->module : NULL;
    keel_add_lora(module, NULL);
    keel_set_training(module, true);
    bench_training *self = prepare_language(context, settings, module, info ? info->vocabulary : 1,
                                            settings->tokens.values);
    self->adapted = model;
    return self;
}

/* With a new head. The caller draws the inputs of `rows` rows. */
static bench_training *prepare_encoder(keel_context *context, const bench_settings *settings,
                                       const char *model, int inputs, int64_t rows) {
    static const char *const labels[BENCH_CLASSES] = {"0", "1", "2", "3", "4",
                                                      "5", "6", "7", "8", "9"};
    keel_encoder *encoder = keel_open_encoder(context, fetch(context, settings, model), NULL);
    keel_head_options head;
    keel_head_options_init(&head, sizeof head);
    head.label_count = BENCH_CLASSES;
    head.labels = labels;
    keel_module *module =
        keel_set_head(encoder, &head) ? keel_encoder_describe(encoder)->module : NULL;
    keel_set_training(module, true);
    bench_training *self = bench_prepare_step(context, settings, module, inputs);
    self->encoder = encoder;
    for (int i = 0; i < BENCH_BATCHES; i++)
        self->batches[i][inputs] = keel_randint(context, 0, BENCH_CLASSES, 1, &rows);
    return self;
}

static void *prepare_vit(keel_context *context, const bench_settings *settings) {
    int64_t rows = bench_given_or(settings->batch, 8);
    bench_training *self = prepare_encoder(context, settings, VIT_MODEL, 1, rows);
    for (int i = 0; i < BENCH_BATCHES; i++)
        self->batches[i][0] =
            keel_uniform(context, 0, 255, KEEL_F32, KEEL_SHAPE(rows, 224, 224, 3));
    return self;
}

static void *prepare_bert(keel_context *context, const bench_settings *settings) {
    const int64_t words = 30522, rows = settings->tokens.values[0],
                  length = settings->tokens.values[1];
    bench_training *self = prepare_encoder(context, settings, BERT_MODEL, KEEL_TEXT_TENSORS, rows);
    keel_tensor *places = keel_arange(context, 0, rows * length, 1, KEEL_I64),
                *each = keel_integer(context, length);
    for (int i = 0; i < BENCH_BATCHES; i++) {
        keel_tensor **batch = self->batches[i];
        batch[KEEL_TEXT_TOKENS] = keel_randint(context, 0, words, KEEL_SHAPE(1, rows * length));
        batch[KEEL_TEXT_TYPES] = keel_zeros_like(batch[KEEL_TEXT_TOKENS]);
        batch[KEEL_TEXT_POSITIONS] = keel_unsqueeze(keel_remainder(places, each), 0);
        batch[KEEL_TEXT_OWNERS] = keel_floor_divide(places, each);
        batch[KEEL_TEXT_STARTS] = keel_mul(keel_arange(context, 0, rows, 1, KEEL_I64), each);
    }
    return self;
}

const bench_workload bench_small = BENCH_TRAINING("small", prepare_small);
const bench_workload bench_mlp = BENCH_TRAINING("mlp", prepare_large);
const bench_workload bench_lstm = BENCH_TRAINING("lstm", prepare_lstm);
const bench_workload bench_gpt2 = BENCH_TRAINING("gpt2", prepare_gpt2);
const bench_workload bench_lora = BENCH_TRAINING("lora", prepare_lora);
const bench_workload bench_vit = BENCH_TRAINING("vit", prepare_vit);
const bench_workload bench_bert = BENCH_TRAINING("bert", prepare_bert);
