/* The flags, the base model, and setting a run up. */
#include "recipes/fitting.h"
#include "recipes/transfer_state.h"

#include <keel/hub.h>

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    LARGEST_RANK = 1 << 16,
    LONGEST_WARM_UP = 200
};

/* An embedding of length 1 needs large weights after it, which a new head has to grow. */
#define NEW_POOLED_HEAD_SPEED 100

static const char *const methods[] = {"all", "lora", "head"};

void keel_refuse_given(keel_training *training, const char *const *flags, const char *why) {
    char message[160];
    for (; *flags; flags++) {
        snprintf(message, sizeof message, "%s %s", *flags, why);
        if (keel_flag_given(training, *flags))
            keel_refuse_flags(training, message);
    }
}

bool keel_check_transfer_flags(keel_training *training) {
    keel_transfer *self = training->user;
    if (self->method == KEEL_TRANSFER_HEAD)
        keel_refuse_given(
            training, (const char *[]){"--epochs", "--steps", "--lr", "--new-head", NULL},
            "is for tuning, and this run fits only the head. Start a new one with --tune "
            "all or --tune lora.");
    if (self->method != KEEL_TRANSFER_LORA) {
        keel_refuse_given(training, (const char *[]){"--lora-rank", "--lora-alpha", NULL},
                          "needs --tune lora");
        return keel_ok(training->context);
    }
    if (!keel_flag_settled(training, "--lora-alpha"))
        self->alpha = 2 * (double)self->rank;
    if (self->rank > LARGEST_RANK)
        keel_refuse_flags(training, "--lora-rank takes at most 65536");
    if (self->alpha == 0)
        keel_refuse_flags(training, "--lora-alpha takes a number above 0");
    return keel_ok(training->context);
}

/* Takes the base's revision from the run that is resumed, and holds --tune to what it was. */
static void read_earlier_run(keel_training *training) {
    const keel_transfer *self = training->user;
    char text[PATH_MAX];
    const char *revision = "", *method = NULL;
    snprintf(text, sizeof text, "%s/run.json", training->resumed);
    json_t *record = json_load_file(text, 0, NULL);
    json_unpack(record, "{s{s{s?s}} s{s?s}}", "description", "model", "revision", &revision,
                "resolved", "--tune", &method);
    snprintf(self->state->revision, sizeof self->state->revision, "%s", revision);
    if (method && self->method != KEEL_TRANSFER_UNDECIDED &&
        strcmp(method, methods[self->method]) != 0)
        keel_set_errorf(training->context, KEEL_ERROR_STATE,
                        "%s: cannot resume with another --tune: it was %s. Choose another --out "
                        "for a new run.",
                        training->resumed, method);
    json_decref(record);
}

/* A run goes on from the revision that it began with, whatever the hub's latest is by now. */
static const char *fetch_base(keel_training *training) {
    const keel_transfer *self = training->user;
    char *revision = self->state->revision, name[PATH_MAX];
    size_t size = sizeof self->state->revision;
    if (training->resumed)
        read_earlier_run(training);
    snprintf(name, sizeof name, "%s@%s", self->from, revision);
    bool pins = *revision && !strchr(self->from, '@') && access(self->from, F_OK) != 0;
    keel_hub_options options;
    keel_hub_options_init(&options, sizeof options);
    options.wants_encoder = true;
    const char *folder = keel_fetch_model(training->context, pins ? name : self->from, &options),
               *last = folder ? strrchr(folder, '/') : NULL;
    if (!training->resumed && last && strlen(last) == size && access(self->from, F_OK) != 0)
        snprintf(revision, size, "%s", last + 1);
    return folder;
}

static void check_base(keel_training *training, bool takes_pictures) {
    const keel_transfer *self = training->user;
    const keel_encoder_info *info = keel_encoder_describe(self->encoder);
    if (info && takes_pictures == (info->tokenizer != NULL))
        keel_set_errorf(training->context, KEEL_ERROR_FORMAT, "%s: is a model of %s, and not of %s",
                        self->from, takes_pictures ? "texts" : "pictures",
                        takes_pictures ? "pictures" : "texts");
    if (info && self->method == KEEL_TRANSFER_LORA && !info->lora_targets)
        keel_set_errorf(training->context, KEEL_ERROR_FORMAT,
                        "%s: has no linear layers for --tune lora to adapt. Use --tune all.",
                        self->from);
    if (info && self->frozen_layers >= info->layers.count)
        keel_refuse_flags(training, "--freeze-layers is more than the model's layers");
    if (info && takes_pictures)
        keel_refuse_given(training, (const char *[]){"--freeze-embeddings", NULL},
                          "is for a model of texts");
}

keel_encoder *keel_open_base(keel_training *training, const char *usual, bool takes_pictures,
                             keel_encoder_options options, const keel_head_options *head) {
    static keel_transfer_state state;
    keel_transfer *self = training->user;
    if (!keel_ok(training->context))
        return NULL;
    state = (keel_transfer_state){.mean = head->mean, .deviation = head->deviation, .softening = 1};
    self->state = &state;
    self->from = self->from ? self->from : usual;
    training->base = fetch_base(training);
    options.recompute = self->recompute;
    options.freezes_statistics = true;
    self->encoder = keel_open_encoder(training->context, training->base, &options);
    check_base(training, takes_pictures);
    keel_set_head(self->encoder, head);
    state.info = keel_encoder_describe(self->encoder);
    return keel_ok(training->context) ? self->encoder : NULL;
}

/* It leaves out where the base lies, so that one which has moved is still the same. */
static json_t *describe_base(const keel_training *training) {
    const keel_transfer_state *state = keel_state_of(training);
    if (!keel_ok(training->context))
        return NULL;
    json_t *model =
        json_pack("{ss ss ss*}", "architecture", "encoder", "family", state->info->family,
                  "revision", *state->revision ? state->revision : NULL);
    if (state->info->tokenizer)
        json_object_set_new(model, "max_length", json_integer(state->info->max_length));
    return model;
}

static void choose_trained(const keel_transfer *self) {
    const keel_encoder_info *info = self->state->info;
    keel_module *model = info->module;
    if (self->method == KEEL_TRANSFER_HEAD) {
        keel_freeze(model, "*", true);
    } else if (self->method == KEEL_TRANSFER_LORA) {
        keel_lora_options options;
        keel_lora_options_init(&options, sizeof options);
        options.rank = self->rank;
        options.alpha = self->alpha;
        options.target_count = 1;
        options.targets = &info->lora_targets;
        keel_add_lora(model, &options);
    }
    for (int64_t i = 0; i < info->head_parameters.count; i++)
        keel_freeze(model, info->head_parameters.patterns[i], false);
    for (int64_t i = 0; self->frozen_layers > 0 && i <= self->frozen_layers; i++)
        keel_freeze(model, info->layers.patterns[i], true);
    if (self->freezes_embeddings && info->word_embeddings)
        keel_freeze(model, info->word_embeddings, true);
}

/* Decay would pull toward 0, and not toward the base; over so few steps it does next to nothing. */
static keel_optimizer *make_optimizer(const keel_training *training) {
    const keel_transfer *self = training->user;
    const keel_encoder_info *info = self->state->info;
    keel_adamw_options options;
    keel_adamw_options_init(&options, sizeof options);
    options.learning_rate = training->learning_rate;
    options.weight_decay = 0;
    keel_optimizer *optimizer = keel_adamw(info->module, &options);
    if (self->has_new_head && info->is_sentence_model && info->head != KEEL_HEAD_TAGS) {
        char pattern[128];
        snprintf(pattern, sizeof pattern, "%s.*", info->last_layer);
        keel_optimizer_add_group(optimizer, pattern, NEW_POOLED_HEAD_SPEED * options.learning_rate,
                                 0);
    }
    int64_t steps = MAX(keel_total_steps(training), 1);
    keel_optimizer_set_clip_norm(optimizer, 1);
    keel_schedule_warmup(optimizer, MIN(steps / 10, LONGEST_WARM_UP));
    keel_schedule_linear(optimizer, steps, 0);
    return optimizer;
}

/* A resume does not fit the head again. */
static void register_state(keel_training *training) {
    keel_transfer_state *state = keel_state_of(training);
    keel_checkpoint *checkpoint = keel_trainer_checkpoint(training->trainer);
    state->whole_weight = keel_zeros_like(keel_find_tensor(state->last_layer, "weight"));
    state->whole_bias = keel_zeros_like(keel_find_tensor(state->last_layer, "bias"));
    keel_checkpoint_add_tensor(checkpoint, "head.weight", state->whole_weight);
    keel_checkpoint_add_tensor(checkpoint, "head.bias", state->whole_bias);
    keel_checkpoint_add_values(checkpoint, "head.score", &state->head_score, KEEL_F64, 1);
    keel_checkpoint_add_values(checkpoint, "head.feature_size", &state->feature_size, KEEL_F64, 1);
    keel_checkpoint_add_values(checkpoint, "head.loss", &training->fitted_loss, KEEL_F64, 1);
}

static void set_recompute(keel_training *training) {
    const keel_transfer *self = training->user;
    keel_set_encoder_recompute(self->encoder, self->recompute);
}

static bool find_flags(const keel_fitting *fitting, const keel_training *training,
                       const keel_estimate *estimate, char *flags, size_t size) {
    snprintf(flags, size, " --tune head");
    return estimate->peak_bytes - estimate->more_bytes < estimate->limit_bytes;
}

static void save_model(keel_training *training, const char *folder) {
    const keel_transfer *self = training->user;
    keel_save_encoder(self->encoder, folder, KEEL_F32);
}

void keel_transfer_learn(keel_training *training, const keel_dataset *data,
                         const keel_transfer_task *task) {
    keel_transfer *self = training->user;
    keel_transfer_state *state = self->state;
    keel_describe_model(training, data, describe_base(training));
    if (!keel_ok(training->context))
        return;
    const keel_dataset_info *rows = keel_dataset_describe(data);
    state->task = *task;
    state->tokens = (double)rows->tokens[KEEL_SPLIT_TRAIN];
    state->owns_held_out = rows->rows_before_split > rows->rows[KEEL_SPLIT_TRAIN];
    state->last_layer = keel_find_module(state->info->module, state->info->last_layer);
    keel_settle_transfer(training);
    choose_trained(self);
    state->optimizer = make_optimizer(training);
    keel_make_transfer_trainer(training);
    register_state(training);
    if (self->method != KEEL_TRANSFER_HEAD)
        keel_fit_in_memory(training, &(keel_fitting){.recompute = &self->recompute,
                                                     .set_recompute = set_recompute,
                                                     .find_flags = find_flags});
    double start = keel_clock_seconds();
    if (!self->has_new_head && !training->resumed && keel_ok(training->context))
        keel_fit_head(training);
    training->fitting_seconds = keel_clock_seconds() - start;
    training->is_fitted = !self->has_new_head;
    training->save_model = save_model;
    training->before_steps = self->has_new_head ? NULL : keel_calm_head;
    training->conclude = self->has_new_head ? NULL : keel_conclude_transfer;
    training->add_results = keel_add_transfer_results;
}

void keel_add_transfer_results(keel_training *training, keel_result *result) {
    const keel_transfer *self = training->user;
    const keel_transfer_state *state = self->state;
    keel_result_text(result, "from", self->from);
    keel_result_text(result, "tune", methods[self->method]);
    if (state->is_concluded)
        keel_result_text(result, "kept", state->kept_step > 0 ? "tuned" : "head");
    if (!self->has_new_head)
        keel_result_real(result, keel_regresses(state) ? "head_rmse" : "head_accuracy",
                         state->head_score);
}
