/* The loss and the metrics of a model that classifies or regresses labelled data. */
#ifndef KEEL_CLI_RECIPES_SUPERVISED_H
#define KEEL_CLI_RECIPES_SUPERVISED_H

#include "data/labelled.h"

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

/* Makes the training's trainer, with cross-entropy and "accuracy", or squared error and "rmse".
 * `task` must last as long as it does. */
void keel_train_supervised(const keel_labelled *labelled, keel_optimizer *optimizer,
                           keel_supervised *task);

#endif
