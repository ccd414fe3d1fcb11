#include "recipes/supervised.h"

#include <math.h>
#include <string.h>

static keel_tensor *run_model(const keel_supervised *task, keel_module *model, keel_tensor *rows) {
    keel_tensor *inputs = keel_prepare_inputs(task->predictor, rows);
    return keel_forward(model, inputs && task->augment && keel_is_training(model)
                                   ? task->augment(task, inputs)
                                   : inputs);
}

static keel_tensor *classify(keel_trainer *trainer, keel_tensor *logits, keel_tensor *classes) {
    keel_tensor *correct = keel_eq(keel_argmax(logits, KEEL_AXES(-1), false), classes);
    keel_report_metric(trainer, "accuracy", keel_mean(correct, KEEL_ALL_AXES, false));
    keel_report_logits(trainer, logits, classes);
    return keel_cross_entropy(logits, classes);
}

/* The loss is on the scaled targets, and the metric in their own units. The largest deviation comes
 * in after the root, since the square of a target may be beyond an f32. */
static keel_tensor *regress(keel_trainer *trainer, const keel_supervised *task,
                            keel_tensor *outputs, keel_tensor *values) {
    const keel_module *model = keel_trainer_model(trainer);
    keel_tensor *targets = keel_prepare_targets(task->predictor, values);
    /* A validation row may lie so far from the training rows that its square is beyond an f32. */
    if (task->scores_in_f64 && !keel_is_training(model)) {
        outputs = keel_cast(outputs, KEEL_F64);
        targets = keel_cast(targets, KEEL_F64);
    }
    keel_tensor *errors = keel_mul(keel_sub(outputs, targets), task->deviation);
    keel_report_metric(trainer, "_squared_error",
                       keel_mean(keel_mul(errors, errors), KEEL_ALL_AXES, false));
    if (!keel_is_training(model)) {
        keel_tensor *own = keel_cast(values, keel_tensor_dtype(errors));
        keel_report_predictions(trainer, keel_add(own, keel_mul_scalar(errors, task->unit)), own);
    }
    return keel_mse_loss(outputs, targets);
}

keel_tensor *keel_score_outputs(keel_trainer *trainer, const keel_supervised *task,
                                keel_tensor *outputs, keel_tensor *targets) {
    return task->deviation ? regress(trainer, task, outputs, targets)
                           : classify(trainer, outputs, targets);
}

static keel_tensor *find_loss(keel_trainer *trainer, keel_module *model, keel_tensor *const *batch,
                              void *user) {
    return keel_score_outputs(trainer, user, run_model(user, model, batch[0]), batch[1]);
}

static double root_mean_square(const keel_trainer *trainer, void *user) {
    const keel_supervised *task = user;
    return task->unit * sqrt(keel_metric(trainer, "_squared_error"));
}

static void scale_errors(keel_context *context, const keel_dataset_info *data,
                         keel_supervised *task) {
    for (int64_t i = 0; i < data->output_count; i++)
        task->unit = fmax(task->unit, data->deviations[i]);
    keel_tensor *deviation =
        keel_to_device(keel_zeros(context, KEEL_F32, KEEL_SHAPE(data->output_count)), "cpu");
    float *values = (float *)keel_data(deviation);
    for (int64_t i = 0; values && i < data->output_count; i++)
        values[i] = (float)(data->deviations[i] / task->unit);
    task->deviation = keel_to_device(deviation, NULL);
    task->scores_in_f64 = strncmp(keel_context_device(context), "opencl", 6) != 0;
}

void keel_ready_scores(keel_training *training, const keel_dataset *data, keel_supervised *task) {
    const keel_dataset_info *info = keel_dataset_describe(data);
    if (info && info->deviations) {
        scale_errors(training->context, info, task);
        keel_derive_metric(training->trainer, "rmse", root_mean_square, task);
    }
}

void keel_train_supervised(keel_training *training, keel_dataset *data, json_t *model,
                           keel_supervised *task) {
    const keel_dataset_info *info = keel_dataset_describe(data);
    *task = (keel_supervised){.predictor = keel_build_model(training, data, model),
                              .augment = task->augment};
    if (!task->predictor)
        return;
    keel_suit_small_set(training, info->rows_before_split);
    keel_use_dataset(training, data);
    keel_module *module = keel_predictor_describe(task->predictor)->module;
    training->trainer =
        keel_trainer_new(module, keel_usual_optimizer(training, module), find_loss, task);
    keel_ready_scores(training, data, task);
}
