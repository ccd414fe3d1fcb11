/* The loss and the metrics of a model that classifies or regresses labelled data. */
#ifndef KEEL_CLI_RECIPES_SUPERVISED_H
#define KEEL_CLI_RECIPES_SUPERVISED_H

#include "recipes/recipes.h"

typedef struct keel_supervised {
    keel_predictor *predictor;
    /* The largest deviation of the targets that are regressed, and each one's share of it. The
     * second is NULL for classes. */
    double unit;
    keel_tensor *deviation;
    bool scores_in_f64; /* which OpenCL does not promise */
    /* Changes the prepared inputs of a training batch; or NULL. The recipe sets it. */
    keel_tensor *(*augment)(const struct keel_supervised *task, keel_tensor *inputs);
} keel_supervised;

/* Builds the model that `model` describes, which it takes over, and makes the training's loaders
 * and trainer: with cross-entropy and "accuracy", or squared error and "rmse". `task` must last as
 * long as the trainer does. */
void keel_train_supervised(keel_training *training, keel_dataset *data, json_t *model,
                           keel_supervised *task);

/* For a recipe that makes its own trainer. It calls the first once it has that and the task's
 * predictor. The second gives the loss of a batch's outputs, and reports those metrics. */
void keel_ready_scores(keel_training *training, const keel_dataset *data, keel_supervised *task);
keel_tensor *keel_score_outputs(keel_trainer *trainer, const keel_supervised *task,
                                keel_tensor *outputs, keel_tensor *targets);

#endif
