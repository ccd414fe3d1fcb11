/* Loading a table to train on, by its flags, and saying what was decided. */
#include "app/flags.h"
#include "base/cell.h"
#include "base/integer.h"
#include "base/number.h"
#include "datasets/messages.h"
#include "datasets/table/table.h"

#include <inttypes.h>

enum {
    MOST_COLUMNS_SHOWN = 60,
    WIDEST_NAME = 30
};

static int64_t find_column(const keel_layout *layout, const char *name) {
    int64_t number, found = keel_find_name(layout->names, layout->width, name);
    return found < 0 && keel_parse_integer(name, &number) && number >= 1 && number <= layout->width
               ? number - 1
               : found;
}

static keel_column *need_column(keel_table *table, const keel_layout *layout, const char *flag,
                                const char *name) {
    int64_t found = find_column(layout, name);
    if (found >= 0)
        return &table->columns[found];
    keel_nearest nearest = {.word = name};
    for (int64_t i = 0; i < layout->width; i++)
        keel_consider(&nearest, layout->names[i]);
    if (layout->header_row < 0 || keel_is_number(name))
        (void)KEEL_BAD_DATA(
            table->memory,
            "%s: there is no column \"%s\" for %s: the %s are numbered 1 to %" PRId64, table->path,
            name, flag, layout->header_row < 0 ? "file has no header, and its columns" : "columns",
            layout->width);
    else
        (void)KEEL_BAD_DATA(table->memory,
                            "%s: there is no column \"%s\" for %s. Did you mean \"%s\"?",
                            table->path, name, flag, nearest.best);
    return NULL;
}

/* A name may itself hold commas, so an item is the longest stretch of the list that names a column.
 */
static void apply_list(keel_table *table, const keel_layout *layout, const char *flag,
                       const char *list, keel_column_kind kind) {
    keel_text item = {0};
    while (list && *list && keel_sound(table->memory)) {
        item.count = 0;
        if (!keel_text_add(table->memory, &item, list, strlen(list)))
            break;
        for (char *comma;
             find_column(layout, item.items) < 0 && (comma = strrchr(item.items, ','));)
            *comma = '\0';
        keel_column *column = *item.items ? need_column(table, layout, flag, item.items) : NULL;
        if (column && column->kind != KEEL_COLUMN_UNDECIDED && column->kind != kind)
            (void)KEEL_BAD_DATA(
                table->memory, "%s: %s names column \"%s\", but another flag makes it \"%s\"",
                table->path, flag, column->name, keel_column_kind_name(column->kind));
        if (column)
            column->kind = kind;
        list += strlen(item.items);
        list += *list == ',';
    }
    keel_free(table->memory, item.items);
}

static bool apply_flags(keel_table *table, const keel_layout *layout,
                        const keel_data_settings *settings) {
    if (settings->target &&
        (table->target = need_column(table, layout, "--target", settings->target)))
        table->target->kind = KEEL_COLUMN_TARGET;
    apply_list(table, layout, "--ignore", settings->ignore, KEEL_COLUMN_IGNORED);
    apply_list(table, layout, "--numbers", settings->numbers, KEEL_COLUMN_NUMBER);
    apply_list(table, layout, "--categories", settings->categories, KEEL_COLUMN_CATEGORY);
    for (int64_t i = table->width - 1; !table->target && i >= 0; i--)
        if (table->columns[i].kind == KEEL_COLUMN_UNDECIDED)
            table->target = &table->columns[i];
    if (!table->target)
        return KEEL_BAD_DATA(table->memory, "%s: the flags leave no column to be the target",
                             table->path);
    table->target->kind = KEEL_COLUMN_TARGET;
    return keel_sound(table->memory);
}

static bool set_up_columns(keel_table *table, const keel_layout *layout,
                           const keel_data_settings *settings) {
    if (layout->width < 2)
        return KEEL_BAD_DATA(table->memory,
                             "%s: has only one column: no comma, semicolon, tab, bar or space "
                             "separates the cells of its rows",
                             table->path);
    table->columns =
        keel_allocate_zeroed(table->memory, (size_t)layout->width, sizeof *table->columns);
    if (!table->columns)
        return false;
    table->width = layout->width;
    for (int64_t i = 0; i < table->width; i++)
        table->columns[i] = (keel_column){.name = layout->names[i],
                                          .mark = layout->columns[i].mark == ',' ? ',' : '.',
                                          .mark_is_settled = layout->columns[i].has_own_marks};
    if (!apply_flags(table, layout, settings))
        return false;
    for (int64_t i = 0; i < table->width; i++)
        if (table->columns[i].kind != KEEL_COLUMN_IGNORED &&
            !keel_check_mark(layout, table->path, i))
            return false;
    return true;
}

static void remark_on_column(const keel_table *table, const keel_column *column,
                             const json_t *described, const json_t *outputs, int name_width) {
    const json_t *classes = json_object_get(outputs, "classes");
    bool is_target = column == table->target;
    char lead[256], tail[96] = "";
    keel_format(lead, sizeof lead, "  %-*.120s  %s", name_width, column->name,
                !is_target ? keel_column_kind_name(column->kind)
                : classes  ? "target, to classify"
                           : "target, to regress");
    if (!is_target && column->census.missing > 0)
        keel_format(tail, sizeof tail, "; %" PRId64 " missing", column->census.missing);
    if (is_target ? classes != NULL : column->kind == KEEL_COLUMN_CATEGORY)
        keel_remark_on_classes(table->memory, lead,
                               is_target ? classes : json_object_get(described, "values"), tail);
    else if (is_target || column->kind == KEEL_COLUMN_NUMBER)
        keel_remark(table->memory, "%s, %g to %g%s%s", lead, column->census.least,
                    column->census.most, column->mark == ',' ? "; decimal commas" : "", tail);
    else
        keel_remark(table->memory, "%s, left out", lead);
}

/* Of a wide table, only the first columns and those that are not plain numbers are listed. */
static void remark_on_columns(const keel_table *table, const json_t *description) {
    const json_t *columns = keel_described(description, "inputs", "columns");
    int64_t name_width = 0, unlisted = 0;
    for (int64_t i = 0; i < table->width; i++)
        name_width = keel_larger(
            name_width, keel_smaller((int64_t)strlen(table->columns[i].name), WIDEST_NAME));
    for (int64_t i = 0; i < table->width; i++) {
        if (i >= MOST_COLUMNS_SHOWN && table->columns[i].kind == KEEL_COLUMN_NUMBER)
            unlisted++;
        else
            remark_on_column(table, &table->columns[i], json_array_get(columns, (size_t)i),
                             json_object_get(description, "outputs"), (int)name_width);
    }
    if (unlisted > 0)
        keel_remark(table->memory, "  and %" PRId64 " more column%s of numbers", unlisted,
                    keel_plural(unlisted));
}

static bool *mark_training_rows(keel_labelled *labelled, int64_t count) {
    keel_hold_out(labelled, NULL, &(keel_row_reader){count});
    const int64_t *rows = keel_data(labelled->training_rows);
    bool *trains =
        keel_sound(labelled->memory) ? keel_allocate(labelled->memory, (size_t)count) : NULL;
    if (trains)
        memset(trains, !rows, (size_t)count);
    for (int64_t i = 0; trains && rows && i < keel_numel(labelled->training_rows); i++)
        trains[rows[i]] = true;
    return trains;
}

static void fit(keel_table *table, keel_labelled *labelled, bool classifies, bool has_header) {
    bool *trains = mark_training_rows(labelled, table->rows);
    json_t *columns = json_array();
    for (int64_t i = 0; trains && i < table->width; i++)
        keel_json_push(table->memory->error, columns,
                       keel_fit_column(table, &table->columns[i], trains));
    keel_json_set(table->memory->error, labelled->description, "inputs",
                  json_pack("{so sb}", "columns", columns, "header", has_header));
    keel_tensor *targets =
        keel_sound(table->memory) ? keel_fit_target(table, labelled, classifies, trains) : NULL;
    keel_free(table->memory, trains);
    if (!targets)
        return;
    remark_on_columns(table, labelled->description);
    labelled->data = keel_loader_new(
        2, (keel_tensor *[]){keel_encode_table(table, labelled->context), targets}, NULL);
}

bool keel_load_table(keel_labelled *labelled) {
    const keel_data_settings *settings = labelled->settings;
    keel_layout_hints hints = {settings->header, settings->decimal, &settings->target,
                               settings->target != NULL, .decoding = &labelled->decoding};
    keel_table table = {labelled->memory, labelled->training->data};
    keel_records records;
    if (keel_records_open(table.memory, table.path, &hints, &records) &&
        set_up_columns(&table, &records.layout, settings) && keel_read_rows(&table, &records) &&
        (table.rows > 0 ||
         KEEL_BAD_DATA(table.memory, "%s: has a header, but no rows", table.path))) {
        keel_remark_on_layout(&records, table.rows);
        table.rows_read = table.rows;
        bool classifies = keel_decide_task(&table, settings->task);
        if (keel_decide_kinds(&table))
            fit(&table, labelled, classifies, records.layout.header_row >= 0);
    }
    keel_table_clear(&table);
    keel_records_close(&records);
    return keel_sound(table.memory);
}
