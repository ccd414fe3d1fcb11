/* A trainer, and what it does with one batch. */
#include "train/trainer.h"

#include "graph/graph.h"

#include <math.h>
#include <string.h>

static void clear_trainer(keel_object *object) {
    keel_trainer *trainer = (keel_trainer *)object;
    for (int i = 0; i < KEEL_COUNT(trainer->steps); i++)
        keel_object_release(trainer->steps[i]);
    keel_object_release(trainer->model);
    keel_object_release(trainer->optimizer);
    keel_free(&object->context->memory, trainer->metrics.items);
}

keel_trainer *keel_trainer_new(keel_module *model, keel_optimizer *optimizer,
                               keel_loss_function loss, void *user) {
    keel_context *context = keel_usable_module(model);
    if (!context || keel_usable_optimizer(optimizer) != context || !loss)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                         "trainer: needs a loss function, and an optimiser of the model's context");
    keel_trainer *trainer = keel_object_new(context, sizeof *trainer, clear_trainer);
    if (!trainer)
        return NULL;
    keel_object_hold(trainer->model = model);
    keel_object_hold(trainer->optimizer = optimizer);
    trainer->loss = loss;
    trainer->user = user;
    trainer->figure_names[KEEL_FIGURE_LOSS] = "loss";
    trainer->figure_count = KEEL_FIGURE_LOSS + 1;
    trainer->progress.train_loss = NAN;
    trainer->progress.loss_scale = 1;
    return trainer;
}

void keel_trainer_free(keel_trainer *trainer) {
    keel_object_disown(trainer);
}

static void report(const char *call, keel_trainer *trainer, int figure, keel_tensor *value) {
    keel_context *context = trainer->object.context;
    if (!trainer->reported)
        keel_raise(context, KEEL_ERROR_STATE, "%s: only the loss function may call it", call);
    else if (keel_tensor_context(value) != context || keel_numel(value) != 1)
        keel_raise(context, KEEL_ERROR_SHAPE, "%s: needs a tensor of one element, not %s", call,
                   value ? KEEL_SHOW(&value->view.shape) : "NULL");
    else
        keel_replace(&trainer->reported[figure], keel_detach(value));
}

void keel_report_count(keel_trainer *trainer, keel_tensor *count) {
    if (trainer)
        report("report_count", trainer, KEEL_FIGURE_COUNT, count);
}

void keel_report_metric(keel_trainer *trainer, const char *name, keel_tensor *mean) {
    keel_context *context = trainer ? trainer->object.context : NULL;
    if (!name || strcmp(name, "loss") == 0)
        keel_raise(context, KEEL_ERROR_ARGUMENT, "report_metric: needs a name other than \"loss\"");
    name = keel_usable(context) ? keel_intern(&context->memory, &context->names, name) : NULL;
    if (!name)
        return;
    int figure = KEEL_FIGURE_LOSS + 1;
    while (figure < trainer->figure_count && trainer->figure_names[figure] != name)
        figure++;
    if (figure == KEEL_MAX_FIGURES) {
        keel_raise(context, KEEL_ERROR_ARGUMENT,
                   "report_metric: \"%s\" is one more than the %d metrics that a trainer keeps",
                   name, KEEL_MAX_FIGURES - KEEL_FIGURE_LOSS - 1);
        return;
    }
    trainer->figure_names[figure] = name;
    trainer->figure_count += figure == trainer->figure_count;
    report("report_metric", trainer, figure, mean);
}

/* Fills `figures` with tensors of the current scope, or NULL for those not reported. */
static void compute_figures(keel_trainer *trainer, keel_tensor *const *batch, bool training,
                            keel_tensor **figures) {
    keel_tensor *reported[KEEL_MAX_FIGURES] = {0};
    trainer->reported = reported;
    keel_tensor *loss = trainer->loss(trainer, trainer->model, batch, trainer->user);
    report("the loss function", trainer, KEEL_FIGURE_LOSS, loss);
    trainer->reported = NULL;
    if (training)
        keel_minimize(trainer->optimizer, loss);
    for (int figure = 0; figure < KEEL_MAX_FIGURES; figure++) {
        /* Training keeps no metrics. */
        figures[figure] = training && figure > KEEL_FIGURE_LOSS ? NULL : keel_own(reported[figure]);
        keel_release(reported[figure]);
    }
}

static void evaluation_step(keel_tensor *const *batch, keel_tensor **figures, void *trainer) {
    compute_figures(trainer, batch, false, figures);
}

static void training_step(keel_tensor *const *batch, keel_tensor **figures, void *trainer) {
    compute_figures(trainer, batch, true, figures);
}

static keel_step *step_for(keel_trainer *trainer, int count, bool training) {
    keel_step **step = &trainer->steps[training];
    if (*step && trainer->step_inputs[training] == count)
        return *step;
    keel_step_options options;
    keel_step_options_init(&options, sizeof options);
    options.eager = trainer->eager;
    keel_object_release(*step);
    *step = keel_step_new(trainer->object.context, training ? training_step : evaluation_step,
                          trainer, count, KEEL_MAX_FIGURES, &options);
    keel_object_hold(*step);
    keel_object_disown(*step);
    trainer->step_inputs[training] = count;
    return *step;
}

void keel_trainer_set_eager(keel_trainer *trainer, bool eager) {
    if (!trainer || trainer->eager == eager)
        return;
    trainer->eager = eager;
    trainer->step_inputs[0] = trainer->step_inputs[1] = 0;
}

keel_step *keel_trainer_step(const keel_trainer *trainer) {
    return trainer ? trainer->steps[true] : NULL;
}

bool keel_run_batch(keel_trainer *trainer, keel_tensor *const *batch, int count, bool training,
                    keel_tally *tally) {
    keel_context *context = trainer->object.context;
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *figures[KEEL_MAX_FIGURES] = {0};
    keel_step_run(step_for(trainer, count, training), batch, figures);
    double items = figures[KEEL_FIGURE_COUNT] ? keel_item(figures[KEEL_FIGURE_COUNT])
                                              : (double)keel_size(batch[0], 0);
    for (int figure = KEEL_FIGURE_LOSS; figure < KEEL_MAX_FIGURES && items > 0; figure++) {
        if (figures[figure]) {
            tally->sums[figure] += items * keel_item(figures[figure]);
            tally->weights[figure] += items;
        }
    }
    keel_scope_end(scope);
    return keel_usable(context);
}

const keel_progress *keel_trainer_progress(const keel_trainer *trainer) {
    if (trainer && trainer->object.context->tracing)
        trainer->object.context->tracing->follows_progress = true;
    return trainer ? &trainer->progress : NULL;
}

double keel_trainer_step_ms(const keel_trainer *trainer) {
    return trainer ? 1e3 * keel_timings_median(&trainer->timings) : NAN;
}

bool keel_check_loader(const char *call, const keel_trainer *trainer, const keel_loader *data) {
    keel_context *context = trainer->object.context;
    if (!data || ((const keel_object *)data)->context != context)
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                           "%s: the loader is NULL, or belongs to another context", call);
    return keel_loader_batches(data) > 0 ||
           KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT, "%s: the loader gives no batch", call);
}
