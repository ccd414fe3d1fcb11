/* A table's target: whether it is classified or regressed, and its values. */
#include "base/cell.h"
#include "datasets/messages.h"
#include "datasets/table/table.h"

#include <inttypes.h>

static bool is_classified(keel_table *table, int64_t task) {
    const keel_census *census = &table->target->census;
    if (task != KEEL_TASK_AUTO)
        return task == KEEL_TASK_CLASSIFY;
    if (census->texts == 0 && fmaxf(census->most, -census->least) >= KEEL_LARGEST_EXACT)
        return table->labels.texts.values.count <= KEEL_FEW_VALUES;
    return census->texts > 0 ||
           (census->is_whole &&
            keel_list_numbers(table, table->target, table->rows) <= KEEL_FEW_VALUES);
}

bool keel_decide_task(keel_table *table, int64_t task) {
    keel_column *target = table->target;
    const keel_census *census = &target->census;
    keel_take_census(table, target);
    /* Among words, "none" or "-" is a class. Among numbers it is a gap. */
    int64_t dropped =
        keel_drop_rows(table, census->texts < census->numbers ? KEEL_MAYBE_MISSING : KEEL_MISSING);
    if (table->rows == 0)
        return KEEL_BAD_DATA(
            table->memory,
            "%s: no row has a value in the target column \"%s\"; --target names another",
            table->path, target->name);
    if (dropped > 0) {
        keel_remark(table->memory, "%s: left out %" PRId64 " row%s with no \"%s\"", table->path,
                    dropped, keel_plural(dropped), target->name);
        keel_take_census(table, target);
    }
    if (census->texts > 0 &&
        (task == KEEL_TASK_REGRESS ||
         (task == KEEL_TASK_AUTO &&
          keel_has_stray_texts(census, keel_list_numbers(table, target, table->rows)))))
        return keel_refuse_text(table, target,
                                "Correct it or leave it empty, or give --task classify.");
    keel_remark_on_lone_texts(table, target);
    return is_classified(table, task) || (census->numbers == 0 && task == KEEL_TASK_AUTO);
}

static json_t *list_classes(keel_table *table) {
    keel_values *texts = &table->labels.texts;
    keel_take_census(table, &table->labels);
    KEEL_ARRAY(keel_label) labels = {0};
    for (int64_t i = 0; i < texts->values.count; i++)
        if (texts->values.items[i].count > 0)
            (void)KEEL_PUSH(
                table->memory, &labels,
                (keel_label){keel_lexicon_text(&texts->keys, i), texts->values.items[i].count});
    json_t *classes = keel_list_classes(table->memory, labels.items, labels.count);
    keel_free(table->memory, labels.items);
    return classes;
}

static bool check_classes(const keel_table *table, const json_t *classes, int64_t task) {
    int64_t count = (int64_t)json_array_size(classes);
    const char *name = table->target->name;
    if (table->labels.texts.overflowed ||
        (task == KEEL_TASK_AUTO && count > KEEL_FEW_VALUES && 2 * count > table->rows))
        return KEEL_BAD_DATA(
            table->memory,
            "%s: the target column \"%s\" has %s%" PRId64 " different values in %" PRId64
            " rows, too many to be classes; --target names another",
            table->path, name, table->labels.texts.overflowed ? "over " : "", count, table->rows);
    return count > 1 ||
           KEEL_BAD_DATA(
               table->memory,
               "%s: the target column \"%s\" has only the one value \"%s\"; --target names another",
               table->path, name, json_string_value(json_array_get(classes, 0)));
}

static keel_tensor *number_classes(keel_table *table, keel_context *context,
                                   const json_t *classes) {
    keel_values *texts = &table->labels.texts;
    keel_class_finder finder = {table->memory, classes};
    for (int64_t i = 0; i < texts->values.count; i++)
        if (texts->values.items[i].count > 0)
            texts->values.items[i].code =
                (float)keel_find_class(&finder, keel_span_of(keel_lexicon_text(&texts->keys, i)));
    keel_class_finder_clear(&finder);
    keel_tensor *targets = keel_zeros(context, KEEL_I64, 1, &table->rows);
    int64_t *values = (int64_t *)keel_data(targets);
    for (int64_t row = 0; values && row < table->rows; row++)
        values[row] =
            (int64_t)texts->values.items[keel_unbox(*keel_cell_at(table, &table->labels, row))]
                .code;
    return targets;
}

keel_tensor *keel_fit_target(keel_table *table, keel_labelled *labelled, bool classifies,
                             const bool *trains) {
    json_t *outputs = json_object();
    keel_error *error = table->memory->error;
    if (!keel_json_set(error, labelled->description, "outputs", outputs))
        return NULL;
    if (classifies) {
        json_t *classes = list_classes(table);
        return keel_json_set(error, outputs, "classes", classes) &&
                       check_classes(table, classes, labelled->settings->task)
                   ? number_classes(table, labelled->context, classes)
                   : NULL;
    }
    json_t *scale = keel_fit_number(table, table->target, trains);
    keel_json_set(error, outputs, "mean", json_pack("[O]", json_object_get(scale, "mean")));
    keel_json_set(error, outputs, "deviation",
                  json_pack("[O]", json_object_get(scale, "deviation")));
    json_decref(scale);
    keel_tensor *targets = keel_zeros(labelled->context, KEEL_F32, KEEL_SHAPE(table->rows, 1));
    float *values = (float *)keel_data(targets);
    for (int64_t row = 0; values && row < table->rows; row += keel_stretch(table, row))
        memcpy(values + row, keel_cell_at(table, table->target, row),
               (size_t)keel_stretch(table, row) * sizeof *values);
    return targets;
}
