/* Evaluation, and the metrics that it leaves. */
#include "train/trainer.h"

#include <math.h>
#include <string.h>

static keel_metric_value *find_metric(const keel_trainer *trainer, const char *name) {
    for (int64_t i = 0; trainer && name && i < trainer->metrics.count; i++)
        if (strcmp(trainer->metrics.items[i].name, name) == 0)
            return &trainer->metrics.items[i];
    return NULL;
}

static bool keep_metric(keel_trainer *trainer, const char *prefix, const char *figure,
                        double value) {
    keel_context *context = trainer->object.context;
    const char *name = keel_intern_joined(&context->memory, &context->names, prefix, '_', figure);
    keel_metric_value *metric = find_metric(trainer, name);
    if (metric)
        metric->value = value;
    return metric || (name && KEEL_PUSH(&context->memory, &trainer->metrics,
                                        (keel_metric_value){name, value}));
}

bool keel_evaluate(keel_trainer *trainer, keel_loader *data, const char *prefix) {
    keel_context *context = trainer ? trainer->object.context : NULL;
    if (!keel_usable(context) || !keel_check_loader("evaluate", trainer, data) || !prefix)
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT, "evaluate: the prefix is NULL");
    bool was_enabled = keel_set_grad_enabled(context, false);
    keel_suspend_training(trainer->model, true);
    keel_tally tally = {0};
    keel_tensor *batch[KEEL_MAX_BATCH_TENSORS];
    keel_loader_seek(data, 0, 0);
    keel_step_recheck(trainer->steps[false]);
    while (keel_loader_next(data, batch))
        keel_run_batch(trainer, batch, keel_loader_tensors(data), false, &tally);
    keel_suspend_training(trainer->model, false);
    keel_set_grad_enabled(context, was_enabled);
    for (int figure = KEEL_FIGURE_LOSS; figure < trainer->figure_count && keel_usable(context);
         figure++)
        keep_metric(trainer, prefix, trainer->figure_names[figure],
                    keel_tally_mean(&tally, figure));
    return keel_usable(context);
}

int keel_metric_count(const keel_trainer *trainer) {
    return trainer ? (int)trainer->metrics.count : 0;
}

const char *keel_metric_name(const keel_trainer *trainer, int index) {
    return index >= 0 && index < keel_metric_count(trainer) ? trainer->metrics.items[index].name
                                                            : NULL;
}

double keel_metric(const keel_trainer *trainer, const char *name) {
    const keel_metric_value *metric = find_metric(trainer, name);
    return metric ? metric->value : NAN;
}
