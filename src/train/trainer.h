/* The inside of a trainer. */
#ifndef KEEL_TRAIN_TRAINER_H
#define KEEL_TRAIN_TRAINER_H

#include "loaders/loader.h"
#include "nn/statistics.h"
#include "observe/timings.h"
#include "runs/checkpoint.h"

/* The outputs of a step. First come its figures: the count that its means are over, its loss, and
 * its metrics. Then the next carried state, the count of all the parts so far, and the rows to
 * score. */
enum {
    KEEL_FIGURE_COUNT,
    KEEL_FIGURE_LOSS,
    KEEL_MAX_FIGURES = 16,
    KEEL_MAX_CARRIES = 8,
    KEEL_OUTPUT_CARRY = KEEL_MAX_FIGURES,
    KEEL_OUTPUT_COUNTED = KEEL_OUTPUT_CARRY + KEEL_MAX_CARRIES,
    KEEL_OUTPUT_PREDICTIONS,
    KEEL_OUTPUT_TARGETS,
    KEEL_OUTPUTS
};

enum {
    KEEL_MAX_PHASES = 8,
    KEEL_MOST_PLANS = 24 /* of a duty: enough for batches that are bucketed by length */
};

/* What is done with a loss function. Each is a step of its own. */
typedef enum keel_role {
    KEEL_ROLE_EVALUATE,
    KEEL_ROLE_WHOLE,     /* trains on a whole batch */
    KEEL_ROLE_PART,      /* only adds to the gradients */
    KEEL_ROLE_LAST_PART, /* adds to them, and updates */
    KEEL_ROLES
} keel_role;

typedef struct keel_duty {
    struct keel_phase *phase;
    keel_role role;
    keel_step *step; /* made when first needed */
    int batch_tensors;
    bool needs_count; /* its batch is packed, so no axis tells how many items it has */
} keel_duty;

/* An optimizer with its loss function. */
typedef struct keel_phase {
    keel_trainer *trainer;
    keel_optimizer *optimizer;
    keel_loss_function loss;
    void *user;
    int figure; /* under which its loss is tallied */
    keel_duty duties[KEEL_ROLES];
    keel_statistics statistics; /* of the parts of a batch */
} keel_phase;

/* A mean over several batches. A checkpoint holds it as two values. */
typedef struct keel_tally {
    double sum, weight;
} keel_tally;

typedef struct keel_metric_value {
    const char *name;
    double value;
} keel_metric_value;

typedef struct keel_derivation {
    const char *name;
    keel_metric_function function;
    void *user;
} keel_derivation;

struct keel_trainer {
    keel_object object;
    keel_module *model;
    keel_checkpoint *checkpoint;
    int phase_count, carry_count;
    keel_phase phases[KEEL_MAX_PHASES];
    keel_tensor *carries[KEEL_MAX_CARRIES];
    bool eager, rechecks;
    int64_t parts;          /* that a batch is cut into */
    keel_storage *arena;    /* for the plans of all its steps; or NULL */
    keel_duty *last_update; /* of the first phase; or NULL */

    int figure_count;
    const char *figure_names[KEEL_MAX_FIGURES];
    keel_tensor **reported; /* while a loss function runs: the step's outputs */

    keel_tally tallies[KEEL_MAX_FIGURES]; /* of the training losses since the last evaluation */
    int64_t evaluated_at;                 /* the step of that evaluation */
    const keel_tally *evaluation;         /* while metrics are derived from it */
    KEEL_ARRAY(keel_derivation) derivations;
    KEEL_ARRAY(keel_metric_value) metrics;
    keel_scorer *scorer;     /* or NULL */
    bool has_spoiled_scores; /* by a value that is not finite */
    keel_progress progress;
    keel_tensor *fraction;
    keel_timings timings;
    keel_estimate estimate;
    keel_tensor *own_rows; /* f32, once it has joined other ranks: its share of the batch */
};

static inline keel_context *keel_usable_trainer(const keel_trainer *trainer) {
    return trainer && keel_usable(trainer->object.context) ? trainer->object.context : NULL;
}

/* A batch on its way through the loss functions. */
typedef struct keel_batch {
    keel_loader *loader;
    keel_tensor *tensors[KEEL_MAX_BATCH_TENSORS];
    int count;
    bool trains;
    keel_batch_share share;
    keel_tensor *const *carries;          /* which it moves on */
    keel_tally figures[KEEL_MAX_FIGURES]; /* which it adds to */
} keel_batch;

bool keel_run_batch(keel_trainer *trainer, keel_batch *batch);

/* How many parts the batch is cut into, and the rows of one. */
int64_t keel_count_parts(const keel_trainer *trainer, const keel_batch *batch);
keel_range keel_rows_of_part(const keel_trainer *trainer, const keel_batch *batch, int64_t part);

/* Fills `inputs` with a duty's tensors for those rows, in the current scope. Returns how many. */
int keel_cut_part(const keel_trainer *trainer, const keel_batch *batch, keel_range rows,
                  keel_tensor **inputs);

/* The function of a duty's step, whose `user` is the duty. */
void keel_run_duty(keel_tensor *const *inputs, keel_tensor **outputs, void *user);

/* ranks.c. All ranks call these together, and with one rank they add nothing. The first gives them
 * rank 0's model, once; the second its buffers. */
void keel_join_ranks(keel_trainer *trainer, bool shards);
void keel_share_buffers(keel_trainer *trainer);

/* Loads this rank's share. The second then makes the figures those of the whole. */
bool keel_next_batch(keel_trainer *trainer, keel_loader *data, keel_batch *batch);
bool keel_sum_figures(keel_trainer *trainer, keel_batch *batch);

bool keel_all_go_on(keel_trainer *trainer, bool goes_on);

/* The number of the figure of that name, which is added if it is new; or -1 after an error. */
int keel_find_figure(keel_trainer *trainer, const char *call, const char *name);

static inline double keel_tally_mean(keel_tally tally) {
    return tally.sum / tally.weight;
}

/* scores.c. An evaluation calls each in turn, the second for every step. All ranks call the last
 * together. */
void keel_begin_scores(keel_trainer *trainer);
void keel_take_scored_rows(keel_trainer *trainer, keel_tensor *predictions, keel_tensor *targets);
void keel_end_scores(keel_trainer *trainer);

/* Keeps a value as the metric PREFIX_NAME. */
bool keel_keep_metric(keel_trainer *trainer, const char *prefix, const char *name, double value);

/* Raises an error unless the loader is of the trainer's context, and gives at least one batch. */
bool keel_check_loader(const char *call, const keel_trainer *trainer, const keel_loader *data);

#endif
