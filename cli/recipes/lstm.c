/* A word-level language model, by truncated backpropagation through time, with SGD and clipping. */
#include "base/integer.h"
#include "data/text/words.h"
#include "encoding_flag.h"
#include "recipes/recipes.h"

enum {
    LAYERS = 2
};

/* In the order of the flag's choices. */
static const struct {
    int width, span, epochs;
    double dropout;
} presets[] = {{200, 20, 4, 0.1}, {650, 35, 30, 0.5}};

typedef struct lstm {
    int64_t preset;
    int64_t width, vocabulary;
    keel_decoding decoding;
} lstm;

static const keel_flag flags[] = {
    {"--preset", "small|medium", KEEL_FLAG_CHOICE, offsetof(lstm, preset),
     "two layers of 200 or of 650; default small"},
    {"--width", "N", KEEL_FLAG_COUNT, offsetof(lstm, width), "of the layers; default the preset's"},
    {"--vocabulary", "N", KEEL_FLAG_COUNT, offsetof(lstm, vocabulary),
     "the most words to keep; default 20000"},
    KEEL_ENCODING_FLAG(offsetof(lstm, decoding.encoding)),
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
    const char *device = keel_set_default_device(training->context, "cpu");
    self->decoding.format_version = training->format_version;
    json_t *words = keel_load_running_text(training, &self->decoding, self->vocabulary,
                                           presets[self->preset].span);
    keel_set_default_device(training->context, device);
    json_t *description = json_pack("{s{so?}}", "outputs", "classes", words);
    keel_store_decoding(keel_context_memory(training->context), &self->decoding, description);
    const keel_predictor_info *built =
        keel_build_described(training, description,
                             json_pack("{ss sI si sf}", "architecture", "lstm", "width", width,
                                       "layers", LAYERS, "dropout", presets[self->preset].dropout));
    if (!built)
        return;
    keel_sgd_options options;
    keel_sgd_options_init(&options, sizeof options);
    options.learning_rate = training->learning_rate;
    keel_optimizer *optimizer = keel_sgd(built->module, &options);
    keel_optimizer_set_clip_norm(optimizer, 0.25);
    keel_schedule_cosine(optimizer, keel_total_steps(training), 0);
    training->trainer = keel_trainer_new(built->module, optimizer, loss, NULL);
    int64_t shape[] = {keel_smaller(training->batch, keel_loader_row_count(training->train_data)),
                       LAYERS, width};
    keel_trainer_carry(training->trainer, "hidden",
                       keel_zeros(training->context, KEEL_F32, 3, shape));
    keel_trainer_carry(training->trainer, "cell",
                       keel_zeros(training->context, KEEL_F32, 3, shape));
    keel_derive_metric(training->trainer, "perplexity", keel_perplexity, NULL);
}

void keel_lstm_recipe(keel_recipe *recipe) {
    static lstm state = {.vocabulary = 20000};
    recipe->name = "lstm";
    recipe->summary =
        "An LSTM language model over the words of a text.\n"
        "It takes a batch of 20, a rate of 20, and 4 epochs or for the medium preset 30,\n"
        "unless told otherwise.";
    recipe->example = "keel train lstm --data ptb.train.txt --valid ptb.valid.txt --out runs/ptb";
    recipe->batch = 20;
    recipe->learning_rate = 20;
    recipe->flags = flags;
    recipe->user = &state;
    recipe->build = build;
}
