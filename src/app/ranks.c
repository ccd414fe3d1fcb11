/* Keeping the ranks of a run together. Rank 0 alone has the run's folder and prints. */
#include "app/runner.h"

/* After a signal, mpirun leaves the ranks a second to gather the state, which passes through each
 * of them. Two moments for so many weights in all take 256 MiB, which even one link of 10 Gb/s
 * carries in a quarter of that. */
#define MOST_GATHERED_BY_DEFAULT (32 << 20)

bool keel_runner_barrier(keel_runner *runner) {
    keel_context *context = runner->training.context;
    if (runner->error.code != KEEL_OK)
        keel_set_error(context, runner->error.code, runner->error.message);
    return keel_barrier(context);
}

int64_t keel_agree_on(keel_runner *runner, int64_t value, bool broadcasts) {
    keel_context *context = runner->training.context;
    if (!keel_runner_barrier(runner) || keel_rank_count(context) == 1)
        return value;
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *own = keel_from_data(context, &value, KEEL_I64, KEEL_SCALAR_SHAPE);
    keel_read(broadcasts ? keel_broadcast(own, 0) : keel_all_reduce(own, KEEL_COMBINE_MAX), &value,
              KEEL_I64, 1);
    keel_scope_end(scope);
    return value;
}

/* A recipe that concludes may train on and save, and would not know to gather. */
bool keel_chooses_shards(const keel_runner *runner) {
    const keel_training *training = &runner->training;
    keel_module *model = keel_trainer_model(training->trainer);
    int64_t weights = 0;
    for (int64_t i = 0; i < keel_parameter_count(model); i++)
        if (keel_requires_grad(keel_parameter_at(model, i)))
            weights += keel_numel(keel_parameter_at(model, i));
    return keel_rank_count(training->context) > 1 &&
           strcmp(keel_context_device(training->context), "cpu") == 0 &&
           (runner->sharding == KEEL_SHARD_AUTO
                ? weights <= MOST_GATHERED_BY_DEFAULT / keel_rank_count(training->context) &&
                      !training->conclude
                : runner->sharding == KEEL_SHARD_ON);
}

void keel_gather_run(keel_runner *runner) {
    if (runner->shards)
        keel_checkpoint_gather(keel_trainer_checkpoint(runner->training.trainer));
}

static void compare(keel_runner *runner, const json_t *value, const char *what) {
    keel_text text = {0};
    if (value)
        keel_json_append(&runner->memory, &text, value, false);
    int64_t own = text.items ? (int64_t)keel_hash(keel_span_of(text.items)) : 0;
    if (keel_agree_on(runner, own, true) != own)
        keel_error_set(&runner->error, KEEL_ERROR_STATE, "has other %s than rank 0: %.300s", what,
                       text.items);
    keel_free(&runner->memory, text.items);
}

bool keel_compare_ranks(keel_runner *runner, const json_t *record) {
    static const char *const settings[][2] = {{"seed", "--seed"},   {"batch", "--batch"},
                                              {"steps", "--steps"}, {"lr", "--lr"},
                                              {"dtype", "--dtype"}, {"sharded", "--shard"}};
    if (keel_rank_count(runner->training.context) == 1)
        return keel_runner_ok(runner);
    for (int i = 0; i < KEEL_COUNT(settings); i++)
        compare(runner, json_object_get(json_object_get(record, "settings"), settings[i][0]),
                settings[i][1]);
    compare(runner, json_object_get(record, "data"), "data");
    return keel_runner_barrier(runner);
}
