/* Keeping the ranks of a run together. Rank 0 alone has the run's folder and prints. */
#include "app/runner.h"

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
    static const char *const settings[][2] = {{"seed", "--seed"},
                                              {"batch", "--batch"},
                                              {"steps", "--steps"},
                                              {"lr", "--lr"},
                                              {"dtype", "--dtype"}};
    if (keel_rank_count(runner->training.context) == 1)
        return keel_runner_ok(runner);
    for (int i = 0; i < KEEL_COUNT(settings); i++)
        compare(runner, json_object_get(json_object_get(record, "settings"), settings[i][0]),
                settings[i][1]);
    compare(runner, json_object_get(record, "data"), "data");
    return keel_runner_barrier(runner);
}
