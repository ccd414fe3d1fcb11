#include "app/run.h"

#include "app/progress.h"
#include "app/result.h"
#include "base/pool.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <sys/resource.h>

#define FIELD(name) offsetof(keel_run_settings, name)

static const keel_flag shared_flags[] = {
    {"--data", "PATH", KEEL_FLAG_TEXT, FIELD(data), "the training data"},
    {"--valid", "PATH", KEEL_FLAG_TEXT, FIELD(valid),
     "held-out data; else the data's test split, else a tenth"},
    {"--test", "PATH", KEEL_FLAG_TEXT, FIELD(test), "data to score once, at the end"},
    {"--epochs", "N", KEEL_FLAG_COUNT, FIELD(epochs), "passes over the data"},
    {"--steps", "N", KEEL_FLAG_COUNT, FIELD(steps), "steps in all, in place of --epochs"},
    {"--batch", "N", KEEL_FLAG_COUNT, FIELD(batch), "rows in a step"},
    {"--lr", "X", KEEL_FLAG_RATE, FIELD(learning_rate), "the learning rate at its highest"},
    {"--seed", "N", KEEL_FLAG_SEED, FIELD(seed),
     "decides the first weights and the order; default 0"},
    {"--dtype", KEEL_PRECISIONS, KEEL_FLAG_CHOICE, FIELD(dtype),
     "the precision of matrix products; default f32"},
    {"--device", "NAME", KEEL_FLAG_TEXT, FIELD(device), "default cpu"},
    {"--threads", "N", KEEL_FLAG_COUNT, FIELD(threads),
     "default: every core that the process may use"},
    {"--eager", NULL, KEEL_FLAG_SWITCH, FIELD(eager), "run op by op, with no capture"},
    {"--json", NULL, KEEL_FLAG_SWITCH, FIELD(json), "print the result as one JSON object"},
    {0},
};

int64_t keel_run_total_steps(const keel_run_settings *settings, const keel_loader *train) {
    int64_t total = settings->steps;
    if (total == 0 && __builtin_mul_overflow(settings->epochs, keel_loader_batches(train), &total))
        return INT64_MAX;
    return total;
}

static double peak_rss_mb(void) {
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    return (double)usage.ru_maxrss * 1024 / 1e6;
}

static void print_result(const keel_recipe *recipe, const keel_run_settings *settings,
                         const keel_context *context, const keel_trainer *trainer) {
    const keel_progress *progress = keel_trainer_progress(trainer);
    keel_result result = {.json = settings->json};
    keel_result_text(&result, "recipe", recipe->name);
    keel_result_text(&result, "device", keel_context_device(context));
    keel_result_text(&result, "dtype", keel_dtype_name(keel_precision(context)));
    keel_result_text(&result, "isa", keel_context_isa(context));
    keel_result_integer(&result, "threads", keel_context_threads(context));
    keel_result_integer(&result, "steps", progress->step);
    keel_result_real(&result, "train_loss", progress->train_loss);
    for (int i = 0; i < keel_metric_count(trainer); i++)
        keel_result_real(&result, keel_metric_name(trainer, i),
                         keel_metric(trainer, keel_metric_name(trainer, i)));
    keel_result_measured(&result, "step_ms", keel_trainer_step_ms(trainer));
    keel_result_integer(&result, "skipped_steps", progress->skipped_steps);
    keel_result_measured(&result, "peak_rss_mb", peak_rss_mb());
    keel_result_end(&result);
}

static void introduce(const keel_recipe *recipe, const keel_context *context,
                      const keel_job_parts *parts) {
    int64_t weights = 0;
    for (int64_t i = 0; i < keel_parameter_count(parts->model); i++)
        weights += keel_numel(keel_parameter_at(parts->model, i));
    int threads = keel_context_threads(context);
    fprintf(stderr,
            "%s: %" PRId64 " parameters; %" PRId64 " rows to train on, %" PRId64
            " held out; %s, %s, %d thread%s\n",
            recipe->name, weights, keel_loader_rows(parts->train), keel_loader_rows(parts->valid),
            keel_context_device(context), keel_context_isa(context), threads,
            threads == 1 ? "" : "s");
}

static bool train(const keel_recipe *recipe, const keel_run_settings *settings,
                  keel_context *context) {
    keel_job_parts parts = {0};
    if (keel_ok(context))
        recipe->build(context, settings, &parts);
    keel_trainer *trainer = keel_trainer_new(parts.model, parts.optimizer, parts.loss, parts.user);
    if (!trainer)
        return false;
    introduce(recipe, context, &parts);
    keel_set_precision(context, (keel_dtype)settings->dtype);
    keel_trainer_set_eager(trainer, settings->eager);

    keel_display display = keel_display_open();
    keel_train_options options;
    keel_train_options_init(&options, sizeof options);
    options.steps = keel_run_total_steps(settings, parts.train);
    options.valid = parts.valid;
    options.hook = keel_display_event;
    options.hook_user = &display;
    keel_train(trainer, parts.train, &options);
    keel_display_clear(&display);
    /* No later step has checked the last update. */
    if (!isfinite(keel_metric(trainer, "valid_loss")))
        keel_set_error(context, KEEL_ERROR_DIVERGED,
                       "training diverged: the held-out loss of the last weights is not finite. "
                       "Lower the learning rate.");
    if (parts.test)
        keel_evaluate(trainer, parts.test, "test");
    if (keel_ok(context))
        print_result(recipe, settings, context, trainer);
    return keel_ok(context);
}

int keel_run_recipe(const keel_recipe *recipe, int count, char **arguments) {
    char name[64];
    snprintf(name, sizeof name, "keel train %s", recipe->name);
    keel_run_settings settings = {.batch = recipe->batch, .learning_rate = recipe->learning_rate};
    keel_command command = {name,
                            "--data PATH [flags]",
                            recipe->summary,
                            recipe->example,
                            {{shared_flags, &settings}, recipe->own_flags}};
    int status;
    if (!keel_parse_flags(&command, count, arguments, &status))
        return status;
    if (!settings.data)
        return keel_usage_error(name, "--data PATH is needed");
    if (settings.epochs > 0 && settings.steps > 0)
        return keel_usage_error(name, "give --epochs or --steps, not both");
    if (settings.threads > KEEL_MAX_THREADS)
        return keel_usage_error(name, "--threads takes at most %d", KEEL_MAX_THREADS);
    if (settings.epochs == 0 && settings.steps == 0)
        settings.epochs = recipe->epochs;

    keel_context_options options;
    keel_context_options_init(&options, sizeof options);
    options.seed = (uint64_t)settings.seed;
    options.threads = settings.threads;
    options.device = settings.device;
    keel_context *context = keel_context_new(&options);
    bool done = train(recipe, &settings, context);
    if (!done)
        fprintf(stderr, "keel: %s\n", keel_error_message(context));
    status = done                                              ? KEEL_EXIT_DONE
             : keel_error_code(context) == KEEL_ERROR_DIVERGED ? KEEL_EXIT_DIVERGED
                                                               : KEEL_EXIT_FAILED;
    keel_context_free(context);
    return status;
}
