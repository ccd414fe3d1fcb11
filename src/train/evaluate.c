/* Evaluation, and the metrics that it leaves. */
#include "train/trainer.h"

#include <math.h>

/* Evaluation draws the same random numbers each time, from streams that training never reaches. */
#define FIRST_STREAM ((uint64_t)1 << 62)

static keel_metric_value *find_metric(const keel_trainer *trainer, const char *name) {
    for (int64_t i = 0; trainer && name && i < trainer->metrics.count; i++)
        if (strcmp(trainer->metrics.items[i].name, name) == 0)
            return &trainer->metrics.items[i];
    return NULL;
}

bool keel_keep_metric(keel_trainer *trainer, const char *prefix, const char *name, double value) {
    keel_context *context = trainer->object.context;
    name = keel_intern_joined(&context->memory, &context->names, prefix, '_', name);
    keel_metric_value *metric = find_metric(trainer, name);
    if (metric)
        metric->value = value;
    return metric || (name && KEEL_PUSH(&context->memory, &trainer->metrics,
                                        (keel_metric_value){name, value}));
}

bool keel_derive_metric(keel_trainer *trainer, const char *name, keel_metric_function function,
                        void *user) {
    keel_context *context = keel_usable_trainer(trainer);
    if (!context || !name || !function)
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                           "derive_metric: the name or the function is NULL");
    name = keel_intern(&context->memory, &context->names, name);
    return name && KEEL_PUSH(&context->memory, &trainer->derivations,
                             (keel_derivation){name, function, user});
}

static void keep_metrics(keel_trainer *trainer, const char *prefix, const keel_tally *figures) {
    for (int figure = KEEL_FIGURE_LOSS; figure < trainer->figure_count; figure++)
        if (*trainer->figure_names[figure] != '_')
            keel_keep_metric(trainer, prefix, trainer->figure_names[figure],
                             keel_tally_mean(figures[figure]));
    trainer->evaluation = figures;
    for (int64_t i = 0; i < trainer->derivations.count; i++) {
        keel_derivation derivation = trainer->derivations.items[i];
        keel_keep_metric(trainer, prefix, derivation.name,
                         derivation.function(trainer, derivation.user));
    }
    trainer->evaluation = NULL;
}

static void score(keel_trainer *trainer, keel_loader *data, keel_batch *batch) {
    keel_context *context = trainer->object.context;
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *carries[KEEL_MAX_CARRIES];
    for (int i = 0; i < trainer->carry_count; i++) {
        keel_view like = trainer->carries[i]->view;
        like.shape.sizes[0] = keel_smaller(data->settings.batch_size, data->rows);
        carries[i] = keel_zeros(context, like.dtype, like.shape.rank, like.shape.sizes);
    }
    batch->carries = carries;
    keel_loader_seek(data, 0, 0);
    keel_begin_scores(trainer);
    while (keel_next_batch(trainer, data, batch))
        keel_run_batch(trainer, batch);
    keel_sum_figures(trainer, batch);
    keel_end_scores(trainer);
    batch->carries = NULL;
    keel_scope_end(scope);
}

bool keel_evaluate(keel_trainer *trainer, keel_loader *data, const char *prefix) {
    keel_context *context = keel_usable_trainer(trainer);
    if (!context || !keel_check_loader("evaluate", trainer, data) || !prefix)
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT, "evaluate: the prefix is NULL");
    keel_join_ranks(trainer, false);
    keel_share_buffers(trainer);
    bool was_enabled = keel_set_grad_enabled(context, false);
    uint64_t next_stream = context->random.next_stream;
    context->random.next_stream = FIRST_STREAM;
    keel_suspend_training(trainer->model, true);
    keel_batch batch = {.count = keel_loader_tensor_count(data)};
    keel_phase_begin(context, "evaluate");
    score(trainer, data, &batch);
    keel_range_end(context);
    keel_suspend_training(trainer->model, false);
    context->random.next_stream = next_stream;
    keel_set_grad_enabled(context, was_enabled);
    if (keel_usable(context))
        keep_metrics(trainer, prefix, batch.figures);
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
    for (int figure = KEEL_FIGURE_LOSS;
         trainer && trainer->evaluation && name && figure < trainer->figure_count; figure++)
        if (strcmp(trainer->figure_names[figure], name) == 0)
            return keel_tally_mean(trainer->evaluation[figure]);
    const keel_metric_value *metric = find_metric(trainer, name);
    return metric ? metric->value : NAN;
}
