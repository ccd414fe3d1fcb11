/* The flags that every recipe has. */
#include "app/runner.h"
#include "app/stored_text.h"
#include "base/number.h"
#include "os/pool.h"

#include <math.h>
#include <string.h>

#define FIELD(name) offsetof(keel_runner, name)

static const keel_flag shared_flags[] = {
    {"--data", "PATH", KEEL_FLAG_PATH, FIELD(training.data), "the training data"},
    {"--valid", "PATH", KEEL_FLAG_PATH, FIELD(training.valid),
     "the validation set, which chooses the best weights; else some of --data"},
    {"--test", "PATH", KEEL_FLAG_PATH, FIELD(training.test), "data to score once, at the end"},
    {"--out", "RUN", KEEL_FLAG_TEXT, FIELD(out), "the run's folder; default: a new one in runs/"},
    {"--resume", NULL, KEEL_FLAG_SWITCH, FIELD(resume), "go on from the checkpoint in --out"},
    {"--epochs", "N", KEEL_FLAG_COUNT, FIELD(training.epochs), "passes over the data, in all"},
    {"--steps", "N", KEEL_FLAG_COUNT, FIELD(training.steps), "steps in all, in place of --epochs"},
    {"--batch", "N", KEEL_FLAG_COUNT, FIELD(training.batch), "rows in a step"},
    {"--accumulate", "N", KEEL_FLAG_COUNT, FIELD(training.accumulate),
     "cut each batch into N parts, to save memory"},
    {"--lr", "X", KEEL_FLAG_RATE, FIELD(training.learning_rate), "the peak learning rate"},
    {"--seed", "N", KEEL_FLAG_WHOLE, FIELD(training.seed),
     "for the initial weights and the shuffling; default 0"},
    {"--dtype", KEEL_PRECISIONS, KEEL_FLAG_CHOICE, FIELD(dtype),
     "the precision of matrix products; default f32"},
    {"--device", "NAME", KEEL_FLAG_TEXT, FIELD(device), "cpu, cuda[:N] or opencl[:N]; default cpu"},
    {"--gradient-dtype", "f32|bf16", KEEL_FLAG_CHOICE, FIELD(gradient_dtype),
     "in which gradients travel between ranks; default f32"},
    {"--shard", "auto|on|off", KEEL_FLAG_CHOICE, FIELD(sharding),
     "divide the optimizer's work and memory among ranks; default auto"},
    {"--threads", "N", KEEL_FLAG_COUNT, FIELD(threads),
     "default: one for each physical core that it may use"},
    {"--eager", NULL, KEEL_FLAG_SWITCH, FIELD(eager), "run op by op, with no capture"},
    {"--save-every", "STEPS", KEEL_FLAG_COUNT, FIELD(save_every), "save a checkpoint this often"},
    {"--save-seconds", "X", KEEL_FLAG_RATE, FIELD(save_seconds),
     "and this often; default 60, or longer if saving is slow"},
    {"--profile", "WAIT,WARMUP,ACTIVE", KEEL_FLAG_TEXT, FIELD(schedule),
     "time each op in ACTIVE steps, and write trace.json"},
    {"--memory-profile", "FILE", KEEL_FLAG_TEXT, FIELD(memory_profile),
     "keep a pprof profile of the memory up to date"},
    {"--json", NULL, KEEL_FLAG_SWITCH, FIELD(json), "print the result as one JSON object"},
    {"--keep-last", NULL, KEEL_FLAG_SWITCH, FIELD(keeps_last),
     "make the last weights the run's model, and not the best"},
    {0},
};

const keel_flag *keel_shared_flags(void) {
    return shared_flags;
}

bool keel_flag_given(const keel_training *training, const char *flag) {
    return training && keel_has_flag(&((const keel_runner *)training)->parser.arguments, flag);
}

void keel_refuse_flags(keel_training *training, const char *message) {
    keel_runner *runner = (keel_runner *)training;
    if (!runner || !keel_runner_ok(runner))
        return;
    runner->is_misused = true;
    keel_set_error(training->context, KEEL_ERROR_ARGUMENT, message);
}

bool keel_names_total(const keel_runner *runner, const char *flag) {
    return (strcmp(flag, "--epochs") == 0 || strcmp(flag, "--steps") == 0) &&
           !keel_flag_named(runner->recipe.flags, flag);
}

static int count_totals(const keel_runner *runner, const json_t *flags) {
    return (json_object_get(flags, "--epochs") && keel_names_total(runner, "--epochs")) +
           (json_object_get(flags, "--steps") && keel_names_total(runner, "--steps"));
}

bool keel_holds_total(const keel_runner *runner, const json_t *flags) {
    return count_totals(runner, flags) > 0;
}

static const char *find_mistake(const keel_runner *runner) {
    const keel_training *training = &runner->training;
    if (runner->resume && !runner->out)
        return "--resume needs --out RUN, the folder of the run";
    if (runner->recipe.needs_data && !keel_flag_given(training, "--data") && !runner->resume)
        return "--data PATH is needed";
    if (count_totals(runner, runner->parser.given) > 1)
        return "give --epochs or --steps, not both";
    if (runner->schedule && !keel_read_schedule(runner->schedule, &(keel_profiler_options){0}))
        return "--profile takes WAIT,WARMUP,ACTIVE[,REPEAT], such as 5,2,10, with 1 or more active "
               "steps";
    return runner->threads > KEEL_MAX_THREADS ? "--threads takes at most 1024" : NULL;
}

bool keel_read_settings(keel_runner *runner, int argc, char **argv, int *status) {
    const keel_recipe *recipe = &runner->recipe;
    runner->training = (keel_training){.user = recipe->user,
                                       .epochs = recipe->epochs,
                                       .batch = recipe->batch,
                                       .learning_rate = recipe->learning_rate,
                                       .format_version = KEEL_RUN_FORMAT,
                                       .accumulate = 1,
                                       .judged_by = "valid_loss",
                                       .fitted_loss = NAN};
    runner->save_seconds = -1;
    keel_format(runner->example, sizeof runner->example, "%s%s --out runs/first", recipe->command,
                recipe->needs_data ? " --data PATH" : "");
    runner->parser =
        (keel_parser){.command = {.name = recipe->command,
                                  .usage = recipe->needs_data ? "--data PATH [flags]" : "[flags]",
                                  .summary = recipe->summary,
                                  .example = recipe->example ? recipe->example : runner->example,
                                  .flags = recipe->flags,
                                  .user = recipe->user},
                      .shared = {.flags = shared_flags, .fields = runner},
                      .given = json_object()};
    if (!keel_parse_flags(&runner->parser, argc - 1, argv + 1, status))
        return false;
    const char *mistake = find_mistake(runner);
    if (mistake)
        *status = keel_usage_error(recipe->command, "%s", mistake);
    return !mistake;
}

/* These say where and how a process runs, and not what it trains. */
static bool belongs_to_process(const keel_runner *runner, const char *flag) {
    static const char *const flags[] = {"--out",     "--resume", "--json",    "--device",
                                        "--threads", "--eager",  "--profile", "--memory-profile"};
    for (int i = 0; i < KEEL_COUNT(flags); i++)
        if (strcmp(flags[i], flag) == 0)
            return !keel_flag_named(runner->recipe.flags, flag);
    return false;
}

bool keel_inherit_settings(keel_runner *runner) {
    const keel_training *training = &runner->training;
    bool has_total = keel_holds_total(runner, runner->parser.given);
    json_t *flags = json_object_get(runner->earlier, "flags"), *value;
    const char *flag;
    json_object_foreach(flags, flag, value) {
        if (keel_flag_given(training, flag) || belongs_to_process(runner, flag) ||
            (has_total && keel_names_total(runner, flag)))
            continue;
        if (!keel_set_flag(&runner->parser, flag, keel_stored_text(flags, flag)))
            return keel_error_set(&runner->error, KEEL_ERROR_FORMAT,
                                  "%s: was started with a %s that this program does not take",
                                  runner->out, flag);
    }
    return true;
}
