/* Making ready to read a table's columns, by its flags and its first rows. */
#include "base/nearest.h"
#include "base/sorted.h"
#include "data/messages.h"
#include "data/table/table.h"
#include "features/spelling.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    /* Numbers that lie this many times further from 0 than from each other get an origin. */
    FAR_FROM_ZERO = 64,
    ROWS_PER_OUTLIER = 10
};

int64_t keel_find_column(const keel_layout *layout, const char *name) {
    int64_t number, found = keel_find_name(layout->names, layout->width, name);
    return found < 0 && keel_parse_integer(name, &number) && number >= 1 && number <= layout->width
               ? number - 1
               : found;
}

int64_t keel_need_column(const keel_layout *layout, const char *path, const char *flag,
                         const char *name) {
    keel_memory *memory = layout->sample.memory;
    int64_t found = keel_find_column(layout, name);
    if (found >= 0)
        return found;
    keel_nearest nearest = {.word = name};
    for (int64_t i = 0; i < layout->width; i++)
        keel_consider(&nearest, layout->names[i]);
    if (layout->header_row < 0 || keel_is_number(name))
        (void)KEEL_BAD_DATA(
            memory, "%s: there is no column \"%s\" for %s: the %s are numbered 1 to %" PRId64, path,
            name, flag, layout->header_row < 0 ? "file has no header, and its columns" : "columns",
            layout->width);
    else
        (void)KEEL_BAD_DATA(memory, "%s: there is no column \"%s\" for %s. Did you mean \"%s\"?",
                            path, name, flag, nearest.best);
    return -1;
}

/* A name may itself hold commas, so an item is the longest stretch of the list that names a column.
 */
int64_t keel_next_listed_column(const keel_layout *layout, const char *path, const char *flag,
                                const char **list) {
    keel_memory *memory = layout->sample.memory;
    keel_text item = {0};
    int64_t found = -1;
    while (found < 0 && *list && **list && keel_sound(memory)) {
        item.count = 0;
        if (!keel_text_add(memory, &item, *list, strlen(*list)))
            break;
        for (char *comma;
             keel_find_column(layout, item.items) < 0 && (comma = strrchr(item.items, ','));)
            *comma = '\0';
        found = *item.items ? keel_need_column(layout, path, flag, item.items) : -1;
        *list += strlen(item.items);
        *list += **list == ',';
    }
    keel_free(memory, item.items);
    return found;
}

/* --categories and --numbers say of the target how it is learnt. */
static void apply_to_target(keel_table *table, const char *flag, keel_column_kind kind) {
    int64_t task = kind == KEEL_COLUMN_CATEGORY ? KEEL_TASK_CLASSIFY : KEEL_TASK_REGRESS;
    if (kind != KEEL_COLUMN_NUMBER && kind != KEEL_COLUMN_CATEGORY)
        (void)KEEL_BAD_DATA(
            table->memory,
            "%s: %s names column \"%s\", which is the target; --target names another", table->path,
            flag, table->target->name);
    else if (table->task != KEEL_TASK_AUTO && table->task != task)
        (void)KEEL_BAD_DATA(table->memory,
                            "%s: %s names the target \"%s\", but another flag says to %s it",
                            table->path, flag, table->target->name,
                            task == KEEL_TASK_CLASSIFY ? "regress" : "classify");
    table->task = task;
}

static void apply_list(keel_table *table, const keel_layout *layout, const char *flag,
                       const char *list, keel_column_kind kind) {
    for (int64_t found; (found = keel_next_listed_column(layout, table->path, flag, &list)) >= 0;) {
        keel_column *column = &table->columns[found];
        if (column == table->target)
            apply_to_target(table, flag, kind);
        else if (column->kind != KEEL_COLUMN_UNDECIDED && column->kind != kind)
            (void)KEEL_BAD_DATA(
                table->memory, "%s: %s names column \"%s\", but another flag makes it \"%s\"",
                table->path, flag, column->name, keel_column_kind_name(column->kind));
        else
            column->kind = kind;
        column->is_flagged = true;
    }
}

static bool apply_flags(keel_table *table, const keel_layout *layout) {
    const keel_dataset_options *options = table->options;
    table->task = options->task;
    int64_t target = options->target
                         ? keel_need_column(layout, table->path, "--target", options->target)
                     : table->is_of_format_1 ? -1
                                             : table->width - 1;
    table->target = target >= 0 ? &table->columns[target] : NULL;
    apply_list(table, layout, "--ignore", options->ignore, KEEL_COLUMN_IGNORED);
    apply_list(table, layout, "--numbers", options->numbers, KEEL_COLUMN_NUMBER);
    apply_list(table, layout, "--categories", options->categories, KEEL_COLUMN_CATEGORY);
    apply_list(table, layout, "--dates", options->dates, KEEL_COLUMN_DATE);
    apply_list(table, layout, "--texts", options->texts, KEEL_COLUMN_TEXT);
    if (!table->target)
        table->target = keel_last_unflagged_column(table);
    if (!table->target)
        return KEEL_BAD_DATA(table->memory, "%s: the flags leave no column to be the target",
                             table->path);
    table->target->kind = KEEL_COLUMN_TARGET;
    return keel_sound(table->memory);
}

/* The median, if most of the numbers lie near it. */
static double find_origin(double *numbers, int64_t count) {
    if (count == 0)
        return NAN;
    keel_sort_doubles(numbers, count);
    double median = numbers[count / 2], spread = numbers[count - 1 - count / ROWS_PER_OUTLIER] -
                                                 numbers[count / ROWS_PER_OUTLIER];
    return fabs(median) > FAR_FROM_ZERO * spread ? median : 0;
}

/* `numbers` has room for each row of the sample. */
static void study_sample(keel_table *table, const keel_layout *layout, keel_column *column,
                         double *numbers) {
    const keel_sample *sample = &layout->sample;
    int64_t count = 0;
    bool has_names = false;
    for (int64_t row = layout->first_row; row < sample->rows.count; row++) {
        if (sample->rows.items[row].count < layout->width)
            continue;
        keel_span cell = keel_tidy(
            table->memory, keel_span_of(keel_sample_cell(sample, row, column - table->columns)),
            &table->scratch.tidy);
        numbers[count] = keel_number_under(cell, column->mark, 0);
        has_names |=
            isnan(numbers[count]) ? keel_cell_absence(cell) == KEEL_PRESENT : keel_is_code(cell);
        count += isfinite((float)numbers[count]);
    }
    column->origin = find_origin(numbers, count);
    column->lists_numbers |= column->kind == KEEL_COLUMN_CATEGORY ||
                             (column->kind == KEEL_COLUMN_UNDECIDED && has_names);
}

static void make_ready(keel_table *table, const keel_layout *layout, int64_t index,
                       double *numbers) {
    keel_column *column = &table->columns[index];
    const keel_layout_column *own = &layout->columns[index];
    column->mark = own->mark == ',' ? ',' : '.';
    /* What a text's marks mean is no matter. */
    column->mark_is_settled = own->has_own_marks || column->kind == KEEL_COLUMN_TEXT;
    column->mark_is_guessed = own->mark == '?';
    if (own->has_own_marks || table->is_of_format_1)
        column->quick_mark = column->mark;
    column->lists_numbers = column == table->target;
    column->keeps_cells = table->makes_features && column != table->target;
    column->largest_offset = table->is_of_format_1 && column->kind == KEEL_COLUMN_CATEGORY
                                 ? KEEL_LARGEST_EXACT
                                 : INFINITY;
    if (!table->is_of_format_1)
        study_sample(table, layout, column, numbers);
}

/* The other columns are ignored. */
static bool keep_only_target(keel_table *table, int64_t target) {
    for (int64_t i = 0; i < table->width; i++)
        table->columns[i].kind = i == target ? KEEL_COLUMN_TARGET : KEEL_COLUMN_IGNORED;
    table->target = &table->columns[target];
    table->task = table->options->task;
    return true;
}

bool keel_set_up_columns(keel_table *table, const keel_layout *layout, int64_t only_target) {
    if (layout->width < 2)
        return KEEL_BAD_DATA(
            table->memory, "%s: has only one column%s", table->path,
            layout->sample.is_packed
                ? ""
                : ": no comma, semicolon, tab, bar or space separates the cells of its rows");
    table->columns =
        keel_allocate_zeroed(table->memory, (size_t)layout->width, sizeof *table->columns);
    if (!table->columns)
        return false;
    table->width = layout->width;
    for (int64_t i = 0; i < table->width; i++)
        table->columns[i].name = layout->names[i];
    double *numbers =
        (only_target >= 0 ? keep_only_target(table, only_target) : apply_flags(table, layout))
            ? keel_allocate_zeroed(table->memory, (size_t)layout->sample.rows.count,
                                   sizeof *numbers)
            : NULL;
    for (int64_t i = 0; numbers && i < table->width; i++)
        if (table->columns[i].kind != KEEL_COLUMN_IGNORED &&
            (table->columns[i].kind == KEEL_COLUMN_TEXT || keel_check_mark(layout, table->path, i)))
            make_ready(table, layout, i, numbers);
    keel_free(table->memory, numbers);
    return keel_sound(table->memory);
}
