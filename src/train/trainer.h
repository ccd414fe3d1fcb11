/* The inside of a trainer. */
#ifndef KEEL_TRAIN_TRAINER_H
#define KEEL_TRAIN_TRAINER_H

#include "nn/optimizer.h"
#include "train/timings.h"

/* A batch gives the count that its means are over, its loss, and then its metrics. */
enum {
    KEEL_FIGURE_COUNT,
    KEEL_FIGURE_LOSS,
    KEEL_MAX_FIGURES = 16
};

enum {
    KEEL_MAX_BATCH_TENSORS = 16
};

typedef struct keel_metric_value {
    const char *name;
    double value;
} keel_metric_value;

/* Means over several batches, as weighted sums and their weights. */
typedef struct keel_tally {
    double sums[KEEL_MAX_FIGURES], weights[KEEL_MAX_FIGURES];
} keel_tally;

struct keel_trainer {
    keel_object object;
    keel_module *model;
    keel_optimizer *optimizer;
    keel_loss_function loss;
    void *user;

    bool eager;
    keel_step *steps[2]; /* for evaluation, and for training; made when first needed */
    int step_inputs[2];

    int figure_count;
    const char *figure_names[KEEL_MAX_FIGURES];
    keel_tensor **reported; /* while the loss function runs: the batch's figures */

    KEEL_ARRAY(keel_metric_value) metrics;
    keel_progress progress;
    keel_timings timings;
};

/* Runs the loss function on a batch, trains on it if asked, and adds its figures to the tally. */
bool keel_run_batch(keel_trainer *trainer, keel_tensor *const *batch, int count, bool training,
                    keel_tally *tally);

static inline double keel_tally_mean(const keel_tally *tally, int figure) {
    return tally->sums[figure] / tally->weights[figure];
}

/* Raises an error unless the loader is of the trainer's context, and gives at least one batch. */
bool keel_check_loader(const char *call, const keel_trainer *trainer, const keel_loader *data);

#endif
