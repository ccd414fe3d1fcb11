/* keel_app_main, from the flags to the exit code. */
#include "app/curves.h"
#include "app/launcher.h"
#include "app/runner.h"
#include "app/signals.h"
#include "base/options.h"
#include "formats/run_files.h"
#include "os/pages.h"

#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>

static const keel_recipe default_recipe = {.name = "model",
                                           .needs_data = true,
                                           .epochs = 10,
                                           .batch = 100,
                                           .learning_rate = 1e-3,
                                           .recheck = true};

void keel_recipe_init(keel_recipe *recipe, size_t size) {
    keel_options_init(recipe, size, &default_recipe, sizeof default_recipe);
}

/* They are those of model.safetensors. After a stop, the last weights have not been scored. */
static json_t *gather_figures(const keel_runner *runner) {
    const keel_trainer *trainer = runner->training.trainer;
    json_t *best = keel_keeps_best(runner) ? runner->best : NULL, *value,
           *figures = best ? json_copy(best) : json_object();
    const char *name;
    if (!best && keel_metric_count(trainer) == 0)
        json_object_set_new(figures, "valid_loss", json_null());
    for (int i = 0; i < keel_metric_count(trainer); i++) {
        name = keel_metric_name(trainer, i);
        double metric = runner->stop_signal ? NAN : keel_metric(trainer, name);
        if (!best || !keel_is_validation_metric(name))
            json_object_set_new(figures, name, isfinite(metric) ? json_real(metric) : json_null());
    }
    json_object_foreach(runner->scores, name, value) {
        if (!keel_is_validation_metric(name) || (!best && !runner->stop_signal))
            json_object_set(figures, name, value);
    }
    return figures;
}

static void print_figures(const keel_runner *runner, json_t *figures, keel_result *result) {
    const char *name;
    json_t *value;
    if (keel_keeps_best(runner))
        keel_result_integer(result, "best_step", runner->best_step);
    json_object_foreach(figures, name, value) {
        if (result->json || !keel_is_score(name) ||
            !isnan(keel_metric(runner->training.trainer, name)))
            keel_result_real(result, name, json_is_number(value) ? json_number_value(value) : NAN);
    }
}

static void print_result(keel_runner *runner) {
    const keel_context *context = runner->training.context;
    const keel_trainer *trainer = runner->training.trainer;
    const keel_progress *progress = keel_trainer_progress(trainer);
    keel_result result = {.json = runner->json};
    keel_result_text(&result, "recipe", runner->recipe.name);
    keel_result_text(&result, "run", runner->folder.path.text);
    keel_result_text(&result, "device", keel_context_device(context));
    keel_result_text(&result, "dtype", keel_dtype_name(keel_precision(context)));
    keel_result_text(&result, "isa", keel_context_isa(context));
    keel_result_integer(&result, "threads", keel_context_threads(context));
    keel_result_integer(&result, "ranks", keel_rank_count(context));
    keel_result_integer(&result, "steps", progress->step);
    keel_result_real(&result, "train_loss",
                     progress->step > 0 ? progress->train_loss : runner->training.fitted_loss);
    json_t *figures = gather_figures(runner);
    print_figures(runner, figures, &result);
    if (runner->training.add_results)
        runner->training.add_results(&runner->training, &result);
    if (result.json || progress->step > 0)
        keel_result_measured(&result, "step_ms", keel_trainer_step_ms(trainer));
    keel_result_measured(&result, "train_s",
                         runner->training.fitting_seconds + progress->seconds +
                             runner->concluding_seconds);
    if (keel_rank_count(context) > 1)
        keel_result_measured(&result, "waiting_share", progress->waiting_share);
    keel_result_integer(&result, "skipped_steps", progress->skipped_steps);
    keel_result_measured(&result, "peak_rss_mb", (double)keel_process_memory_peak() / 1e6);
    keel_result_measured(&result, "peak_device_mb", (double)keel_memory_peak(context, NULL) / 1e6);
    keel_result_end(&result);
    if (!runner->stop_signal)
        keel_print_summary(runner, figures);
    json_decref(figures);
}

static void print_setup(const keel_runner *runner) {
    const keel_training *training = &runner->training;
    keel_module *model = keel_trainer_model(training->trainer);
    int64_t weights = 0, frozen = 0;
    for (int64_t i = 0; i < keel_parameter_count(model); i++) {
        const keel_tensor *parameter = keel_parameter_at(model, i);
        bool is_left_out =
            (training->stores_adapter || training->save_model) && !keel_requires_grad(parameter);
        *(is_left_out ? &frozen : &weights) += keel_numel(parameter);
    }
    int threads = keel_context_threads(training->context);
    char ranks[48] = "";
    if (keel_rank_count(training->context) > 1)
        snprintf(ranks, sizeof ranks, "%" PRId64 " ranks of ", keel_rank_count(training->context));
    char rows[80];
    snprintf(rows, sizeof rows, "%" PRId64 " rows to train on, %" PRId64 " held out",
             keel_loader_row_count(training->train_data),
             keel_loader_row_count(training->valid_data));
    keel_print_on_rank_0(
        "%s: %" PRId64 " parameters%s; %s; %s, %s, %s%d thread%s\nthe run is in %s\n",
        runner->recipe.name, weights,
        training->stores_adapter || frozen > 0 ? " beside the frozen ones" : "",
        training->use_of_rows ? training->use_of_rows : rows,
        keel_context_device(training->context), keel_context_isa(training->context), ranks, threads,
        threads == 1 ? "" : "s", runner->folder.path.text);
}

static bool open_earlier_run(keel_runner *runner) {
    if (keel_runner_is_rank_0(runner))
        keel_check_folder(&runner->folder, runner->out, runner->resume);
    if (!keel_agree_on(runner, runner->folder.has_run, true) || !keel_runner_ok(runner))
        return keel_runner_ok(runner);
    /* A run that starts from the beginning may have other data, which other defaults suit. */
    bool goes_on =
        keel_agree_on(runner, keel_exists(KEEL_PATH(runner->out, KEEL_RUN_CHECKPOINT)), true);
    runner->earlier = keel_load_run_json(&runner->memory, runner->out);
    if (goes_on && runner->earlier) {
        runner->training.format_version = keel_run_format(runner->earlier);
        runner->training.resumed = runner->out;
    }
    const char *recipe = keel_json_text(runner->earlier, "recipe");
    if (runner->earlier && !json_object_get(runner->earlier, "recipe"))
        keel_error_set(&runner->error, KEEL_ERROR_STATE,
                       "%s: cannot resume: it holds a saved predictor, and no training run",
                       runner->out);
    else if (runner->earlier && strcmp(recipe, runner->recipe.name) != 0)
        keel_error_set(&runner->error, KEEL_ERROR_STATE,
                       "%s: cannot resume with another model: its recipe is %s, not %s",
                       runner->out, recipe, runner->recipe.name);
    return keel_runner_ok(runner) && keel_inherit_settings(runner) &&
           (!goes_on || keel_restore_flags(runner));
}

static bool make_context(keel_runner *runner) {
    keel_training *training = &runner->training;
    keel_context_options options;
    keel_context_options_init(&options, sizeof options);

    options.threads = runner->threads;
    options.device = runner->device;
    options.communicator = keel_join_launched_ranks(&runner->error);
    if (!keel_runner_ok(runner))
        return false;
    training->context = keel_context_new(&options);
    keel_print_notes(training->context);
    return training->context || keel_error_set(&runner->error, KEEL_ERROR_MEMORY, "out of memory");
}

/* An adapter needs its base to stay as it is, and a run replaces the weights in its own folder. */
static void refuse_base_in_own_folder(const keel_runner *runner) {
    const keel_training *training = &runner->training;
    keel_path out = keel_absolute_path(runner->out), base = keel_absolute_path(training->base);
    size_t length = strlen(out.text);
    if (strncmp(base.text, out.text, length) == 0 &&
        (base.text[length] == '\0' || base.text[length] == '/'))
        keel_set_errorf(training->context, KEEL_ERROR_ARGUMENT,
                        "%s: the base model lies in the run's own folder, whose weights the "
                        "%s would replace. Give another --out.",
                        training->base, training->stores_adapter ? "adapter" : "run");
}

static bool build(keel_runner *runner) {
    keel_training *training = &runner->training;
    keel_seed(training->context, (uint64_t)training->seed);
    keel_set_gradient_exchange(training->context, (keel_dtype)runner->gradient_dtype, 0);
    keel_set_precision(training->context, (keel_dtype)runner->dtype);
    keel_phase_begin(training->context, "load the data and build the model");
    if (keel_ok(training->context))
        runner->recipe.build(training);
    keel_range_end(training->context);
    if (!training->trainer || !training->train_data)
        keel_set_error(training->context, KEEL_ERROR_ARGUMENT,
                       "the build function set no trainer, or no train_data");
    if (training->base && runner->earlier)
        refuse_base_in_own_folder(runner);
    keel_trainer_set_eager(training->trainer, runner->eager);
    if (!runner->recipe.recheck)
        keel_trainer_set_recheck(training->trainer, false);
    keel_trainer_set_accumulation(training->trainer, training->accumulate);
    keel_keep_scores(runner);
    runner->shards = keel_chooses_shards(runner);
    keel_trim_memory(training->context);
    return keel_runner_ok(runner);
}

/* Returns whether the run goes on. A signal to any rank has interrupted them all. */
static bool check_signals(keel_runner *runner) {
    keel_context *context = runner->training.context;
    bool was_interrupted = keel_error_code(context) == KEEL_ERROR_INTERRUPTED;
    if (was_interrupted) {
        keel_clear_error(context);
        runner->stop_signal = keel_noted_signal();
    }
    runner->stop_signal = (int)keel_agree_on(runner, runner->stop_signal, false);
    if (was_interrupted && !runner->stop_signal)
        runner->stop_signal = SIGINT;
    return keel_runner_ok(runner) && !runner->stop_signal;
}

static void check_last_weights(keel_runner *runner) {
    const keel_training *training = &runner->training;
    /* A run that had finished before the resume has not been scored in this process. */
    if (keel_metric_count(training->trainer) == 0)
        keel_evaluate(training->trainer, training->valid_data, "valid");
    /* No later step has checked the last update. */
    if (check_signals(runner) && !isfinite(keel_metric(training->trainer, "valid_loss")))
        keel_set_error(training->context, KEEL_ERROR_DIVERGED,
                       "training diverged: the validation loss of the last weights is not finite. "
                       "Lower the learning rate.");
}

/* After a signal the process may have only a second, so the checkpoint comes first. */
static void save_final_files(keel_runner *runner) {
    const keel_training *training = &runner->training;
    if (keel_error_code(training->context) == KEEL_ERROR_DIVERGED) {
        if (keel_keeps_best(runner))
            keel_save_weights(runner);
        keel_draw_curves(&runner->memory, runner->folder.path.text, runner->recipe.name);
    }
    if (keel_trainer_progress(training->trainer)->step > 0 || training->is_fitted)
        keel_save_run(runner, true);
    if (runner->memory_profile)
        keel_save_memory_profile(training->context, runner->memory_profile);
}

static void train(keel_runner *runner) {
    const keel_training *training = &runner->training;
    keel_trainer *trainer = training->trainer;
    keel_train_options options;
    keel_train_options_init(&options, sizeof options);
    options.steps = keel_total_steps(training);
    options.valid = training->valid_data;
    options.hook = keel_on_event;
    options.hook_user = runner;
    options.shards = runner->shards;
    runner->bar = keel_progress_bar_open(keel_trainer_progress(trainer));
    keel_score_start(runner);
    if (training->before_steps && options.steps > 0 && keel_trainer_progress(trainer)->step == 0 &&
        keel_runner_ok(runner))
        training->before_steps(&runner->training);
    runner->gave_up =
        keel_agree_on(runner, runner->gave_up && keel_is_out_of_patience(runner), true);
    if (!runner->gave_up && (options.steps > 0 || !training->is_fitted))
        keel_train(trainer, training->train_data, &options);
    keel_progress_bar_clear(&runner->bar);
    if (runner->gave_up && keel_trainer_progress(trainer)->step < options.steps)
        keel_print_on_rank_0("the held-out rows have gained nothing since step %" PRId64
                             ", so training ends early\n",
                             runner->best_step);
    if (check_signals(runner) && training->valid_data)
        check_last_weights(runner);
    if (!runner->stop_signal && !keel_keeps_best(runner))
        keel_note_scores(runner, "valid");
    keel_gather_run(runner);
    if (keel_runner_is_rank_0(runner))
        save_final_files(runner);
    keel_end_profile(runner);
    if (keel_runner_barrier(runner) && !runner->stop_signal &&
        (training->test_data || training->conclude) && keel_take_saved_weights(runner)) {
        if (keel_conclude_run(runner) && training->test_data &&
            keel_evaluate(trainer, training->test_data, "test"))
            keel_note_scores(runner, "test");
        check_signals(runner);
    }
}

static int exit_code(const keel_runner *runner) {
    const keel_context *context = runner->training.context;
    if (keel_runner_ok(runner))
        return runner->stop_signal ? 128 + runner->stop_signal : KEEL_EXIT_DONE;
    return runner->is_misused                                ? KEEL_EXIT_USAGE
           : keel_error_code(context) == KEEL_ERROR_DIVERGED ? KEEL_EXIT_DIVERGED
                                                             : KEEL_EXIT_FAILED;
}

static int report(keel_runner *runner) {
    const keel_context *context = runner->training.context;
    const char *command = runner->recipe.command;
    const char *message =
        context && !keel_ok(context) ? keel_error_message(context) : runner->error.message;
    int status = exit_code(runner);
    /* Rank 0 speaks for all, unless they may have lost each other. */
    if (!keel_runner_is_rank_0(runner) && keel_error_code(context) != KEEL_ERROR_RANKS)
        return status;
    if (status == KEEL_EXIT_USAGE)
        return keel_usage_error(command, "%s", message);
    if (keel_runner_ok(runner))
        print_result(runner);
    else
        keel_print_failure(command, message);
    if (status != KEEL_EXIT_DONE && runner->saved_step > 0)
        keel_print_on_rank_0("step %" PRId64 " is saved; go on from it with --out %s --resume\n",
                             runner->saved_step, runner->folder.path.text);
    return status;
}

static int run(keel_runner *runner) {
    if (!make_context(runner))
        return report(runner);
    keel_begin_profile(runner);
    if (open_earlier_run(runner) && runner->recipe.needs_data &&
        !keel_flag_given(&runner->training, "--data")) {
        char mistake[sizeof(keel_path) + 64];
        snprintf(mistake, sizeof mistake, "--data PATH is needed, since %s holds no run yet",
                 runner->out);
        keel_refuse_flags(&runner->training, mistake);
    }
    bool is_built = keel_runner_ok(runner) && build(runner);
    keel_phase_begin(runner->training.context, "check the data and open the run");
    json_t *record = is_built ? keel_make_record(runner) : NULL;
    bool are_alike = keel_compare_ranks(runner, record);
    keel_defer_signals(runner->training.context);
    if (are_alike)
        keel_begin_saving(runner, record);
    keel_range_end(runner->training.context);
    keel_begin_memory_profile(runner);
    if (keel_runner_barrier(runner)) {
        print_setup(runner);
        train(runner);
    }
    json_decref(record);
    return report(runner);
}

static void clear_runner(keel_runner *runner) {
    keel_defer_signals(NULL);
    keel_context_free(runner->training.context);
    keel_log_close(&runner->log);
    keel_unlock_folder(&runner->folder);
    json_decref(runner->parser.given);
    json_decref(runner->description);
    json_decref(runner->earlier);
    json_decref(runner->best);
    json_decref(runner->scores);
    keel_memory_trim(&runner->memory);
}

int keel_app_main(const keel_recipe *recipe, int argc, char **argv) {
    keel_runner runner = {.recipe = default_recipe, .folder.lock = -1, .log.file = -1};
    runner.memory =
        (keel_memory){keel_system_allocate, keel_system_release, .error = &runner.error};
    runner.folder.error = &runner.error;
    runner.log.memory = &runner.memory;
    keel_options_read(&runner.error, "keel_recipe", &runner.recipe, sizeof runner.recipe, recipe);
    if (!runner.recipe.command)
        runner.recipe.command = argc > 0 ? keel_name_of(argv[0]) : "keel";
    if (!runner.recipe.build || !runner.recipe.name || (runner.recipe.flags && !runner.recipe.user))
        keel_error_set(&runner.error, KEEL_ERROR_ARGUMENT,
                       "a recipe needs a name, a build function, and a `user` for any flags");
    if (!keel_runner_ok(&runner) ||
        !keel_check_flags(&runner.error, runner.recipe.flags, KEEL_FLAG_FREE_TEXT))
        return report(&runner);
    int status;
    keel_catch_signals();
    if (keel_read_settings(&runner, argc, argv, &status))
        status = run(&runner);
    status = keel_finish_output(runner.recipe.command, status);
    clear_runner(&runner);
    keel_restore_signals();
    return status;
}
