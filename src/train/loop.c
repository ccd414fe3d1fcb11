/* The training loop. */
#include "base/clock.h"
#include "base/options.h"
#include "train/trainer.h"

static const keel_train_options default_options = {.epochs = 1};

typedef struct run {
    keel_trainer *trainer;
    keel_loader *data;
    keel_train_options settings;
    int64_t batches; /* in an epoch */
    double began;
    keel_tally tally; /* since the last evaluation */
} run;

void keel_train_options_init(keel_train_options *options, size_t size) {
    keel_options_init(options, size, &default_options, sizeof default_options);
}

/* Returns whether the run goes on. */
static bool announce(run *self, keel_train_event event) {
    keel_trainer *trainer = self->trainer;
    trainer->progress.seconds = keel_seconds() - self->began;
    return keel_usable(trainer->object.context) &&
           (!self->settings.hook ||
            self->settings.hook(trainer, event, &trainer->progress, self->settings.hook_user));
}

static bool take_step(run *self) {
    keel_trainer *trainer = self->trainer;
    keel_progress *progress = &trainer->progress;
    keel_tensor *batch[KEEL_MAX_BATCH_TENSORS];
    double start = keel_seconds();
    /* Each epoch's start, and the end of the run, catch what the step's own rechecks fall between.
     * The very last batch may be a short one, with a plan of its own. */
    if (progress->step % self->batches == 0 || progress->total_steps - progress->step <= 2)
        keel_step_recheck(trainer->steps[true]);
    /* The position follows from the step alone, whatever a hook has done with the loader. */
    keel_loader_seek(self->data, progress->step / self->batches, progress->step % self->batches);
    if (!keel_loader_next(self->data, batch) ||
        !keel_run_batch(trainer, batch, keel_loader_tensors(self->data), true, &self->tally))
        return false;
    keel_timings_add(&trainer->timings, keel_seconds() - start);
    progress->epoch = progress->step++ / self->batches + 1;
    progress->samples += keel_size(batch[0], 0);
    progress->train_loss = keel_tally_mean(&self->tally, KEEL_FIGURE_LOSS);
    if (keel_scaler_is_on(&trainer->optimizer->scaler)) {
        progress->skipped_steps = keel_optimizer_skipped_steps(trainer->optimizer);
        progress->loss_scale = keel_optimizer_loss_scale(trainer->optimizer);
    }
    return announce(self, KEEL_EVENT_STEP);
}

static bool evaluate(run *self) {
    if (self->settings.valid)
        keel_evaluate(self->trainer, self->settings.valid, "valid");
    self->tally = (keel_tally){0};
    return announce(self, KEEL_EVENT_EVALUATED);
}

static bool plan(run *self) {
    keel_context *context = self->trainer->object.context;
    keel_progress *progress = &self->trainer->progress;
    int64_t total = self->settings.steps;
    if (!keel_check_loader("train", self->trainer, self->data) || self->batches == 0)
        return false;
    if (total < 0 || self->settings.epochs < 0 ||
        (total == 0 && __builtin_mul_overflow(self->settings.epochs, self->batches, &total)))
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                           "train: %" PRId64 " epochs or %" PRId64 " steps is out of range",
                           self->settings.epochs, self->settings.steps);
    progress->total_steps = total;
    progress->total_epochs = keel_divide_up(total, self->batches);
    return true;
}

bool keel_train(keel_trainer *trainer, keel_loader *data, const keel_train_options *options) {
    keel_context *context = trainer ? trainer->object.context : NULL;
    run self = {.trainer = trainer,
                .data = data,
                .settings = default_options,
                .batches = keel_loader_batches(data),
                .began = keel_seconds()};
    if (!keel_usable(context) ||
        !keel_options_read(&context->error, "keel_train_options", &self.settings,
                           sizeof self.settings, options) ||
        !plan(&self))
        return false;
    const keel_progress *progress = &trainer->progress;
    keel_object_hold(trainer); /* A hook may free it. */
    if (!keel_is_training(trainer->model))
        keel_set_training(trainer->model, true);
    for (bool going = true; going && progress->step < progress->total_steps;) {
        going = take_step(&self);
        if (!going || progress->step % self.batches == 0 || progress->step == progress->total_steps)
            going &= evaluate(&self);
    }
    keel_set_training(trainer->model, false);
    keel_object_release(trainer);
    return keel_synchronize(context);
}
