/* A BiLSTM and a CRF that give each word of a sentence a tag. */
#include "encoding_flag.h"
#include "recipes/recipes.h"

#include <keel/tagger.h>

/* Training hides features now and then, so that the model learns to do without the word itself. */
#define AFFIX_SHARE_OF_DROPOUT 0.375

typedef struct tagger {
    keel_dataset_options data;
    int64_t width;
    double dropout;
    keel_span_metrics *spans;
    keel_tensor *dropouts;
} tagger;

#define FIELD(name) offsetof(tagger, name)

static const keel_flag flags[] = {
    {"--word-column", "N", KEEL_FLAG_COUNT, FIELD(data.word_column),
     "from 1; default: the format's own"},
    {"--tag-column", "N", KEEL_FLAG_COUNT, FIELD(data.tag_column),
     "from 1; default: the format's own, or the last"},
    {"--width", "N", KEEL_FLAG_COUNT, FIELD(width),
     "of the embeddings and of each direction; default 128"},
    {"--dropout", "X", KEEL_FLAG_RATE, FIELD(dropout), "of words and of layers; default 0.4"},
    KEEL_ENCODING_FLAG(FIELD(data.encoding)),
    {0},
};

static keel_tensor *loss(keel_trainer *trainer, keel_module *model, keel_tensor *const *batch,
                         void *user) {
    const tagger *self = user;
    keel_context *context = keel_module_context(model);
    keel_module *crf = keel_find_module(model, "crf");
    keel_tensor *features = batch[0], *tags = batch[1], *zero = keel_integer(context, 0);
    keel_tensor *is_word = keel_ge(keel_select(features, 2, 0), zero);
    keel_tensor *lengths = keel_sum(is_word, KEEL_AXES(1), false),
                *tokens = keel_sum(lengths, KEEL_ALL_AXES, false);
    if (keel_is_training(model))
        features = keel_masked_fill(
            features,
            keel_lt(keel_uniform(context, 0, 1, KEEL_F32, 3, keel_sizes(features)), self->dropouts),
            -1);
    keel_tensor *emissions = keel_forward(model, features);
    if (!keel_is_training(model)) {
        keel_tensor *found = keel_crf_decode(crf, emissions, lengths);
        keel_report_metric(trainer, "accuracy",
                           keel_div(keel_sum(keel_logical_and(keel_eq(found, tags), is_word),
                                             KEEL_ALL_AXES, false),
                                    tokens));
        keel_report_spans(trainer, self->spans, found, tags, tokens);
        tags = keel_where(keel_lt(tags, zero), found, tags);
    }
    keel_report_count(trainer, tokens);
    return keel_div(keel_sum(keel_crf_loss(crf, emissions, tags, lengths), KEEL_ALL_AXES, false),
                    tokens);
}

/* By feature. The first two, of which one is the word's shape, are never hidden. */
static keel_tensor *make_dropouts(keel_context *context, double dropout) {
    float rates[KEEL_WORD_FEATURES] = {0};
    for (int i = 2; i < KEEL_WORD_FEATURES; i++)
        rates[i] = (float)(dropout * (i == KEEL_WORD_FEATURES - 1 ? 1 : AFFIX_SHARE_OF_DROPOUT));
    return keel_from_data(context, rates, KEEL_F32, KEEL_SHAPE(KEEL_WORD_FEATURES));
}

static void build(keel_training *training) {
    tagger *self = training->user;
    if (self->dropout >= 1) {
        keel_refuse_flags(training, "--dropout takes a number below 1");
        return;
    }
    keel_dataset *data = keel_open_training_data(training, self->data);
    const keel_predictor_info *built = keel_predictor_describe(
        keel_build_model(training, data,
                         json_pack("{ss sI sf}", "architecture", "tagger", "width",
                                   (json_int_t)self->width, "dropout", self->dropout)));
    if (!built)
        return;
    keel_use_dataset(training, data);
    keel_dataset_free(data);
    self->dropouts = make_dropouts(training->context, self->dropout);
    keel_optimizer *optimizer = keel_usual_optimizer(training, built->module);
    keel_optimizer_set_clip_norm(optimizer, 1);
    training->trainer = keel_trainer_new(built->module, optimizer, loss, self);
    self->spans = keel_span_metrics_new(training->trainer, built->class_count, built->class_names);
}

void keel_tagger_recipe(keel_recipe *recipe) {
    static tagger state = {.width = 128, .dropout = 0.4};
    keel_dataset_options_init(&state.data, sizeof state.data);
    state.data.kind = KEEL_DATA_SENTENCES;
    recipe->name = "tagger";
    recipe->summary =
        "A BiLSTM and a CRF that tag words, from CoNLL-U, column files or word/TAG sentences.\n"
        "It takes 20 epochs, a batch of 16 and a learning rate of 0.003 unless told otherwise.";
    recipe->example =
        "keel train tagger --data en-train.conllu --valid en-dev.conllu --out runs/tagger";
    recipe->epochs = 20;
    recipe->batch = 16;
    recipe->learning_rate = 3e-3;
    recipe->flags = flags;
    recipe->user = &state;
    recipe->build = build;
}
