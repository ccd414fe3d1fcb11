/* libkeel-app: all that `keel train` does around a model, for a model of your own.
 *
 * One call from main gives the flags, progress, signals, run folder, resume and exit codes. Unlike
 * libkeel, it prints and handles signals, so keel.h does not include it. docs/runs.md has more. */
#ifndef KEEL_APP_H
#define KEEL_APP_H

#include <keel/command.h>
#include <keel/keel.h>

KEEL_BEGIN_DECLARATIONS

/* A run that is being set up. The library owns it, and later versions may add fields at its end. */
typedef struct keel_training {
    keel_context *context;           /* seeded, and in the precision of --dtype */
    void *user;                      /* the recipe's */
    const char *data, *valid, *test; /* the paths of those flags, or NULL */
    int64_t seed;
    /* From the flags, or else the run that is resumed, or else the recipe. The build function may
     * replace a default with one that suits the data; see keel_flag_settled. If `steps` is
     * positive, it is the total, in place of `epochs`. */
    int64_t epochs, steps, batch;
    double learning_rate;

    /* What the build function fills in. The first two are needed. */
    keel_trainer *trainer;
    keel_loader *train_data, *valid_data, *test_data;
    /* Called after each epoch and at the end, when `folder` is the run's; or NULL. Of several
     * ranks only rank 0 calls it, or `furnish`, so neither may make a call that all make together.
     */
    void (*after_evaluation)(struct keel_training *training);
    const char *folder;
    /* Called before training for the run's folder and for best/, to add files; or NULL. */
    void (*furnish)(struct keel_training *training, const char *folder);
    /* The run's TensorBoard events, for after_evaluation to add to. */
    keel_events *events;
    /* Of the run: KEEL_RUN_FORMAT, or that of an older run which goes on from its checkpoint. */
    int64_t format_version;
    /* The build function sets it to nonzero if the validation loss cannot tell the best weights, as
     * a GAN's cannot. The run's model is then its last weights, as with --keep-last. */
    int64_t keeps_last;
    /* The parts that each batch is cut into. The build function may raise it, as it may replace a
     * default above, and the run stores it likewise. */
    int64_t accumulate;
    /* Called on rank 0 to add keys of the recipe's own to the result; or NULL. */
    void (*add_results)(struct keel_training *training, keel_result *result);
    /* It sets this to nonzero if the model has adapters, and builds the same frozen weights each
     * time. The run then stores none of those, and is a PEFT folder. Its adapter_config.json comes
     * from keel_save_adapter, which `furnish`, if there is one, must call. */
    int64_t stores_adapter;
    /* It sets this to the path that those frozen weights come from, if any, so that the run is
     * refused where it would replace them. */
    const char *base;
    const char *resumed; /* the folder of the run that goes on from its checkpoint; or NULL */
    /* For data that is slow to read: a hash of all the rows of `train_data`, and of `valid_data`.
     * With 0 the run reads the rows for its checksum. */
    uint64_t train_digest, valid_digest;

    /* For a model whose folder is more than its state dictionary; or NULL. It writes the model as
     * it is now into the folder, on rank 0. The run then stores no frozen parameter anywhere else,
     * so a resume is refused unless the build function makes the same ones. */
    void (*save_model)(struct keel_training *training, const char *folder);
    /* With `save_model`, and unless the run keeps the last of its steps; or NULL. When training has
     * ended, all ranks call it with the best weights in the model, which are those of that step.
     * What it leaves is tested, and saved as the run's model. */
    void (*conclude)(struct keel_training *training, int64_t step);
    const char *judged_by; /* the metric that is lowest for the best weights; "valid_loss" */
    /* Nonzero if the model is of use as it is built. It is then scored as step 0, and stays the
     * best until later weights beat it by the share `margin`. `epochs` and `steps` may both be 0.
     */
    int64_t is_fitted;
    double margin;
    /* All ranks call it after that, before the first step, to change the model; or NULL. A run that
     * is resumed at step 0 calls it again. */
    void (*before_steps)(struct keel_training *training);
    /* Of that fit. The first counts in "train_s", and with no steps the second is "train_loss". */
    double fitting_seconds, fitted_loss;
    /* If it is positive, a run that keeps its best weights ends early: at an evaluation that comes
     * so many steps after the best one, or more, and is worse by over 1%. */
    int64_t patience;
    /* Says how the rows are used, where the loaders' counts would mislead; or NULL. It is printed
     * in place of "900 rows to train on, 100 held out", and must last as long as the run. */
    const char *use_of_rows;
} keel_training;

typedef struct keel_recipe {
    uint32_t size, marker; /* set by the init function */
    const char *name;      /* "recipe" in the result and the run; default "model" */
    const char *command;   /* as it is typed, for help and errors; NULL for the program's name */
    const char *summary, *example; /* for --help; or NULL */
    int64_t needs_data;            /* nonzero, the default, if --data must be given */
    int64_t epochs, batch;         /* the flags' defaults; 10 and 100 */
    double learning_rate;          /* 0.001 */
    /* The recipe's own; or NULL. One with the name of a shared flag takes its place, in --help and
     * in a resume too, and the shared one keeps its default. */
    const keel_flag *flags;
    void *user;
    /* Makes the trainer and the loaders, or leaves an error in the context. A resume calls it too,
     * and then loads the trainer's checkpoint, so register any further state there. */
    void (*build)(keel_training *training);
    int64_t recheck; /* default 1; 0 makes the promise of keel_trainer_set_recheck */
} keel_recipe;

KEEL_API void keel_recipe_init(keel_recipe *recipe, size_t size);

/* Takes the arguments of main, and returns its exit code: 0 done, 1 failed, 2 wrong usage,
 * 3 diverged, and 130 or 143 stopped by a signal after saving. A signal that comes before the build
 * function has returned ends the process at once. Only one call may be under way at a time. */
KEEL_API int keel_app_main(const keel_recipe *recipe, int argc, char **argv);

/* The flags that every recipe has, for a man page or a shell's completion. */
KEEL_API const keel_flag *keel_shared_flags(void);

/* The rest are for the build function. */

/* Whether the flag, such as "--epochs", was given now or when the run that is resumed began. */
KEEL_API bool keel_flag_given(const keel_training *training, const char *flag);

/* Whether the flag's field has its value already, from the flag or from the run that is resumed. If
 * not, the build function may work out a default and write it there. "--epochs" and "--steps" are
 * settled together.
 *
 * A run stores the values that `epochs`, `steps`, `batch`, `learning_rate`, `seed` and the fields
 * of the recipe's own flags have when the build function returns, so a text must outlive that. A
 * resume from a checkpoint starts with them in place of the defaults, which a later program may
 * thus change. A value that the flag could not be given, such as NULL or a count of 0, is not
 * stored. */
KEEL_API bool keel_flag_settled(const keel_training *training, const char *flag);

/* Ends the run as wrong usage, with exit code 2. The message should name the flag. */
KEEL_API void keel_refuse_flags(keel_training *training, const char *message);

/* Sets `train_data` to shuffled batches of `data`, and `valid_data` to batches of `held_out`. If
 * that is NULL, a seeded tenth of `data` is held out. Of each loader's options, `rows` and
 * `lengths` carry over; a row that `rows` lists twice may fall both in the tenth and outside it. */
KEEL_API bool keel_use_data(keel_training *training, keel_loader *data, keel_loader *held_out);

/* The row numbers that keel_use_data trains on, or holds out, when it takes a tenth of `count`
 * rows; as i64, rising. For a loader with `rows`, they are positions in that list. Fit any scaling
 * on the first. */
KEEL_API keel_tensor *keel_split_rows(const keel_training *training, int64_t count, bool held_out);

/* How many steps the run will take, for a schedule. It needs `train_data`. */
KEEL_API int64_t keel_total_steps(const keel_training *training);

/* Stores the text of a JSON object in run.json, as "description". With one that keel_predictor_new
 * takes, keel_open_run opens the run.
 *
 * A resume whose description differs is refused, with three exceptions, all only inside its members
 * "inputs" and "outputs". Keys may be added there. Keys named "counts" are not compared. And keys
 * named "mean" or "deviation" may have other values, since their last digits depend on the
 * processor.
 *
 * If it has "outputs", and the loss function calls keel_report_predictions, the run ends with its
 * scores beside a baseline's. */
KEEL_API bool keel_describe_run(keel_training *training, const char *description);

KEEL_END_DECLARATIONS

#endif
