/* The values that a run's flags came to, given or not. A resume takes them in place of its own
 * defaults, so a later program may change those. They are kept as the text that the flag takes,
 * which holds a rate exactly, and comes back through the checks of the command line. */
#include "app/runner.h"
#include "app/stored_text.h"
#include "base/number.h"

#include <inttypes.h>
#include <math.h>

/* The shared flags whose defaults decide what is trained. */
static const char *const deciding_flags[] = {"--epochs", "--steps", "--batch", "--accumulate",
                                             "--lr",     "--seed",  "--dtype", "--gradient-dtype"};

static json_t *format_whole(int64_t value, int64_t least) {
    return value >= least ? json_sprintf("%" PRId64, value) : json_null();
}

static json_t *format_rate(double value) {
    return isfinite(value) && value >= 0 ? json_string(keel_shortest_double(value).text)
                                         : json_null();
}

static json_t *format_counts(const keel_number_list *list) {
    char text[KEEL_MAX_LIST * sizeof ",9223372036854775807"];
    size_t length = 0;
    if (list->count < 1 || list->count > KEEL_MAX_LIST)
        return json_null();
    for (int64_t i = 0; i < list->count; i++) {
        if (list->values[i] < 1)
            return json_null();
        length +=
            (size_t)keel_format(text + length, sizeof text - length, ",%" PRId64, list->values[i]);
    }
    return json_string(text + 1);
}

static json_t *format_choice(const char *choices, int64_t choice) {
    for (; choice > 0 && strchr(choices, '|'); choice--)
        choices = strchr(choices, '|') + 1;
    return choice == 0 ? json_stringn(choices, strcspn(choices, "|")) : json_null();
}

static json_t *format_text(const keel_flag *flag, const char *text) {
    if (!text || (!*text && flag->kind != KEEL_FLAG_FREE_TEXT))
        return json_null();
    return keel_store_text(flag, text);
}

/* Null for a value that the flag could not be given. */
static json_t *format_value(const keel_flag *flag, const void *field) {
    switch ((keel_flag_kind)flag->kind) {
    case KEEL_FLAG_SWITCH:
        return json_boolean(*(const bool *)field);
    case KEEL_FLAG_TEXT:
    case KEEL_FLAG_PATH:
    case KEEL_FLAG_FREE_TEXT:
        return format_text(flag, *(const char *const *)field);
    case KEEL_FLAG_COUNT:
    case KEEL_FLAG_WHOLE:
        return format_whole(*(const int64_t *)field, flag->kind == KEEL_FLAG_COUNT);
    case KEEL_FLAG_RATE:
        return format_rate(*(const double *)field);
    case KEEL_FLAG_COUNTS:
        return format_counts(field);
    case KEEL_FLAG_CHOICE:
        return format_choice(flag->value, *(const int64_t *)field);
    case KEEL_FLAG_TEXTS:
        break;
    }
    return json_null();
}

typedef void (*flag_visitor)(keel_runner *runner, const keel_flag_table *table,
                             const keel_flag *flag, json_t *values);

static void visit_flags(keel_runner *runner, flag_visitor visit, json_t *values) {
    const keel_flag_table *shared = &runner->parser.shared,
                          *own = &(keel_flag_table){.flags = runner->recipe.flags,
                                                    .fields = runner->recipe.user};
    for (int i = 0; i < KEEL_COUNT(deciding_flags); i++)
        if (!keel_flag_named(own->flags, deciding_flags[i]))
            visit(runner, shared, keel_flag_named(shared->flags, deciding_flags[i]), values);
    for (const keel_flag *flag = own->flags; flag && flag->name; flag++)
        visit(runner, own, flag, values);
}

static void store(keel_runner *runner, const keel_flag_table *table, const keel_flag *flag,
                  json_t *values) {
    json_t *value = format_value(flag, (const char *)table->fields + flag->offset);
    if (!json_is_null(value))
        keel_json_set(&runner->error, values, flag->name, value);
}

json_t *keel_resolved_flags(keel_runner *runner) {
    json_t *values = json_object();
    visit_flags(runner, store, values);
    return values;
}

static bool holds(const keel_runner *runner, const json_t *flags, const char *name) {
    return keel_names_total(runner, name) ? keel_holds_total(runner, flags)
                                          : json_object_get(flags, name) != NULL;
}

/* Two flags may set one field. */
static bool field_is_given(const keel_runner *runner, const keel_flag_table *table, size_t offset) {
    for (const keel_flag *flag = table->flags; flag->name; flag++)
        if (flag->offset == offset && holds(runner, runner->parser.given, flag->name))
            return true;
    return false;
}

static void restore(keel_runner *runner, const keel_flag_table *table, const keel_flag *flag,
                    json_t *values) {
    json_t *value = json_object_get(values, flag->name);
    if (!value || field_is_given(runner, table, flag->offset))
        return;
    /* A parser with no `given` sets the field, and does not note the flag as given. */
    keel_parser parser = {.shared = *table};
    if (flag->kind == KEEL_FLAG_SWITCH && json_is_false(value))
        *(bool *)((char *)table->fields + flag->offset) = false;
    else if (!keel_set_flag(&parser, flag->name, keel_stored_text(values, flag->name)))
        keel_error_set(&runner->error, KEEL_ERROR_FORMAT,
                       "%s: was trained with a %s that this program does not take", runner->out,
                       flag->name);
}

bool keel_restore_flags(keel_runner *runner) {
    runner->restored = json_object_get(runner->earlier, "resolved");
    visit_flags(runner, restore, runner->restored);
    return keel_runner_ok(runner);
}

bool keel_flag_settled(const keel_training *training, const char *flag) {
    const keel_runner *runner = (const keel_runner *)training;
    return runner && flag &&
           (holds(runner, runner->parser.given, flag) || holds(runner, runner->restored, flag));
}
