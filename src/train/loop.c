/* The training loop. */
#include "base/options.h"
#include "nn/shards.h"
#include "observe/profiler.h"
#include "os/clock.h"
#include "train/trainer.h"

static const keel_train_options default_options = {.epochs = 1};

typedef struct run {
    keel_trainer *trainer;
    keel_loader *data;
    keel_train_options settings;
    int64_t batches; /* in an epoch */
    double began;
    double stepping, waiting; /* seconds in training steps, and of those for other ranks */
} run;

void keel_train_options_init(keel_train_options *options, size_t size) {
    keel_options_init(options, size, &default_options, sizeof default_options);
}

/* Returns whether the run goes on. */
static bool announce(run *self, keel_train_event event) {
    keel_trainer *trainer = self->trainer;
    trainer->progress.seconds = keel_seconds() - self->began;
    return keel_all_go_on(trainer, keel_usable(trainer->object.context) &&
                                       (!self->settings.hook ||
                                        self->settings.hook(trainer, event, &trainer->progress,
                                                            self->settings.hook_user)));
}

static void note_scaling(keel_trainer *trainer) {
    keel_progress *progress = &trainer->progress;
    progress->skipped_steps = 0;
    for (int i = trainer->phase_count - 1; i >= 0; i--) {
        keel_optimizer *optimizer = trainer->phases[i].optimizer;
        if (keel_scaler_is_on(&optimizer->scaler))
            progress->skipped_steps += keel_optimizer_skipped_steps(optimizer);
        progress->loss_scale = keel_optimizer_loss_scale(optimizer);
    }
}

static void note_fraction(const keel_trainer *trainer) {
    const keel_progress *progress = &trainer->progress;
    float fraction = progress->step < progress->total_steps
                         ? (float)progress->step / (float)progress->total_steps
                         : 1;
    keel_tensor_write(trainer->fraction, &fraction);
}

static void note_step(run *self, const keel_batch *batch) {
    keel_trainer *trainer = self->trainer;
    keel_progress *progress = &trainer->progress;
    for (int figure = KEEL_FIGURE_LOSS; figure < trainer->figure_count; figure++) {
        trainer->tallies[figure].sum += batch->figures[figure].sum;
        trainer->tallies[figure].weight += batch->figures[figure].weight;
    }
    progress->epoch = progress->step++ / self->batches + 1;
    progress->samples += batch->share.rows;
    progress->items += batch->share.items;
    progress->loss = keel_tally_mean(batch->figures[KEEL_FIGURE_LOSS]);
    progress->train_loss = keel_tally_mean(trainer->tallies[KEEL_FIGURE_LOSS]);
    note_scaling(trainer);
    note_fraction(trainer);
}

static void clear_carries(const keel_trainer *trainer) {
    keel_scope scope = keel_scope_begin(trainer->object.context);
    for (int i = 0; i < trainer->carry_count; i++)
        keel_assign(trainer->carries[i], keel_integer(trainer->object.context, 0));
    keel_scope_end(scope);
}

static bool take_step(run *self) {
    keel_trainer *trainer = self->trainer;
    int64_t step = trainer->progress.step;
    const keel_ranks *ranks = &trainer->object.context->ranks;
    keel_profiler_begin_step(trainer->object.context->profiler);
    double start = keel_seconds(), waited = ranks->waited;
    if (step % self->batches == 0)
        clear_carries(trainer);
    /* A replay does not call the optimizer, which would do this. */
    for (int i = 0; i < trainer->phase_count; i++)
        keel_drop_gathered_state(trainer->phases[i].optimizer);
    /* The position follows from the step alone, whatever a hook has done with the loader. */
    keel_loader_seek(self->data, step / self->batches, step % self->batches);
    keel_batch batch = {
        .count = keel_loader_tensor_count(self->data), .trains = true, .carries = trainer->carries};
    keel_range_begin(trainer->object.context, "load a batch");
    bool has_batch = keel_next_batch(trainer, self->data, &batch);
    keel_range_end(trainer->object.context);
    if (!has_batch || !keel_run_batch(trainer, &batch) || !keel_sum_figures(trainer, &batch))
        return false;
    double seconds = keel_seconds() - start;
    keel_timings_add(&trainer->timings, seconds);
    self->stepping += seconds;
    self->waiting += ranks->waited - waited;
    trainer->progress.waiting_share = self->waiting / self->stepping;
    note_step(self, &batch);
    keel_profiler_end_step(trainer->object.context->profiler);
    return announce(self, KEEL_EVENT_STEP);
}

/* A run that was saved or stopped just before an evaluation starts with it. */
static bool evaluation_is_due(const run *self) {
    const keel_progress *progress = &self->trainer->progress;
    return progress->step != self->trainer->evaluated_at &&
           (progress->step % self->batches == 0 || progress->step == progress->total_steps);
}

static bool evaluate(run *self) {
    keel_trainer *trainer = self->trainer;
    if (!self->settings.valid)
        keel_share_buffers(trainer);
    if (self->settings.valid && !keel_evaluate(trainer, self->settings.valid, "valid"))
        return false;
    for (int i = 1; i < trainer->phase_count; i++) {
        int figure = trainer->phases[i].figure;
        if (!keel_keep_metric(trainer, "train", trainer->figure_names[figure],
                              keel_tally_mean(trainer->tallies[figure])))
            return false;
    }
    memset(trainer->tallies, 0, sizeof trainer->tallies);
    trainer->evaluated_at = trainer->progress.step;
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
    progress->epoch = keel_divide_up(progress->step, self->batches);
    note_scaling(self->trainer);
    note_fraction(self->trainer);
    return true;
}

bool keel_train(keel_trainer *trainer, keel_loader *data, const keel_train_options *options) {
    keel_context *context = trainer ? trainer->object.context : NULL;
    run self = {.trainer = trainer,
                .data = data,
                .settings = default_options,
                .batches = keel_loader_batch_count(data),
                .began = keel_seconds()};
    if (!keel_usable(context) ||
        !keel_options_read(&context->error, "keel_train_options", &self.settings,
                           sizeof self.settings, options) ||
        !plan(&self))
        return false;
    const keel_progress *progress = &trainer->progress;
    trainer->progress.items = 0;
    keel_object_hold(trainer); /* A hook may free it. */
    keel_join_ranks(trainer, self.settings.shards != 0);
    if (!keel_is_training(trainer->model))
        keel_resume_training(trainer->model);
    for (bool going = true; going;)
        going = evaluation_is_due(&self)
                    ? evaluate(&self)
                    : progress->step < progress->total_steps && take_step(&self);
    keel_share_buffers(trainer);
    keel_pause_training(trainer->model);
    keel_object_release(trainer);
    return keel_barrier(context);
}
