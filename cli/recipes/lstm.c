/* A word-level language model, by truncated backpropagation through time, with SGD and clipping. */
#include "encoding_flag.h"
#include "recipes/recipes.h"

enum {
    LAYERS = 2
};

/* In the order of the flag's choices. */
static const struct {
    int width, sequence_length, epochs;
    double dropout;
} presets[] = {{.width = 200, .sequence_length = 20, .epochs = 4, .dropout = 0.1},
               {.width = 650, .sequence_length = 35, .epochs = 30, .dropout = 0.5}};

typedef struct lstm {
    int64_t preset, width;
    keel_dataset_options data;
} lstm;

static const keel_flag flags[] = {
    {"--preset", "small|medium", KEEL_FLAG_CHOICE, offsetof(lstm, preset),
     "two layers of 200 or of 650; default small"},
    {"--width", "N", KEEL_FLAG_COUNT, offsetof(lstm, width), "of the layers; default the preset's"},
    {"--vocabulary", "N", KEEL_FLAG_COUNT, offsetof(lstm, data.vocabulary),
     "the most words to keep; default 20000"},
    KEEL_ENCODING_FLAG(offsetof(lstm, data.encoding)),
    {0},
};

/* A trainer carries state with its rows first. */
static keel_tensor *loss(keel_trainer *trainer, keel_module *model, keel_tensor *const *batch,
                         void *user) {
    keel_tensor *hidden = keel_transpose(batch[2], 0, 1), *cell = keel_transpose(batch[3], 0, 1);
    keel_tensor *logits = keel_lstm_logits(model, batch[0], &hidden, &cell);
    keel_report_carry(trainer, 0, keel_transpose(hidden, 0, 1));
    keel_report_carry(trainer, 1, keel_transpose(cell, 0, 1));
    keel_report_count(trainer,
                      keel_sum(keel_ge(batch[1], keel_zeros_like(batch[1])), KEEL_ALL_AXES, false));
    return keel_cross_entropy(logits, batch[1]);
}

static void build(keel_training *training) {
    lstm *self = training->user;
    if (!keel_flag_settled(training, "--width"))
        self->width = presets[self->preset].width;
    json_int_t width = self->width;
    if (!keel_flag_settled(training, "--epochs"))
        training->epochs = presets[self->preset].epochs;
    self->data.sequence_length = presets[self->preset].sequence_length;
    keel_dataset *data = keel_open_training_data(training, self->data);
    const keel_predictor_info *built = keel_predictor_describe(
        keel_build_model(training, data,
                         json_pack("{ss sI si sf}", "architecture", "lstm", "width", width,
                                   "layers", LAYERS, "dropout", presets[self->preset].dropout)));
    if (!built)
        return;
    keel_use_dataset(training, data);
    keel_dataset_free(data);
    keel_sgd_options options;
    keel_sgd_options_init(&options, sizeof options);
    options.learning_rate = training->learning_rate;
    keel_optimizer *optimizer = keel_sgd(built->module, &options);
    keel_optimizer_set_clip_norm(optimizer, 0.25);
    keel_schedule_cosine(optimizer, keel_total_steps(training), 0);
    training->trainer = keel_trainer_new(built->module, optimizer, loss, NULL);
    int64_t rows = keel_loader_row_count(training->train_data),
            shape[] = {rows < training->batch ? rows : training->batch, LAYERS, width};
    keel_trainer_carry(training->trainer, "hidden",
                       keel_zeros(training->context, KEEL_F32, 3, shape));
    keel_trainer_carry(training->trainer, "cell",
                       keel_zeros(training->context, KEEL_F32, 3, shape));
    keel_derive_metric(training->trainer, "perplexity", keel_perplexity, NULL);
}

void keel_lstm_recipe(keel_recipe *recipe) {
    static lstm state;
    keel_dataset_options_init(&state.data, sizeof state.data);
    state.data.kind = KEEL_DATA_WORDS;
    state.data.vocabulary = 20000;
    recipe->name = "lstm";
    recipe->summary =
        "An LSTM language model over the words of a text.\n"
        "It takes a batch of 20, a learning rate of 20, and 4 epochs or for the medium preset 30,\n"
        "unless told otherwise.";
    recipe->example = "keel train lstm --data ptb.train.txt --valid ptb.valid.txt --out runs/ptb";
    recipe->batch = 20;
    recipe->learning_rate = 20;
    recipe->flags = flags;
    recipe->user = &state;
    recipe->build = build;
}
