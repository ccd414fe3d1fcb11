#include "recipes/supervised.h"

#include <math.h>

static keel_tensor *run_model(const keel_supervised *task, keel_module *model, keel_tensor *rows) {
    keel_tensor *inputs = keel_prepare_inputs(task->predictor, rows);
    return keel_forward(model, inputs && task->augment && keel_is_training(model)
                                   ? task->augment(task, inputs)
                                   : inputs);
}

static keel_tensor *classify(keel_trainer *trainer, keel_module *model, keel_tensor *const *batch,
                             void *user) {
    const keel_supervised *task = user;
    keel_tensor *logits = run_model(task, model, batch[0]);
    keel_tensor *correct = keel_eq(keel_argmax(logits, KEEL_AXES(-1), false), batch[1]);
    keel_report_metric(trainer, "accuracy", keel_mean(correct, KEEL_ALL_AXES, false));
    return keel_cross_entropy(logits, batch[1]);
}

/* The loss is on the scaled targets, and the metric in their own units. The largest deviation comes
 * in after the root, since the square of a target may be beyond an f32. */
static keel_tensor *regress(keel_trainer *trainer, keel_module *model, keel_tensor *const *batch,
                            void *user) {
    const keel_supervised *task = user;
    keel_tensor *outputs = run_model(task, model, batch[0]);
    keel_tensor *targets = keel_prepare_targets(task->predictor, batch[1]);
    /* A held-out row may lie so far from the training rows that its square is beyond an f32. */
    if (task->scores_in_f64 && !keel_is_training(model)) {
        outputs = keel_cast(outputs, KEEL_F64);
        targets = keel_cast(targets, KEEL_F64);
    }
    keel_tensor *errors = keel_mul(keel_sub(outputs, targets), task->deviation);
    keel_report_metric(trainer, "_squared_error",
                       keel_mean(keel_mul(errors, errors), KEEL_ALL_AXES, false));
    return keel_mse_loss(outputs, targets);
}

static double root_mean_square(const keel_trainer *trainer, void *user) {
    const keel_supervised *task = user;
    return task->unit * sqrt(keel_metric(trainer, "_squared_error"));
}

static void read_deviation(const keel_labelled *labelled, keel_supervised *task) {
    const json_t *list = keel_described(labelled->description, "outputs", "deviation");
    if (!list)
        return;
    for (size_t i = 0; i < json_array_size(list); i++)
        task->unit = fmax(task->unit, json_number_value(json_array_get(list, i)));
    keel_tensor *deviation = keel_to_device(
        keel_zeros(labelled->context, KEEL_F32, KEEL_SHAPE((int64_t)json_array_size(list))), "cpu");
    float *values = (float *)keel_data(deviation);
    for (size_t i = 0; values && i < json_array_size(list); i++)
        values[i] = (float)(json_number_value(json_array_get(list, i)) / task->unit);
    task->deviation = keel_to_device(deviation, NULL);
}

void keel_train_supervised(const keel_labelled *labelled, keel_optimizer *optimizer,
                           keel_supervised *task) {
    *task = (keel_supervised){labelled->predictor, .augment = task->augment};
    read_deviation(labelled, task);
    task->scores_in_f64 = strncmp(keel_context_device(labelled->context), "opencl", 6) != 0;
    keel_trainer *trainer = keel_trainer_new(keel_predictor_describe(labelled->predictor)->module,
                                             optimizer, task->deviation ? regress : classify, task);
    if (task->deviation)
        keel_derive_metric(trainer, "rmse", root_mean_square, task);
    labelled->training->trainer = trainer;
}
