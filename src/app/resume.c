/* Going on with a run: what may differ from its start, and what may not. */
#include "app/launcher.h"
#include "app/runner.h"
#include "formats/run_files.h"

#include <inttypes.h>

/* Where two JSON values first differ, and what each has there, as run.json would write it. */
typedef struct difference {
    keel_memory *memory;
    const json_t *description; /* the earlier one */
    bool has_same_data;
    keel_text place, before, now;
} difference;

static void format_value(keel_memory *memory, keel_text *text, const json_t *value) {
    text->count = 0;
    if (value && !json_is_null(value))
        keel_json_append(memory, text, value, false);
    else
        keel_text_append(memory, text, "absent");
}

/* `is_of_data` says that the values tell of the data, which its checksums vouch for. There a later
 * keel may add keys, and a scaling may differ in its last digits, with the instruction set. */
static bool differ(difference *found, json_t *before, json_t *now, bool is_of_data);

static bool members_differ(difference *found, const char *key, json_t *before, json_t *now,
                           bool is_of_data) {
    int64_t length = found->place.count;
    keel_text_append(found->memory, &found->place, "%s%s", length ? "." : "", key);
    if (differ(found, before, now, is_of_data))
        return true;
    found->place.count = length;
    return false;
}

static bool objects_differ(difference *found, json_t *before, json_t *now, bool is_of_data) {
    const char *key;
    json_t *value;
    json_object_foreach(before, key, value) {
        bool is_scaling = is_of_data && (strcmp(key, "mean") == 0 || strcmp(key, "deviation") == 0);
        bool leads_to_data = before == found->description &&
                             (strcmp(key, "inputs") == 0 || strcmp(key, "outputs") == 0);
        bool is_tally = is_of_data && strcmp(key, "counts") == 0; /* the checksum says more */
        if (!is_tally && !(is_scaling && found->has_same_data) &&
            members_differ(found, key, value, json_object_get(now, key),
                           is_of_data || leads_to_data))
            return true;
    }
    json_object_foreach(now, key, value) {
        if (!is_of_data && !json_object_get(before, key) &&
            members_differ(found, key, NULL, value, false))
            return true;
    }
    return false;
}

static bool differ(difference *found, json_t *before, json_t *now, bool is_of_data) {
    if (json_is_object(before) && json_is_object(now))
        return objects_differ(found, before, now, is_of_data);
    bool lists_objects = json_is_object(json_array_get(before, 0)) && json_is_array(now);
    for (size_t i = 0; lists_objects && (json_array_get(before, i) || json_array_get(now, i));
         i++) {
        json_t *item = json_array_get(before, i), *other = json_array_get(now, i);
        if (members_differ(found, keel_json_text(item ? item : other, "name"), item, other,
                           is_of_data))
            return true;
    }
    if (lists_objects)
        return false;
    format_value(found->memory, &found->before, before);
    format_value(found->memory, &found->now, now);
    return found->memory->error->code == KEEL_OK &&
           strcmp(found->before.items, found->now.items) != 0;
}

/* A part of run.json that a resume compares. */
typedef struct comparison {
    const char *section, *key;
    const char *what;
    bool refuses, is_of_data;
} comparison;

/* Causes come before their effects: another seed holds out other rows, which moves every mean. */
static const comparison comparisons[] = {
    {NULL, "recipe", "another recipe", true},
    {"description", "model", "another model", true},
    {"settings", "seed", "another --seed", true},
    {"settings", "batch", "another --batch", true},
    {"description", "inputs", "other data or other columns", true, true},
    {"description", "outputs", "other data or another target", true, true},
    {"data", "train", "other data", true, true},
    {"data", "valid", "other data", true, true},
    {NULL, "description", "another model", true},
    {"settings", "dtype"},
    {"settings", "accumulate"},
    {"settings", "device"},
    {"settings", "isa"},
    {"settings", "threads"},
    {"settings", "eager"},
    {"settings", "ranks"},
    {"settings", "gradient_dtype"},
    {"settings", "sharded"},
};

static json_t *part_of(const json_t *record, const comparison *part) {
    return json_object_get(part->section ? json_object_get(record, part->section) : record,
                           part->key);
}

/* More or fewer rows are the plainest sign of other data, so they are named first. */
static void compare_rows(keel_runner *runner, const json_t *record) {
    const comparison part = {"data", "train"};
    json_int_t before =
                   json_integer_value(json_object_get(part_of(runner->earlier, &part), "rows")),
               now = json_integer_value(json_object_get(part_of(record, &part), "rows"));
    if (before != now)
        keel_error_set(&runner->error, KEEL_ERROR_STATE,
                       "%s: cannot resume with other data: it trained on %lld rows, and now there "
                       "are %lld. Choose another --out for a new run.",
                       runner->out, before, now);
}

static bool compare_records(keel_runner *runner, const json_t *record) {
    difference found = {
        &runner->memory, json_object_get(runner->earlier, "description"),
        json_equal(json_object_get(runner->earlier, "data"), json_object_get(record, "data"))};
    compare_rows(runner, record);
    for (int i = 0; i < KEEL_COUNT(comparisons) && keel_runner_ok(runner); i++) {
        const comparison *part = &comparisons[i];
        found.place.count = 0;
        if ((!part->refuses && !part_of(runner->earlier, part)) ||
            !members_differ(&found, part->key, part_of(runner->earlier, part),
                            part_of(record, part), part->is_of_data))
            continue;
        if (part->refuses)
            keel_error_set(&runner->error, KEEL_ERROR_STATE,
                           "%s: cannot resume with %s: %s was %.300s, and is now %.300s. Choose "
                           "another --out for a new run.",
                           runner->out, part->what, found.place.items, found.before.items,
                           found.now.items);
        else
            keel_print_on_rank_0("%s was %s and is now %s, so the resume is not exact\n", part->key,
                                 found.before.items, found.now.items);
    }
    keel_free(found.memory, found.place.items);
    keel_free(found.memory, found.before.items);
    keel_free(found.memory, found.now.items);
    return keel_runner_ok(runner);
}

/* The checkpoint, and not run.json, knows which rate its optimizers hold. */
static bool load(keel_runner *runner, const char *path) {
    keel_context *context = runner->training.context;
    keel_scope scope = keel_scope_begin(context);
    keel_dictionary *file = keel_load_safetensors(context, path);
    double saved[2] = {0};
    if (keel_dictionary_has(file, KEEL_PLAN_NAME))
        keel_read(keel_dictionary_get(file, KEEL_PLAN_NAME), saved, KEEL_F64, 2);
    keel_dictionary_free(file);
    keel_scope_end(scope);
    keel_checkpoint_load_options options;
    keel_checkpoint_load_options_init(&options, sizeof options);
    options.keep_rates = saved[KEEL_PLAN_RATE] != runner->training.learning_rate;
    return keel_checkpoint_load(keel_trainer_checkpoint(runner->training.trainer), path, &options);
}

bool keel_resume(keel_runner *runner, const json_t *record) {
    const keel_training *training = &runner->training;
    if (!compare_records(runner, record) ||
        !load(runner, KEEL_PATH(runner->out, KEEL_RUN_CHECKPOINT)))
        return false;
    int64_t step = keel_trainer_progress(training->trainer)->step,
            total = keel_total_steps(training);
    if (total < step)
        return keel_error_set(&runner->error, KEEL_ERROR_STATE,
                              "%s: has taken %" PRId64 " steps already, more than the %" PRId64
                              " that are asked for. --steps and --epochs are totals.",
                              runner->out, step, total);
    if (step < total)
        keel_print_on_rank_0("resuming %s at step %" PRId64 " of %" PRId64 "\n", runner->out, step,
                             total);
    else if (total > 0)
        keel_print_on_rank_0("%s has taken all its %" PRId64 " steps; a larger total trains on\n",
                             runner->out, step);
    if (runner->plan[KEEL_PLAN_STEPS] != (double)total)
        keel_print_on_rank_0("the total was %.0f steps and is now %" PRId64
                             ", so the schedule is recomputed\n",
                             runner->plan[KEEL_PLAN_STEPS], total);
    if (runner->plan[KEEL_PLAN_RATE] != training->learning_rate)
        keel_print_on_rank_0("the learning rate was %g and is now %g\n",
                             runner->plan[KEEL_PLAN_RATE], training->learning_rate);
    runner->saved_step = step;
    return true;
}
