/* A table's target: whether it is classified or regressed, and its values. */
#include "data/messages.h"
#include "data/scaling.h"
#include "data/table/dates.h"
#include "data/table/table.h"

#include <inttypes.h>

enum {
    FEWEST_AMOUNTS = 5
};

static bool is_classified(const keel_table *table) {
    const keel_column *target = table->target;
    const keel_column_stats *stats = &target->stats;
    if (table->task != KEEL_TASK_AUTO)
        return table->task == KEEL_TASK_CLASSIFY;
    if (stats->texts > 0 || stats->numbers == 0 || target->holds_codes)
        return true;
    if (table->is_of_format_1)
        return keel_has_few_numbers_in_format_1(table);
    if (!stats->is_whole || target->texts.overflowed)
        return false;
    /* A small table has few values, whatever they are. Classes recur. */
    int64_t distinct = keel_count_numbers(table, target, table->rows);
    return distinct <= KEEL_FEW_VALUES &&
           !(table->makes_features && distinct >= FEWEST_AMOUNTS && 2 * distinct > stats->numbers);
}

static bool refuse_constant(const keel_table *table, const char *value) {
    return KEEL_BAD_DATA(
        table->memory,
        "%s: the target column \"%s\" has only the one value \"%s\"; --target names another",
        table->path, table->target->name, value);
}

bool keel_decide_task(keel_table *table) {
    keel_column *target = table->target;
    const keel_column_stats *stats = &target->stats;
    keel_count_cells(table, target);
    target->holds_codes = keel_holds_codes(table, target);
    if (stats->texts > 0 &&
        (table->task == KEEL_TASK_REGRESS ||
         (table->task == KEEL_TASK_AUTO && !target->holds_codes &&
          keel_has_stray_texts(stats, keel_count_numbers(table, target, table->rows)))))
        return keel_refuse_text(table, target,
                                "Correct it or leave it empty, or give --task classify.");
    bool classifies = is_classified(table);
    if (classifies && !table->is_of_format_1)
        keel_settle_target_gaps(table);
    int64_t dropped =
        keel_drop_rows(table, table->is_of_format_1 ? keel_absence_of_target_in_format_1(target)
                                                    : KEEL_MAYBE_MISSING);
    if (table->rows == 0)
        return KEEL_BAD_DATA(
            table->memory,
            "%s: no row has a value in the target column \"%s\"; --target names another",
            table->path, target->name);
    if (dropped > 0)
        keel_add_note(table->memory, "%s: left out %" PRId64 " row%s with no \"%s\"", table->path,
                      dropped, keel_plural(dropped), target->name);
    keel_count_cells(table, target);
    if (!classifies && keel_check_size(table, target) && table->makes_features &&
        stats->least == stats->most)
        return refuse_constant(table, keel_shortest((float)stats->least).text);
    return classifies;
}

static bool refuse_many(const keel_table *table, int64_t count) {
    const keel_column *target = table->target;
    const char *advice = target->stats.texts == 0   ? ", and --task regress takes them as numbers"
                         : target->texts.overflowed ? ""
                                                    : ", and --task classify takes them anyway";
    if (target->texts.overflowed)
        return KEEL_BAD_DATA(table->memory,
                             "%s: the target column \"%s\" has too many different values to be "
                             "classes: the limit is %d, with %d bytes in all; --target names "
                             "another%s",
                             table->path, target->name, KEEL_MOST_CLASSES, KEEL_MOST_LISTED_BYTES,
                             advice);
    return KEEL_BAD_DATA(table->memory,
                         "%s: the target column \"%s\" has %" PRId64 " different values in %" PRId64
                         " rows, too many to be classes; --target names another%s",
                         table->path, target->name, count, table->rows, advice);
}

static bool are_dates(const json_t *classes) {
    keel_date_survey survey = {0};
    for (size_t i = 0; i < json_array_size(classes); i++)
        keel_survey_date(&survey, keel_span_of(json_string_value(json_array_get(classes, i))), 0,
                         1);
    return keel_holds_dates(&survey);
}

bool keel_list_table_classes(keel_table *table, json_t *outputs) {
    keel_column *target = table->target;
    if (target->texts.overflowed)
        return refuse_many(table, 0);
    for (int64_t i = 0; i < target->values.count; i++)
        target->values.items[i].trained = target->values.items[i].count;
    json_t *classes = table->is_of_format_1 ? keel_list_values_of_format_1(table, target)
                                            : keel_list_values(table, target, false);
    if (!keel_json_set(table->memory->error, outputs, "classes", classes) ||
        !keel_sound(table->memory))
        return false;
    int64_t count = (int64_t)json_array_size(classes);
    if (table->task == KEEL_TASK_AUTO && count > KEEL_FEW_VALUES && table->makes_features &&
        are_dates(classes))
        return KEEL_BAD_DATA(table->memory,
                             "%s: the target column \"%s\" holds dates; --target names another. To "
                             "predict a date, add a column of the days until it, and predict that. "
                             "--task classify takes each date for a class.",
                             table->path, target->name);
    if (table->task == KEEL_TASK_AUTO && count > KEEL_FEW_VALUES && 2 * count > table->rows)
        return refuse_many(table, count);
    keel_note_on_lone_texts(table, target, classes);
    json_t *counts = keel_start_class_counts(table->memory, outputs);
    for (int64_t i = 0; i < target->values.count; i++)
        if (target->values.items[i].count > 0)
            keel_count_class(counts, (int64_t)target->values.items[i].code,
                             target->values.items[i].count);
    return count > 1 || refuse_constant(table, json_string_value(json_array_get(classes, 0)));
}

static keel_tensor *number_classes(const keel_table *table, keel_context *context) {
    const keel_column *target = table->target;
    keel_tensor *targets = keel_zeros(context, KEEL_I64, 1, &table->rows);
    int64_t *values = (int64_t *)keel_data(targets);
    for (int64_t row = 0; values && row < table->rows; row++)
        values[row] =
            (int64_t)target->values.items[keel_unbox(*keel_cell_at(table, target, row))].code;
    return targets;
}

keel_tensor *keel_fit_target(keel_table *table, const keel_dataset *dataset, const bool *trains) {
    json_t *outputs = json_object_get(dataset->description, "outputs");
    keel_error *error = table->memory->error;
    if (json_object_get(outputs, "classes"))
        return number_classes(table, dataset->context);
    json_t *scale = keel_fit_number(table, dataset, table->target, trains);
    keel_json_set(error, outputs, "mean", json_pack("[O]", json_object_get(scale, "mean")));
    keel_json_set(error, outputs, "deviation",
                  json_pack("[O]", json_object_get(scale, "deviation")));
    json_decref(scale);
    keel_scope scope = keel_scope_begin(dataset->context);
    keel_tensor *targets = keel_zeros(dataset->context, KEEL_F64, KEEL_SHAPE(table->rows, 1));
    double *values = (double *)keel_data(targets);
    for (int64_t row = 0; values && row < table->rows; row++)
        values[row] = keel_number_of(table->target, *keel_cell_at(table, table->target, row));
    return keel_scope_escape(scope, keel_cast(targets, keel_dtype_of_targets(dataset)));
}
