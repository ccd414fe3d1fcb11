/* What a run writes while it trains, and when. */
#include "app/curves.h"
#include "app/launcher.h"
#include "app/runner.h"
#include "app/signals.h"
#include "formats/run_files.h"
#include "os/clock.h"
#include "os/json_file.h"
#include "os/writer.h"

#include <errno.h>
#include <math.h>
#include <sys/wait.h>
#include <unistd.h>

#define SAVE_SECONDS 60.0
/* By default, saving takes no more than one part in this many of the time. */
#define TRAINING_PER_SAVING 20.0
/* Drawing reads the whole log, so before the end it is held to a share of the time too. */
#define TRAINING_PER_DRAWING 100.0

static void set_timer(keel_runner *runner, double seconds_to_save) {
    runner->next_save =
        keel_seconds() + (runner->save_seconds >= 0
                              ? runner->save_seconds
                              : fmax(SAVE_SECONDS, TRAINING_PER_SAVING * seconds_to_save));
}

static bool register_state(keel_runner *runner, const json_t *record) {
    keel_checkpoint *checkpoint = keel_trainer_checkpoint(runner->training.trainer);
    const json_t *data = json_object_get(json_object_get(record, "data"), "train");
    if (runner->training.stores_adapter || runner->training.save_model)
        keel_checkpoint_omit_frozen(checkpoint);
    if (runner->training.save_model)
        keel_require_frozen(&runner->training);
    keel_checkpoint_require(checkpoint, "app.recipe", runner->recipe.name);
    keel_checkpoint_require(checkpoint, "app.data", keel_json_text(data, "checksum"));
    if (runner->training.patience > 0)
        keel_checkpoint_add_values(checkpoint, "app.gave_up", &runner->gave_up, KEEL_I64, 1);
    keel_checkpoint_add_values(checkpoint, KEEL_PLAN_NAME, runner->plan, KEEL_F64, 2);
    return keel_checkpoint_add_values(checkpoint, "app.log", runner->log.state, KEEL_F64,
                                      KEEL_LOG_VALUES);
}

static bool furnish(keel_runner *runner, const char *folder, const json_t *record) {
    keel_training *training = &runner->training;
    if (!keel_json_save(&runner->memory, KEEL_PATH(folder, KEEL_RUN_JSON), record))
        return false;
    if (training->furnish)
        training->furnish(training, folder);
    else if (training->stores_adapter)
        keel_save_adapter(keel_trainer_model(training->trainer), folder, false);
    return keel_runner_ok(runner);
}

bool keel_begin_saving(keel_runner *runner, const json_t *record) {
    const keel_training *training = &runner->training;
    const char *folder = runner->folder.path.text;
    bool leads = keel_runner_is_rank_0(runner);
    if (register_state(runner, record) && leads)
        keel_claim_folder(&runner->folder, runner->recipe.name);
    bool goes_on = keel_agree_on(
        runner, leads && runner->earlier && keel_exists(KEEL_PATH(folder, KEEL_RUN_CHECKPOINT)),
        true);
    if (!keel_runner_ok(runner) || (goes_on && !keel_resume(runner, record)))
        return false;
    if (!leads)
        return true;
    if (!goes_on && !keel_clear_folder(&runner->folder))
        return false;
    runner->plan[KEEL_PLAN_RATE] = training->learning_rate;
    runner->plan[KEEL_PLAN_STEPS] = (double)keel_total_steps(training);
    keel_path best = keel_join_path(folder, KEEL_RUN_BEST);
    set_timer(runner, 0);
    runner->log.first_samples = keel_trainer_progress(training->trainer)->samples;
    runner->log.has_ranks = keel_rank_count(training->context) > 1;
    if (!furnish(runner, folder, record) || !keel_log_open(&runner->log, folder))
        return false;
    runner->log.context = training->context;
    runner->log.events = runner->training.events = keel_events_new(
        training->context, folder, keel_trainer_progress(training->trainer)->step + 1);
    if (keel_has_best_folder(runner) && !keel_make_folders(best.text))
        return keel_error_set_system(&runner->error, best.text, "make the folder", errno);
    return (!keel_has_best_folder(runner) || furnish(runner, best.text, record)) &&
           (!training->valid_data || keel_find_best(runner));
}

static bool draw_curves(keel_runner *runner, bool is_final) {
    double start = keel_seconds();
    if (!is_final && start < runner->next_curves)
        return true;
    bool drawn = keel_draw_curves(&runner->memory, runner->folder.path.text, runner->recipe.name);
    runner->next_curves = start + TRAINING_PER_DRAWING * (keel_seconds() - start);
    return drawn;
}

/* The checkpoint counts the log's lines, so those reach the disk first. All else follows from it.
 */
static bool save_run(keel_runner *runner, bool is_final) {
    const keel_trainer *trainer = runner->training.trainer;
    const char *folder = runner->folder.path.text;
    double start = keel_seconds();
    if (!keel_runner_ok(runner) || !keel_log_sync(&runner->log) ||
        !keel_checkpoint_save(keel_trainer_checkpoint(trainer),
                              KEEL_PATH(folder, KEEL_RUN_CHECKPOINT)))
        return false;
    runner->saved_step = keel_trainer_progress(trainer)->step;
    bool saved = keel_save_weights(runner) && draw_curves(runner, is_final);
    set_timer(runner, keel_seconds() - start);
    return saved;
}

/* A second after its signal, mpirun kills each rank's process group. A child in a session of its
 * own ends the save however long that takes, and holds the run's lock meanwhile. It cannot reach a
 * GPU. If it fails, the caller saves, and so learns why. */
static bool save_in_child(keel_runner *runner) {
    if (!runner->stop_signal || !keel_is_launched() || !keel_runner_ok(runner) ||
        strcmp(keel_context_device(runner->training.context), "cpu") != 0)
        return false;
    pid_t child = fork();
    if (child == 0)
        _exit(setsid() < 0 || !save_run(runner, true));
    int status;
    if (child < 0 || waitpid(child, &status, 0) != child || status != 0)
        return false;
    runner->saved_step = keel_trainer_progress(runner->training.trainer)->step;
    return true;
}

bool keel_save_run(keel_runner *runner, bool is_final) {
    keel_phase_begin(runner->training.context, "save the run");
    bool saved = save_in_child(runner) || save_run(runner, is_final);
    keel_range_end(runner->training.context);
    return saved;
}

static bool write_graph(keel_runner *runner) {
    runner->has_graph = true;
    const char *dot = keel_step_dot(keel_trainer_captured_step(runner->training.trainer), true);
    return dot &&
           keel_write_file(&runner->error, KEEL_PATH(runner->folder.path.text, KEEL_RUN_GRAPH), dot,
                           strlen(dot));
}

/* Rank 0's clock decides, and the others need to know only if they hold shares of the state. */
static bool is_save_due(keel_runner *runner, const keel_progress *progress) {
    bool is_due = progress->step != progress->total_steps &&
                  ((runner->save_every > 0 && progress->step % runner->save_every == 0) ||
                   keel_seconds() >= runner->next_save);
    return runner->shards ? keel_agree_on(runner, is_due, true) : is_due;
}

static bool after_step(keel_runner *runner, const keel_progress *progress, bool saves) {
    bool is_last = progress->step == progress->total_steps;
    bool ends_epoch = progress->step % keel_loader_batch_count(runner->training.train_data) == 0;
    if (!keel_log_step(&runner->log, progress, is_last || ends_epoch) ||
        (!runner->has_graph && !runner->eager && !write_graph(runner)))
        return false;
    return !saves || keel_save_run(runner, false);
}

/* An evaluation is not repeated at a resume, so a signal must not cut short what follows it. */
static bool after_evaluation(keel_runner *runner, const keel_trainer *trainer) {
    keel_training *training = &runner->training;
    training->folder = runner->folder.path.text;
    if (training->after_evaluation)
        training->after_evaluation(training);
    if (training->after_evaluation &&
        keel_error_code(training->context) == KEEL_ERROR_INTERRUPTED) {
        keel_clear_error(training->context);
        training->after_evaluation(training);
    }
    return keel_runner_ok(runner) && keel_log_evaluation(&runner->log, trainer) &&
           (!training->valid_data || keel_note_evaluation(runner));
}

void keel_score_start(keel_runner *runner) {
    const keel_training *training = &runner->training;
    bool is_due = training->is_fitted && training->valid_data &&
                  keel_trainer_progress(training->trainer)->step == 0 && !runner->best;
    if (keel_agree_on(runner, is_due, true) &&
        keel_evaluate(training->trainer, training->valid_data, "valid") &&
        keel_runner_is_rank_0(runner)) {
        keel_print_start(training->trainer);
        after_evaluation(runner, training->trainer);
    }
}

bool keel_on_event(keel_trainer *trainer, keel_train_event event, const keel_progress *progress,
                   void *runner) {
    keel_runner *self = runner;
    if (event != KEEL_EVENT_STEP && event != KEEL_EVENT_EVALUATED)
        return true;
    /* A recipe may save the checkpoint too. */
    bool saves = event == KEEL_EVENT_STEP ? is_save_due(self, progress)
                                          : self->training.after_evaluation != NULL;
    if (saves)
        keel_gather_run(self);
    if (keel_runner_is_rank_0(self)) {
        if (keel_profiler_done(self->profiler))
            keel_end_profile(self);
        keel_progress_bar_event(&self->bar, trainer, event);
        if (event == KEEL_EVENT_STEP ? !after_step(self, progress, saves)
                                     : !after_evaluation(self, trainer))
            return false;
        self->gave_up = event == KEEL_EVENT_EVALUATED && keel_is_past_best(self);
    }
    self->stop_signal = keel_noted_signal();
    return self->stop_signal == 0 && !self->gave_up;
}
