/* --profile and --memory-profile. Rank 0 alone is profiled. */
#include "app/runner.h"
#include "base/number.h"
#include "formats/run_files.h"

#include <stdio.h>

#define MEMORY_PROFILE_SECONDS 1.0

bool keel_read_schedule(const char *text, keel_profiler_options *options) {
    keel_profiler_options_init(options, sizeof *options);
    int64_t *fields[] = {&options->wait, &options->warmup, &options->active, &options->repeat};
    for (int i = 0; i < KEEL_COUNT(fields); i++) {
        char digits[16];
        size_t length = strcspn(text, ",");
        keel_format(digits, sizeof digits, "%.*s", (int)length, text);
        if (length >= sizeof digits || !keel_parse_integer(digits, fields[i]) || *fields[i] < 0)
            return false;
        if (!text[length])
            return options->active > 0;
        text += length + 1;
    }
    return false;
}

void keel_begin_profile(keel_runner *runner) {
    keel_profiler_options options;
    if (runner->schedule && keel_runner_is_rank_0(runner) &&
        keel_read_schedule(runner->schedule, &options))
        runner->profiler = keel_profiler_new(runner->training.context, &options);
}

void keel_end_profile(keel_runner *runner) {
    if (!runner->profiler)
        return;
    keel_context *context = runner->training.context;
    keel_path path = keel_join_path(runner->folder.path.text, KEEL_RUN_TRACE);
    bool has_ops = keel_profiler_summarize(runner->profiler, false) > 0;
    const char *table = keel_profiler_save(runner->profiler, path.text)
                            ? keel_profiler_table(runner->profiler, false)
                            : NULL;
    keel_progress_bar_clear(&runner->bar);
    if (keel_ok(context))
        fprintf(stderr, "\n%s%s\nthe trace is in %s\n\n",
                has_ops ? "" : "the run ended before a step that --profile records\n", table,
                path.text);
    keel_profiler_free(runner->profiler);
    runner->profiler = NULL;
}

/* The file may lie in the run's folder, so this waits until that is there. */
void keel_begin_memory_profile(keel_runner *runner) {
    if (runner->memory_profile && keel_runner_is_rank_0(runner) && keel_runner_ok(runner))
        keel_follow_memory(runner->training.context, runner->memory_profile,
                           MEMORY_PROFILE_SECONDS);
}
