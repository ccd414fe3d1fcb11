/* The weights that a run leaves: its best, and until there are any, its last. */
#include "app/runner.h"
#include "base/number.h"
#include "formats/run_files.h"
#include "os/clock.h"
#include "os/reader.h"
#include "os/writer.h"

#include <inttypes.h>
#include <malloc.h>
#include <math.h>

#define VALIDATION "valid_"
#define STEP "step"
#define WORSE 0.01
#define COPIED_BYTES ((size_t)1 << 20)

bool keel_is_validation_metric(const char *name) {
    return strncmp(name, VALIDATION, strlen(VALIDATION)) == 0;
}

bool keel_keeps_best(const keel_runner *runner) {
    return runner->training.format_version > 1 && !runner->training.keeps_last &&
           !runner->keeps_last && runner->best;
}

bool keel_has_best_folder(const keel_runner *runner) {
    const keel_training *training = &runner->training;
    return training->valid_data &&
           (!training->save_model || training->keeps_last || runner->keeps_last);
}

static keel_path weights_in(const keel_runner *runner, bool in_best) {
    const char *folder = runner->folder.path.text;
    if (runner->training.save_model)
        return keel_join_path(folder, KEEL_RUN_BEST_STATE);
    return keel_join_path(in_best ? KEEL_PATH(folder, KEEL_RUN_BEST) : folder,
                          runner->training.stores_adapter ? KEEL_ADAPTER_MODEL : KEEL_RUN_MODEL);
}

static keel_dictionary *state_without_frozen(keel_module *model) {
    keel_context *context = keel_module_context(model);
    keel_dictionary *all = keel_state_dict(model), *frozen = keel_dictionary_new(context),
                    *rest = keel_dictionary_new(context);
    keel_scope scope = keel_scope_begin(context);
    for (int64_t i = 0; i < keel_parameter_count(model); i++)
        if (!keel_requires_grad(keel_parameter_at(model, i)))
            keel_dictionary_set(frozen, keel_parameter_name(model, i), keel_parameter_at(model, i));
    for (int64_t i = 0; i < keel_dictionary_count(all) && keel_ok(context); i++) {
        const char *name = keel_dictionary_entry(all, i)->name;
        if (!keel_dictionary_has(frozen, name))
            keel_dictionary_set(rest, name, keel_dictionary_get(all, name));
    }
    keel_scope_end(scope);
    keel_dictionary_free(frozen);
    keel_dictionary_free(all);
    return rest;
}

static keel_dictionary *stored_weights(const keel_runner *runner) {
    keel_module *model = keel_trainer_model(runner->training.trainer);
    return runner->training.save_model       ? state_without_frozen(model)
           : runner->training.stores_adapter ? keel_adapter_state_dict(model)
                                             : keel_state_dict(model);
}

/* Through the recipe. The folder that is to hold the best model is best/, if there is one. */
static bool save_model(keel_runner *runner, bool as_best) {
    const char *folder = runner->folder.path.text;
    runner->training.save_model(&runner->training, as_best && keel_has_best_folder(runner)
                                                       ? KEEL_PATH(folder, KEEL_RUN_BEST)
                                                       : folder);
    return keel_runner_ok(runner);
}

/* `figures` is NULL if these weights have not been scored. */
static bool export_weights(const keel_runner *runner, const char *path, json_t *figures) {
    const keel_trainer *trainer = runner->training.trainer;
    keel_dictionary *weights = stored_weights(runner);
    char text[32];
    keel_dictionary_set_note(weights, "format", "pt");
    keel_format(text, sizeof text, "%" PRId64, keel_trainer_progress(trainer)->step);
    keel_dictionary_set_note(weights, STEP, text);
    const char *name;
    json_t *value;
    json_object_foreach(figures, name, value) {
        keel_format(text, sizeof text, "%.17g", json_number_value(value));
        keel_dictionary_set_note(weights, name, json_is_number(value) ? text : "");
    }
    bool saved = keel_save_verified(weights, path);
    keel_dictionary_free(weights);
    return saved;
}

static bool copy_weights(keel_runner *runner, bool into_best) {
    keel_path from = weights_in(runner, !into_best), to = weights_in(runner, into_best);
    keel_reader *reader = keel_reader_open(&runner->memory, from.text);
    char *block = reader ? keel_allocate(&runner->memory, COPIED_BYTES) : NULL;
    keel_writer writer;
    keel_writer_open(&writer, &runner->error, to.text);
    for (size_t size = COPIED_BYTES; block && size == COPIED_BYTES;) {
        size = keel_reader_read(reader, block, COPIED_BYTES);
        size = keel_writer_append(&writer, block, size) ? size : 0;
    }
    keel_free(&runner->memory, block);
    keel_reader_close(reader);
    return keel_writer_close(&writer);
}

/* A file that is missing or damaged, or has no score, gives no best weights and no error. */
static bool read_figures(keel_runner *runner, bool in_best) {
    keel_context *context = runner->training.context;
    keel_dictionary *weights = keel_load_verified(context, weights_in(runner, in_best).text);
    keel_clear_error(context);
    const char *step = keel_dictionary_note(weights, STEP), *name;
    json_t *figures = json_object();
    for (int64_t i = 0; (name = keel_dictionary_note_key(weights, i)); i++) {
        double value;
        if (keel_is_validation_metric(name))
            keel_json_set(&runner->error, figures, name,
                          keel_parse_real(keel_dictionary_note(weights, name), &value)
                              ? keel_json_number(value)
                              : json_null());
    }
    if (json_is_number(json_object_get(figures, runner->training.judged_by)) && step &&
        keel_parse_integer(step, &runner->best_step))
        runner->best = json_incref(figures);
    json_decref(figures);
    keel_dictionary_free(weights);
    return runner->best != NULL;
}

/* best/ may be ahead of the checkpoint, so it alone knows its score. */
bool keel_find_best(keel_runner *runner) {
    return read_figures(runner, true) || runner->training.save_model ||
           !read_figures(runner, false) || copy_weights(runner, true);
}

bool keel_note_evaluation(keel_runner *runner) {
    const keel_trainer *trainer = runner->training.trainer;
    const keel_training *training = &runner->training;
    double lowest = runner->best
                        ? json_number_value(json_object_get(runner->best, training->judged_by))
                        : INFINITY,
           loss = keel_metric(trainer, training->judged_by);
    if (runner->best && runner->best_step == 0)
        lowest -= training->margin * fabs(lowest);
    if (!isfinite(loss) || loss >= lowest)
        return true;
    json_decref(runner->best);
    runner->best = json_object();
    runner->best_step = keel_trainer_progress(trainer)->step;
    runner->has_copied_best = false;
    for (int i = 0; i < keel_metric_count(trainer); i++) {
        const char *name = keel_metric_name(trainer, i);
        if (keel_is_validation_metric(name))
            keel_json_set(&runner->error, runner->best, name,
                          keel_json_number(keel_metric(trainer, name)));
    }
    keel_add_scores(runner, "valid", runner->best);
    /* The score is stored last, so that a resume never takes the model for newer than it is. */
    return keel_runner_ok(runner) && (!training->save_model || save_model(runner, true)) &&
           export_weights(runner, weights_in(runner, true).text, runner->best);
}

bool keel_is_out_of_patience(const keel_runner *runner) {
    const keel_training *training = &runner->training;
    const keel_progress *progress = keel_trainer_progress(training->trainer);
    return training->patience > 0 && keel_keeps_best(runner) &&
           progress->step - runner->best_step >= training->patience;
}

bool keel_is_past_best(const keel_runner *runner) {
    const keel_training *training = &runner->training;
    double lowest = json_number_value(json_object_get(runner->best, training->judged_by));
    return keel_is_out_of_patience(runner) &&
           keel_metric(training->trainer, training->judged_by) > lowest + WORSE * fabs(lowest);
}

bool keel_save_weights(keel_runner *runner) {
    if (runner->training.save_model)
        return keel_keeps_best(runner) || save_model(runner, false);
    if (!keel_keeps_best(runner))
        return export_weights(runner, weights_in(runner, false).text, NULL);
    if (!runner->has_copied_best)
        runner->has_copied_best = copy_weights(runner, false);
    return runner->has_copied_best;
}

/* So that the weights that are read do not lie on top of what training has freed. */
static void release_memory(keel_context *context) {
    keel_trim_memory(context);
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

/* The other ranks need not see the run's folder. keel_load_state_dict would hold a second copy of
 * the model beside the optimizer's state, and so set the run's peak memory. */
bool keel_take_saved_weights(keel_runner *runner) {
    keel_context *context = runner->training.context;
    if (!keel_agree_on(runner, keel_keeps_best(runner), true))
        return keel_runner_ok(runner);
    keel_dictionary *own = stored_weights(runner);
    if (keel_runner_is_rank_0(runner)) {
        release_memory(context);
        keel_load_in_place(own, weights_in(runner, false).text);
    }
    for (int64_t i = 0;
         keel_rank_count(context) > 1 && i < keel_dictionary_count(own) && keel_ok(context); i++) {
        keel_scope scope = keel_scope_begin(context);
        keel_tensor *tensor = keel_dictionary_get(own, keel_dictionary_entry(own, i)->name);
        keel_assign(tensor, keel_broadcast(tensor, 0));
        keel_scope_end(scope);
    }
    keel_dictionary_free(own);
    return keel_runner_barrier(runner);
}

bool keel_conclude_run(keel_runner *runner) {
    keel_training *training = &runner->training;
    if (!training->conclude || !training->save_model)
        return true;
    bool is_untrained = keel_trainer_progress(training->trainer)->step == 0;
    int64_t step = keel_agree_on(runner,
                                 keel_keeps_best(runner) ? runner->best_step
                                 : is_untrained          ? 0
                                                         : -1,
                                 true);
    double start = keel_seconds();
    if (step >= 0 && keel_runner_ok(runner))
        training->conclude(training, step);
    runner->concluding_seconds = keel_seconds() - start;
    if (step >= 0 && keel_runner_ok(runner) && keel_runner_is_rank_0(runner))
        save_model(runner, false);
    return keel_runner_barrier(runner);
}
