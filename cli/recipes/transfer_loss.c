/* The loss and the metrics, and what is done with the weights that they choose. */
#include "recipes/transfer_state.h"

#include <inttypes.h>
#include <math.h>

enum {
    IGNORED = -100
};

/* The share of the peak learning rate at which the held-out rows are learned. */
#define CLOSING_RATE 0.3

/* Tuning makes a model too sure of itself, which raises its loss while its answers still improve.
 * So it is judged by its loss with the logits times whichever of these factors suits it. */
static const struct {
    const char *metric;
    double factor;
} softenings[] = {{"_loss_1", 0.85}, {"_loss_2", 0.7}, {"_loss_3", 0.55}, {"_loss_4", 0.4}};

#define SOFTENINGS (sizeof softenings / sizeof *softenings)

keel_tensor *keel_learned_targets(const keel_transfer_state *state, keel_tensor *targets) {
    if (!keel_regresses(state))
        return keel_cast(targets, KEEL_I64);
    return keel_cast(keel_div_scalar(keel_sub_scalar(targets, state->mean), state->deviation),
                     KEEL_F32);
}

static keel_tensor *count_of(keel_tensor *marks) {
    return keel_cast(keel_sum(marks, KEEL_ALL_AXES, false), KEEL_F32);
}

static keel_tensor *mean_over(keel_tensor *sum, keel_tensor *count) {
    return keel_div(sum, keel_clamp(count, 1, INFINITY));
}

static keel_tensor *squared_error(keel_tensor *outputs, keel_items items, keel_tensor *count) {
    keel_tensor *errors = keel_sub(keel_cast(outputs, KEEL_F32), items.targets);
    errors = keel_masked_fill(errors, keel_unsqueeze(keel_logical_not(items.counted), 1), 0);
    return mean_over(
        keel_sum(keel_mean(keel_square(errors), KEEL_AXES(1), false), KEEL_ALL_AXES, false), count);
}

static keel_tensor *cross_entropy(keel_trainer *trainer, bool is_scored, keel_tensor *logits,
                                  keel_items items, keel_tensor *count) {
    keel_tensor *is_known =
        keel_logical_and(items.counted, keel_ge(items.targets, keel_zeros_like(items.targets)));
    keel_tensor *targets = keel_masked_fill(items.targets, keel_logical_not(is_known), IGNORED);
    if (is_scored) {
        logits = keel_cast(logits, KEEL_F32);
        keel_tensor *is_right = keel_eq(keel_argmax(logits, KEEL_AXES(-1), false), targets);
        keel_report_metric(trainer, "accuracy", mean_over(count_of(is_right), count));
        for (size_t i = 0; i < SOFTENINGS; i++)
            keel_report_metric(
                trainer, softenings[i].metric,
                keel_cross_entropy(keel_mul_scalar(logits, softenings[i].factor), targets));
    }
    return keel_cross_entropy(logits, targets);
}

static keel_tensor *loss(keel_trainer *trainer, keel_module *model, keel_tensor *const *batch,
                         void *user) {
    keel_training *training = user;
    const keel_transfer *self = training->user;
    const keel_transfer_state *state = self->state;
    keel_items items = state->task.items(training, batch);
    keel_tensor *logits = keel_encoder_logits(self->encoder, items.features);
    bool is_scored = !keel_is_training(model);
    if (is_scored)
        keel_report_predictions(trainer, keel_encoder_outputs(self->encoder, logits),
                                items.targets);
    items.targets = keel_learned_targets(state, items.targets);
    if (!items.counted)
        items.counted = keel_ones(training->context, KEEL_BOOL, KEEL_SHAPE(keel_size(logits, 0)));
    keel_tensor *count = count_of(items.counted);
    keel_report_count(trainer, count);
    keel_tensor *result = keel_regresses(state)
                              ? squared_error(logits, items, count)
                              : cross_entropy(trainer, is_scored, logits, items, count);
    if (is_scored && state->task.report)
        state->task.report(training, trainer, batch, logits, count);
    return result;
}

static double root_mean_square(const keel_trainer *trainer, void *state) {
    return ((const keel_transfer_state *)state)->deviation * sqrt(keel_metric(trainer, "loss"));
}

/* The final model has its factor already, and a test split must not choose one. */
static double calibrated_loss(const keel_trainer *trainer, void *user) {
    keel_transfer_state *state = user;
    double least = keel_metric(trainer, "loss");
    state->softening = 1;
    for (size_t i = 0; i < SOFTENINGS && !state->is_concluded; i++) {
        if (keel_metric(trainer, softenings[i].metric) < least) {
            least = keel_metric(trainer, softenings[i].metric);
            state->softening = softenings[i].factor;
        }
    }
    return least;
}

void keel_make_transfer_trainer(keel_training *training) {
    const keel_transfer *self = training->user;
    keel_transfer_state *state = self->state;
    training->trainer = keel_trainer_new(state->info->module, state->optimizer, loss, training);
    if (keel_regresses(state)) {
        keel_derive_metric(training->trainer, "rmse", root_mean_square, state);
    } else if (!self->has_new_head && self->method != KEEL_TRANSFER_HEAD &&
               !keel_flag_given(training, "--keep-last")) {
        keel_derive_metric(training->trainer, "calibrated_loss", calibrated_loss, state);
        training->judged_by = "valid_calibrated_loss";
    }
}

/* One pass, with a rate that falls to 0. The optimizer's own schedule has ended, so it is given a
 * longer one, whose tail this is. */
static void learn_held_out(keel_training *training) {
    const keel_transfer_state *state = keel_state_of(training);
    keel_loader *rows = keel_shuffled_rows(training, training->valid_data, training->batch);
    int64_t steps = keel_loader_batch_count(rows),
            total =
                keel_total_steps(training) + steps - keel_optimizer_skipped_steps(state->optimizer);
    keel_schedule_warmup(state->optimizer, 0);
    keel_schedule_linear(state->optimizer, total, 0);
    keel_optimizer_set_learning_rate(state->optimizer, 0,
                                     CLOSING_RATE * training->learning_rate * (double)total /
                                         (double)steps);
    keel_trainer *trainer = keel_trainer_new(state->info->module, state->optimizer, loss, training);
    keel_trainer_set_eager(trainer, keel_flag_given(training, "--eager"));
    keel_trainer_set_accumulation(trainer, training->accumulate);
    keel_train(trainer, rows, NULL);
    keel_trainer_free(trainer);
    keel_loader_free(rows);
}

/* The latest evaluation was of the last step's weights. */
static void finish_model(keel_training *training, int64_t step) {
    const keel_transfer_state *state = keel_state_of(training);
    bool shifts = state->task.find_shift && training->valid_data,
         softens = step > 0 && !keel_regresses(state);
    if ((shifts || softens) && step != keel_trainer_progress(training->trainer)->step)
        keel_evaluate(training->trainer, training->valid_data, "valid");
    double softening = state->softening;
    keel_tensor *bias = keel_find_tensor(state->last_layer, "bias"),
                *shift = shifts ? state->task.find_shift(training, bias) : NULL;
    if (step == 0) {
        keel_assign(keel_find_tensor(state->last_layer, "weight"), state->whole_weight);
        keel_assign(bias, state->whole_bias);
    } else if (state->owns_held_out) {
        learn_held_out(training);
    }
    if (shift)
        keel_assign(bias, keel_add(keel_detach(bias), shift));
    if (step > 0)
        keel_scale_head(training, softening);
}

void keel_conclude_transfer(keel_training *training, int64_t step) {
    keel_transfer_state *state = keel_state_of(training);
    keel_context *context = training->context;
    if (step > 0)
        keel_note(context, "keeping the tuned model of step %" PRId64 "%s", step,
                  state->owns_held_out ? ", which now learns the held-out rows too" : "");
    else if (keel_total_steps(training) > 0)
        keel_note(context, "keeping the head alone, since tuning was not %sbetter",
                  training->margin > 0 ? "clearly " : "");
    keel_scope scope = keel_scope_begin(context);
    finish_model(training, step);
    keel_scope_end(scope);
    state->is_concluded = true;
    state->kept_step = step;
}
