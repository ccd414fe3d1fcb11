/* Saying what was decided about a table's columns. */
#include "base/integer.h"
#include "data/messages.h"
#include "data/table/dates.h"
#include "data/table/table.h"
#include "features/spelling.h"

#include <inttypes.h>

enum {
    MOST_COLUMNS_SHOWN = 60,
    MOST_LONE_SHOWN = 5,
    MOST_PLAIN_CLASSES = 3, /* more numbers than this may as well be an amount */
    WIDEST_NAME = 30,
    USUAL_DIGITS = 6,
    MOST_DIGITS = 17
};

void keel_note_on_lone_texts(const keel_table *table, const keel_column *column,
                             const json_t *names) {
    const keel_column_stats *stats = &column->stats;
    if (stats->texts < KEEL_ROWS_PER_USUAL_VALUE * stats->distinct_texts)
        return;
    for (int64_t i = 0, shown = 0; i < column->values.count && shown < MOST_LONE_SHOWN; i++) {
        const keel_value *value = &column->values.items[i];
        const char *text = keel_text_of(column, value).text,
                   *name = value->code >= 0
                               ? json_string_value(json_array_get(names, (size_t)value->code))
                               : NULL;
        if (value->count != 1 || !keel_is_word(value) || (name && strcmp(name, text) != 0))
            continue;
        keel_add_note(table->memory,
                      "%s:%" PRId64
                      ": warning: column \"%s\": \"%.100s\" occurs only here; is it misspelt?",
                      table->path, value->line, column->name, text);
        shown++;
    }
}

/* Enough that the least and the most differ. */
static int digits_to_show(const keel_column_stats *stats) {
    double ratio = fmax(stats->most, -stats->least) / (stats->most - stats->least);
    return ratio > 10 && isfinite(ratio) ? (int)fmin(USUAL_DIGITS + log10(ratio), MOST_DIGITS)
                                         : USUAL_DIGITS;
}

/* What it is, and what else it serves as. */
static const char *name_of_kind(const keel_column *column, const json_t *described) {
    return json_object_get(described, "codes") ? "number and code"
           : column->kind == KEEL_COLUMN_CATEGORY && json_object_get(described, "text")
               ? "category and text"
               : keel_column_kind_name(column->kind);
}

static void note_on_column(const keel_table *table, const keel_column *column,
                           const json_t *described, const json_t *outputs, int name_width) {
    const json_t *classes = json_object_get(outputs, "classes");
    bool is_target = column == table->target;
    int padding = (int)keel_larger(name_width - keel_display_width(column->name), 0);
    char lead[256], tail[128] = "", dates[256];
    keel_format(lead, sizeof lead, "  %.120s%*s  %s", column->name, padding, "",
                !is_target ? name_of_kind(column, described)
                : classes  ? "target, to classify"
                           : "target, to regress");
    if (!is_target && column->stats.missing > 0)
        keel_format(tail, sizeof tail, "; %" PRId64 " missing", column->stats.missing);
    if (column->lone_values > 0)
        keel_format(tail + strlen(tail), sizeof tail - strlen(tail),
                    table->makes_features ? "; %" PRId64 " more that are rare share an id"
                                          : "; left out %" PRId64 " more that stand once",
                    column->lone_values);
    if (column->kind == KEEL_COLUMN_CATEGORY && column->texts.overflowed && table->makes_features)
        keel_format(tail + strlen(tail), sizeof tail - strlen(tail), "; too many to list all");
    if (is_target && table->task == KEEL_TASK_AUTO && column->stats.texts == 0 &&
        !column->holds_codes && json_array_size(classes) > MOST_PLAIN_CLASSES)
        keel_format(tail, sizeof tail, "; for an amount, such as a rating, give --task regress");
    int digits = digits_to_show(&column->stats);
    if (is_target ? classes != NULL : column->kind == KEEL_COLUMN_CATEGORY)
        keel_note_on_classes(table->memory, lead,
                             is_target ? classes : json_object_get(described, "values"), tail);
    else if (is_target || column->kind == KEEL_COLUMN_NUMBER)
        keel_add_note(table->memory, "%s, %.*g to %.*g%s%s", lead, digits, column->stats.least,
                      digits, column->stats.most, column->mark == ',' ? "; decimal commas" : "",
                      tail);
    else if (!keel_is_used(column))
        keel_add_note(table->memory, "%s, left out", lead);
    else if (column->stats.missing == table->rows)
        keel_add_note(table->memory, "%s%s", lead, tail);
    else if (column->kind == KEEL_COLUMN_TEXT)
        keel_add_note(table->memory, "%s, as up to %" PRId64 " words and parts of words%s", lead,
                      (int64_t)json_integer_value(keel_described(described, "text", "slots")),
                      tail);
    else {
        keel_summarize_dates(&column->date, dates, sizeof dates);
        keel_add_note(table->memory, "%s, %s%s", lead, dates, tail);
    }
}

/* Of a wide table, only the first columns and those that are not plain numbers are listed. */
void keel_note_on_columns(const keel_table *table, const json_t *description) {
    const json_t *columns = keel_described(description, "inputs", "columns");
    int64_t name_width = 0, unlisted = 0;
    for (int64_t i = 0; i < table->width; i++)
        name_width = keel_larger(
            name_width, keel_smaller(keel_display_width(table->columns[i].name), WIDEST_NAME));
    for (int64_t i = 0; i < table->width; i++)
        if (table->columns[i].kind == KEEL_COLUMN_CATEGORY)
            keel_note_on_lone_texts(table, &table->columns[i],
                                    json_object_get(json_array_get(columns, (size_t)i), "values"));
    for (int64_t i = 0; i < table->width; i++) {
        if (i >= MOST_COLUMNS_SHOWN && table->columns[i].kind == KEEL_COLUMN_NUMBER)
            unlisted++;
        else
            note_on_column(table, &table->columns[i], json_array_get(columns, (size_t)i),
                           json_object_get(description, "outputs"), (int)name_width);
    }
    if (unlisted > 0)
        keel_add_note(table->memory, "  and %" PRId64 " more column%s of numbers", unlisted,
                      keel_plural(unlisted));
    if (table->makes_features && !table->options->target)
        keel_add_note(table->memory,
                      "the target is \"%.120s\", the last column; --target names another",
                      table->target->name);
}
