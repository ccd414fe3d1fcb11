/* A tag for each word of a sentence, from a BiLSTM and a CRF or from a pretrained encoder. */
#include "encoding_flag.h"
#include "recipes/transfer.h"

#include <keel/notes.h>
#include <keel/tagger.h>

#include <math.h>
#include <string.h>

/* Training hides features now and then, so that the model learns to do without the word itself. */
#define AFFIX_SHARE_OF_DROPOUT 0.375

/* The logit of O is moved by up to so many such steps. */
#define SHIFT_STEP 0.5
#define MOST_SHIFT_STEPS 6

typedef struct tagger {
    keel_transfer transfer;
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
    {"--dropout", "X", KEEL_FLAG_RATE, FIELD(dropout),
     "of words and of layers; default 0.4, or with --from the model's own"},
    KEEL_TRANSFER_FLAGS("a pretrained encoder to tune, such as google-bert/bert-base-cased"),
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
        keel_tensor *all_tags = keel_arange(context, 0, keel_size(emissions, 2), 1, KEEL_I64);
        keel_report_predictions(trainer, keel_eq(keel_unsqueeze(found, 2), all_tags), tags);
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

static void build_new(keel_training *training) {
    tagger *self = training->user;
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

static keel_tensor *is_word(keel_tensor *tags) {
    return keel_ne(tags, keel_integer(keel_tensor_context(tags), -1));
}

static keel_items find_words(keel_training *training, keel_tensor *const *batch) {
    const tagger *self = training->user;
    return (keel_items){
        .features = keel_encoder_features(self->transfer.encoder, batch, batch[KEEL_TAGGED_PLACES]),
        .targets = batch[KEEL_TAGGED_TAGS],
        .counted = is_word(batch[KEEL_TAGGED_TAGS])};
}

/* The batch counts as one sentence, in which padding ends any span. */
static void report_spans(keel_training *training, keel_trainer *trainer, keel_tensor *const *batch,
                         keel_tensor *logits, keel_tensor *count) {
    const tagger *self = training->user;
    keel_tensor *tags = batch[KEEL_TAGGED_TAGS],
                *found = keel_where(is_word(tags), keel_argmax(logits, KEEL_AXES(-1), false), tags);
    keel_report_spans(trainer, self->spans, keel_unsqueeze(found, 0), keel_unsqueeze(tags, 0),
                      count);
}

/* Most words are in no span, and their loss rises long before the spans stop improving. The words
 * count too, for held-out rows in which no span is found. */
static double share_missed(const keel_trainer *trainer, void *user) {
    double f1 = keel_span_f1(trainer), accuracy = keel_metric(trainer, "accuracy");
    return 1 - (isnan(f1) ? accuracy : (f1 + accuracy) / 2);
}

static keel_tensor *mark_outside(keel_context *context, const keel_encoder_info *info) {
    int64_t outside = 0;
    while (outside < info->label_count && strcmp(info->labels[outside], "O") != 0)
        outside++;
    return keel_cast(keel_eq(keel_arange(context, 0, info->label_count, 1, KEEL_I64),
                             keel_integer(context, outside)),
                     KEEL_F32);
}

/* The likeliest tag of each word does not give the best spans: a model that is unsure of a name's
 * kind says O. So that logit moves toward even precision and recall, for as long as it helps. */
static keel_tensor *find_shift(keel_training *training, keel_tensor *bias) {
    const tagger *self = training->user;
    keel_trainer *trainer = training->trainer;
    if (isnan(keel_metric(trainer, "valid_f1")))
        return NULL;
    keel_tensor *outside =
                    mark_outside(training->context, keel_encoder_describe(self->transfer.encoder)),
                *own = keel_clone(keel_detach(bias));
    double first_f1 = keel_metric(trainer, "valid_f1"), f1 = first_f1,
           least = keel_metric(trainer, "valid_error"), shift = 0,
           step = keel_metric(trainer, "valid_precision") >= keel_metric(trainer, "valid_recall")
                      ? -SHIFT_STEP
                      : SHIFT_STEP;
    for (int i = 0; i < MOST_SHIFT_STEPS; i++) {
        keel_assign(bias, keel_add(own, keel_mul_scalar(outside, shift + step)));
        if (!keel_evaluate(trainer, training->valid_data, "valid") ||
            keel_metric(trainer, "valid_error") >= least)
            break;
        least = keel_metric(trainer, "valid_error");
        f1 = keel_metric(trainer, "valid_f1");
        shift += step;
    }
    keel_assign(bias, own);
    if (shift != 0)
        keel_note(training->context,
                  "moving the logit of O by %g takes the held-out F1 from %.4f to %.4f", shift,
                  first_f1, f1);
    return keel_mul_scalar(outside, shift);
}

static void build_pretrained(keel_training *training) {
    tagger *self = training->user;
    keel_dataset *data =
        keel_check_transfer_flags(training) ? keel_open_training_data(training, self->data) : NULL;
    const keel_dataset_info *info = keel_dataset_describe(data);
    if (!info)
        return;
    keel_encoder_options options;
    keel_encoder_options_init(&options, sizeof options);
    if (keel_flag_given(training, "--dropout"))
        options.dropout = self->dropout;
    keel_head_options head;
    keel_head_options_init(&head, sizeof head);
    head.kind = KEEL_HEAD_TAGS;
    head.label_count = info->class_count;
    head.labels = info->class_names;
    if (!keel_dataset_encode_words(data, keel_open_base(training, NULL, false, options, &head)))
        return;
    keel_use_dataset(training, data);
    keel_transfer_learn(training, data,
                        &(keel_transfer_task){.items = find_words,
                                              .report = report_spans,
                                              .find_shift = find_shift,
                                              .needs_tuning = true});
    self->spans = keel_span_metrics_new(training->trainer, info->class_count, info->class_names);
    keel_derive_metric(training->trainer, "error", share_missed, NULL);
    training->judged_by = "valid_error";
    keel_dataset_free(data);
}

static void build(keel_training *training) {
    static const char *const of_pretrained[] = {
        "--tune",          "--lora-rank", "--lora-alpha", "--freeze-embeddings",
        "--freeze-layers", "--new-head",  "--recompute",  NULL};
    const tagger *self = training->user;
    if (self->dropout >= 1)
        keel_refuse_flags(training, "--dropout takes a number below 1");
    if (self->transfer.from)
        keel_refuse_given(training, (const char *[]){"--width", NULL},
                          "is for a new model, and not for --from");
    else
        keel_refuse_given(training, of_pretrained, "needs --from");
    if (keel_ok(training->context))
        (self->transfer.from ? build_pretrained : build_new)(training);
}

void keel_tagger_recipe(keel_recipe *recipe) {
    static tagger state = {.transfer = KEEL_TRANSFER_DEFAULTS, .width = 128, .dropout = 0.4};
    keel_dataset_options_init(&state.data, sizeof state.data);
    state.data.kind = KEEL_DATA_SENTENCES;
    recipe->name = "tagger";
    recipe->summary =
        "A BiLSTM and a CRF that tag words, from CoNLL-U, column files or word/TAG sentences.\n"
        "It takes 20 epochs, a batch of 16 and a learning rate of 0.003 unless told otherwise.\n"
        "With --from it tunes a pretrained encoder, on a schedule that suits the data.";
    recipe->example =
        "keel train tagger --data en-train.conllu --valid en-dev.conllu --out runs/tagger";
    recipe->epochs = 20;
    recipe->batch = 16;
    recipe->learning_rate = 3e-3;
    recipe->flags = flags;
    recipe->user = &state;
    recipe->build = build;
}
