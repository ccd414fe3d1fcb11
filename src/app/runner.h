/* The inside of keel_app_main. */
#ifndef KEEL_APP_RUNNER_H
#define KEEL_APP_RUNNER_H

#include "app/flags.h"
#include "app/folder.h"
#include "app/log.h"
#include "app/progress.h"

#include <keel/app.h>

/* The choices of --shard. */
enum {
    KEEL_SHARD_AUTO,
    KEEL_SHARD_ON,
    KEEL_SHARD_OFF
};

typedef struct keel_runner {
    keel_training training; /* first, so that a pointer to it leads here */
    keel_recipe recipe;
    /* A shared libkeel hides its context's memory and error, so these are the runner's own. */
    keel_error error;
    keel_memory memory;

    keel_parser parser;
    char example[512]; /* for the help of a recipe that has none */
    const char *out, *device, *schedule, *memory_profile;
    int64_t threads, save_every;
    double save_seconds; /* negative unless it is given */
    int64_t dtype, gradient_dtype, sharding;
    bool shards; /* what that comes to */
    bool eager, json, resume, keeps_last;
    bool is_misused; /* the context's error is about the flags */

    json_t *description;
    json_t *earlier; /* the run.json of the run that is resumed; or NULL */
    json_t
        *restored; /* its "resolved", borrowed, if there is a checkpoint to go on from; or NULL */
    keel_run_folder folder;
    keel_run_log log;
    keel_progress_bar bar;
    keel_profiler *profiler; /* until its trace is written; or NULL */

    double plan[2]; /* the learning rate and the total steps, which the checkpoint holds too */
    json_t *best;   /* the validation metrics of the weights in best/; or NULL */
    int64_t best_step;
    int64_t gave_up; /* nonzero if the latest evaluation ended the run; the checkpoint holds it */
    json_t *scores;  /* of the last weights and the test split; or NULL */
    bool has_copied_best; /* from there to the run's own folder */
    int64_t saved_step;
    double next_save, next_curves; /* on the clock */
    double concluding_seconds;
    bool has_graph;
    int stop_signal;
} keel_runner;

enum {
    KEEL_PLAN_RATE,
    KEEL_PLAN_STEPS
};

#define KEEL_PLAN_NAME "app.plan"

static inline bool keel_runner_ok(const keel_runner *runner) {
    return runner->error.code == KEEL_OK &&
           (!runner->training.context || keel_ok(runner->training.context));
}

/* settings.c. The first is as keel_parse_flags. The second gives each flag that is absent now the
 * text that the earlier run was given. */
bool keel_read_settings(keel_runner *runner, int argc, char **argv, int *status);
bool keel_inherit_settings(keel_runner *runner);

/* Whether the name is that of the shared --epochs or --steps, which are two ways to say one thing;
 * and whether an object of flags has either. */
bool keel_names_total(const keel_runner *runner, const char *flag);
bool keel_holds_total(const keel_runner *runner, const json_t *flags);

/* resolved.c. The first gives run.json's "resolved". The second gives each flag that is not given
 * its value from the earlier run's. */
json_t *keel_resolved_flags(keel_runner *runner);
bool keel_restore_flags(keel_runner *runner);

static inline bool keel_runner_is_rank_0(const keel_runner *runner) {
    return keel_own_rank(runner->training.context) == 0;
}

/* ranks.c. All ranks call these together, also after an error. The first gives any rank's error to
 * all. The second gives rank 0's value, or the largest. The third checks that they train alike. */
bool keel_runner_barrier(keel_runner *runner);
int64_t keel_agree_on(keel_runner *runner, int64_t value, bool broadcasts);
bool keel_compare_ranks(keel_runner *runner, const json_t *record);

/* Whether a run that has been built shards its optimizers. If it does, all ranks call the second
 * together before rank 0 saves. */
bool keel_chooses_shards(const keel_runner *runner);
void keel_gather_run(keel_runner *runner);

/* profiling.c. The first reads the value of --profile. keel_end_profile writes the trace and the
 * table. */
bool keel_read_schedule(const char *text, keel_profiler_options *options);
void keel_begin_profile(keel_runner *runner);
void keel_end_profile(keel_runner *runner);
void keel_begin_memory_profile(keel_runner *runner);

/* record.c. The content of run.json, which takes a pass over the data. */
json_t *keel_make_record(keel_runner *runner);

/* Keeps the checkpoint from being loaded on top of other frozen parameters. */
void keel_require_frozen(const keel_training *training);

/* resume.c. Checks the earlier record against this one, and loads the checkpoint. */
bool keel_resume(keel_runner *runner, const json_t *record);

/* saving.c. The first registers the runner's own state, and makes the folder ready to train in. The
 * second is the trainer's hook. */
bool keel_begin_saving(keel_runner *runner, const json_t *record);
bool keel_on_event(keel_trainer *trainer, keel_train_event event, const keel_progress *progress,
                   void *runner);
bool keel_save_run(keel_runner *runner, bool is_final);

/* All ranks call it together. It scores a model that is fitted as it is built, as step 0. */
void keel_score_start(keel_runner *runner);

/* weights.c. The first learns of an earlier process's best weights. The second puts the weights
 * that have just been scored in best/, if they belong there. The third writes model.safetensors.
 * All ranks call the fourth together, which gives the model what that file has. */
bool keel_find_best(keel_runner *runner);
bool keel_note_evaluation(keel_runner *runner);
bool keel_save_weights(keel_runner *runner);
bool keel_take_saved_weights(keel_runner *runner);

/* On rank 0: whether the training's patience has run out, and whether the weights that have just
 * been scored are clearly worse than the best too. */
bool keel_is_out_of_patience(const keel_runner *runner);
bool keel_is_past_best(const keel_runner *runner);

/* summary.c. The first has the trainer keep scores. The second adds those of its latest evaluation
 * to an object, with the names that the result gives them; the third to the runner's own. */
void keel_keep_scores(keel_runner *runner);
void keel_add_scores(keel_runner *runner, const char *prefix, json_t *figures);
void keel_note_scores(keel_runner *runner, const char *prefix);

/* Whether it is the name of such a score, which only JSON lists. */
bool keel_is_score(const char *name);

/* Prints the figures of the run's model beside the baseline's, and the next commands. */
void keel_print_summary(keel_runner *runner, const json_t *figures);

/* All ranks call it together, after that. It lets the recipe conclude, and saves what it leaves. */
bool keel_conclude_run(keel_runner *runner);

/* Whether the run has the folder best/. A recipe that saves its model needs none, unless the run's
 * own model is the last. */
bool keel_has_best_folder(const keel_runner *runner);

/* Whether the run's model is that of best/. A run of format 1 has its last weights. */
bool keel_keeps_best(const keel_runner *runner);
bool keel_is_validation_metric(const char *name);

#endif
