/* The training loop: epochs, evaluation, metrics and a progress hook around your loss function. */
#ifndef KEEL_TRAIN_H
#define KEEL_TRAIN_H

#include <keel/checkpoint.h>
#include <keel/metrics.h>

KEEL_BEGIN_DECLARATIONS

typedef struct keel_trainer keel_trainer;

/* Returns the mean loss of one batch. It serves for training and, with the model in evaluate mode
 * and no gradients, for evaluation. It is captured, so it cannot read values: see capture.h. */
typedef keel_tensor *(*keel_loss_function)(keel_trainer *trainer, keel_module *model,
                                           keel_tensor *const *batch, void *user);

typedef enum keel_train_event {
    KEEL_EVENT_STEP = 0,     /* a training step has ended */
    KEEL_EVENT_EVALUATED = 1 /* an epoch or the run has ended, and any validation data is scored */
} keel_train_event;

/* Where a run stands. The library owns it, and later versions may add fields at its end. */
typedef struct keel_progress {
    int64_t step, total_steps;   /* steps taken, and planned */
    int64_t epoch, total_epochs; /* the last step's epoch, counted from 1 */
    int64_t samples;             /* rows trained on */
    double train_loss;           /* the mean over the steps since the last evaluation */
    double seconds;              /* since this call of keel_train began; each call starts at 0 */
    int64_t skipped_steps;       /* by loss scaling */
    double loss_scale;           /* 1 without it */
    double loss;                 /* of the last step */
    double waiting_share;        /* of this rank's time in steps, spent in communication; 0 to 1 */
    int64_t items; /* of a packed loader's rows, trained on by all ranks in those `seconds` */
} keel_progress;

/* Returns false to end the run at once, which is no error. It may save the trainer's checkpoint.
 * Later versions may add events, so it must return true for one that it does not know. */
typedef bool (*keel_train_hook)(keel_trainer *trainer, keel_train_event event,
                                const keel_progress *progress, void *user);

typedef struct keel_train_options {
    uint32_t size, marker; /* set by the init function */
    int64_t epochs;        /* default 1 */
    int64_t steps;         /* if positive, the total, in place of epochs; default 0 */
    keel_loader *valid;    /* scored after each epoch and at the end; or NULL */
    keel_train_hook hook;  /* or NULL */
    void *hook_user;
    int64_t shards; /* nonzero to call keel_shard_optimizer on each optimizer; default 0 */
} keel_train_options;

KEEL_API void keel_train_options_init(keel_train_options *options, size_t size);

/* A trainer keeps the model and the optimizer alive. */
KEEL_API keel_trainer *keel_trainer_new(keel_module *model, keel_optimizer *optimizer,
                                        keel_loss_function loss, void *user);

/* Frees a trainer before its context would. */
KEEL_API void keel_trainer_free(keel_trainer *trainer);

/* Adds a further optimizer, as a GAN has, up to 8 in all. On each batch they take their steps in
 * turn, each on its own loss. This one's is the metric NAME_loss. */
KEEL_API bool keel_trainer_add_optimizer(keel_trainer *trainer, const char *name,
                                         keel_optimizer *optimizer, keel_loss_function loss,
                                         void *user);

/* Adds one of up to 8 tensors that pass from each batch to the next, as a recurrent layer's state
 * does. `state` has a row for each row of a batch, and is zeroed at the start of every epoch. The
 * loss function finds it in `batch`, after the loader's tensors, and gives the next to
 * keel_report_carry. An evaluation carries zeros of its own. */
KEEL_API bool keel_trainer_carry(keel_trainer *trainer, const char *name, keel_tensor *state);

/* Cuts each batch into this many parts along its rows, to save memory. The update follows the mean
 * over the whole batch, with each part weighted by its count. A batch norm normalises each part by
 * its own rows, and moves its running statistics once, by those of the whole batch. */
KEEL_API void keel_trainer_set_accumulation(keel_trainer *trainer, int64_t parts);

/* Both are borrowed. The checkpoint has the model, the optimizers, the carried state and the
 * progress, from which the data's position follows. Add any state of your own to it. */
KEEL_API keel_module *keel_trainer_model(const keel_trainer *trainer);
KEEL_API keel_checkpoint *keel_trainer_checkpoint(const keel_trainer *trainer);

/* Makes the trainer run the loss function's ops one by one, with no capture. */
KEEL_API void keel_trainer_set_eager(keel_trainer *trainer, bool eager);

/* Sets `recheck` of keel_step_options for its steps. False promises that the loss functions ask for
 * the same work on every call, and saves calling them. */
KEEL_API void keel_trainer_set_recheck(keel_trainer *trainer, bool recheck);

/* The step that trains, borrowed, for keel_step_dot and keel_step_describe; NULL until it runs. */
KEEL_API keel_step *keel_trainer_captured_step(const keel_trainer *trainer);

/* Trains until the total in `options` is reached, so a second call with a larger one trains on.
 * With several ranks, each takes a share of every batch, all have the same progress and metrics,
 * and a hook that stops one stops all. A batch that fails changes nothing.
 *
 * Each module trains in its own mode, so a batch norm can be held in evaluate mode. The call leaves
 * the whole model in evaluate mode, and the next gives each module its mode back, or the one that a
 * part of the model has been set to since. Any other model in evaluate mode is first put in train
 * mode as a whole. */
KEEL_API bool keel_train(keel_trainer *trainer, keel_loader *data,
                         const keel_train_options *options);

/* The trainer owns it, and later versions may add fields at its end. */
typedef struct keel_estimate {
    /* The memory of the model's device that a rank will hold at most, and how much of that it has
     * yet to take. On the CPU it is that of the whole process. */
    int64_t peak_bytes, more_bytes;
    /* The largest peak that is safe, with a margin: by the machine's memory and swap, its control
     * groups and `ulimit`, and the ranks that share them. It is 0, for unknown, on a GPU. What
     * other programs hold is not taken off. */
    int64_t limit_bytes;
    int64_t fits;          /* 0 if the peak is past that */
    int64_t draws_random;  /* nonzero if a step does, so that accumulation changes its dropout */
    double step_seconds;   /* a rough mean, from the time of one product and one sum */
    int64_t ceiling_bytes; /* the limit with no margin, past which the peak cannot fit */
} keel_estimate;

/* What so many captured steps on `data` will take, with the trainer's accumulation and in the
 * model's present mode. It traces the first loss function on the largest of up to 100,000 packed
 * batches, or 16 others, and computes none of that. The optimizer gets its state. If even that
 * is past the ceiling, the bytes count only it and the gradients, and the time is NaN. All ranks
 * call it together. */
KEEL_API const keel_estimate *keel_estimate_training(keel_trainer *trainer, keel_loader *data,
                                                     int64_t steps);

/* Scores one epoch of `data`, and keeps the means as the metrics PREFIX_loss and PREFIX_NAME.
 * keel_train does so with the prefix "valid". It leaves the random counters as they were. */
KEEL_API bool keel_evaluate(keel_trainer *trainer, keel_loader *data, const char *prefix);

/* For the loss function. The first reports the batch's mean of one of up to 14 metrics. The second
 * says how many items the means are over, if not the batch's rows. Both take one element. */
KEEL_API void keel_report_metric(keel_trainer *trainer, const char *name, keel_tensor *mean);
KEEL_API void keel_report_count(keel_trainer *trainer, keel_tensor *count);

/* Has each later evaluation give what the loss function reports below to a new scorer. */
KEEL_API bool keel_trainer_keep_scores(keel_trainer *trainer, const keel_scorer_options *options);

/* For the loss function, when it evaluates: the batch's rows, as keel_scorer_add takes them. But a
 * class of -1 leaves its row out, and any other negative one is a class that the model lacks. It
 * does nothing unless the trainer keeps scores. */
KEEL_API void keel_report_predictions(keel_trainer *trainer, keel_tensor *predictions,
                                      keel_tensor *targets);

/* The scores of the latest evaluation, over the rows of all ranks, which last until the next. NULL,
 * with no error, if it reported no rows, or a value that is not finite. */
KEEL_API const keel_scores *keel_trainer_scores(keel_trainer *trainer);

/* Gives the next value of carried tensor `index`, counted from 0. No gradient flows through it. */
KEEL_API void keel_report_carry(keel_trainer *trainer, int index, keel_tensor *next);

/* Adds a metric that is no mean, such as a perplexity. After each evaluation, `function` computes
 * it from the means, which keel_metric then gives by their bare names, such as "loss". A mean whose
 * name starts with an underscore serves only for that, and is not kept. */
typedef double (*keel_metric_function)(const keel_trainer *trainer, void *user);
KEEL_API bool keel_derive_metric(keel_trainer *trainer, const char *name,
                                 keel_metric_function function, void *user);

/* The latest evaluations' metrics. keel_metric gives NaN for a name that is not among them. */
KEEL_API int keel_metric_count(const keel_trainer *trainer);
KEEL_API const char *keel_metric_name(const keel_trainer *trainer, int index);
KEEL_API double keel_metric(const keel_trainer *trainer, const char *name);

/* The trainer's own struct, which changes as it trains. */
KEEL_API const keel_progress *keel_trainer_progress(const keel_trainer *trainer);

/* An f32 of shape [], borrowed: the share of the run's steps that have been taken, from 0 to 1.
 * With it a captured loss function can change as the run goes on. */
KEEL_API keel_tensor *keel_trainer_fraction(const keel_trainer *trainer);

/* The median time of a training step, loading included, to within 0.5%. */
KEEL_API double keel_trainer_step_ms(const keel_trainer *trainer);

KEEL_END_DECLARATIONS

#endif
