/* Reading a table's strings, and the targets beside them. */
#include "data/messages.h"
#include "data/table/string_table.h"
#include "data/table/table.h"

#include <inttypes.h>

typedef struct reading {
    keel_dataset *dataset;
    keel_labelled_rows *rows;
    keel_string_table table;
    keel_sample cells; /* all of its rows, since a table may be sorted by its target */
} reading;

static bool read_cells(reading *self) {
    keel_records *records = &self->table.batches.records;
    keel_sample *cells = &self->cells;
    cells->separator = records->scanner.separator;
    while (keel_next_record(records)) {
        keel_add_to_sample(cells, &records->scanner);
        keel_text_file_note_held(records->file, 2 * cells->characters.count);
    }
    self->table.survey.cells = cells;
    self->table.survey.first_row = 0;
    if (cells->rows.count == 0)
        return KEEL_BAD_DATA(cells->memory, "%s: has a header, but no rows", records->path);
    if (KEEL_RESERVE(cells->memory, &cells->characters,
                     cells->characters.count + KEEL_SCANNER_PADDING))
        memset(cells->characters.items + cells->characters.count, 0, KEEL_SCANNER_PADDING);
    return keel_sound(cells->memory);
}

static bool choose_columns(keel_survey *survey, const keel_dataset_options *options,
                           const keel_input_rule *rule) {
    if (survey->layout->width < 2)
        return KEEL_BAD_DATA(
            survey->memory, "%s: has only one column, and so no labels%s", survey->path,
            survey->layout->sample.is_packed
                ? ""
                : ": no comma, semicolon, tab or bar separates the cells of its rows");
    return keel_survey_by_options(survey, options) && rule->choose(survey, rule->named) &&
           keel_choose_target(survey);
}

static void add_row(reading *self, int64_t row, double target) {
    const keel_survey *survey = &self->table.survey;
    keel_span inputs[KEEL_MOST_INPUTS];
    for (int64_t i = 0; i < survey->input_count; i++)
        inputs[i] = keel_span_of(keel_sample_cell(&self->cells, row, survey->inputs[i]));
    keel_add_labelled_row(self->rows, inputs, survey->path, self->cells.rows.items[row].line,
                          target);
}

static bool drop_empty_rows(reading *self, const char *noun) {
    const keel_survey *survey = &self->table.survey;
    keel_sample *cells = &self->cells;
    int64_t kept = 0, line = 0, count = cells->rows.count;
    for (int64_t row = 0; row < count; row++) {
        if (*keel_sample_cell(cells, row, survey->inputs[0]) ||
            *keel_sample_cell(cells, row, survey->inputs[survey->input_count - 1]))
            cells->rows.items[kept++] = cells->rows.items[row];
        else if (line == 0)
            line = cells->rows.items[row].line;
    }
    cells->rows.count = kept;
    if (kept == 0)
        return KEEL_BAD_DATA(cells->memory, "%s: the column \"%s\" is empty", survey->path,
                             survey->layout->names[survey->inputs[0]]);
    if (kept < count)
        keel_add_note(cells->memory,
                      "%s:%" PRId64 ": the %s is empty; left out %" PRId64 " such row%s",
                      survey->path, line, noun, count - kept, keel_plural(count - kept));
    return true;
}

/* Data sets often number their classes, and regressing those numbers would learn nonsense. */
static bool settle_numbered_classes(keel_table *table) {
    static const char *const names[] = {"label", "labels", "class", "category", "intent", "topic"};
    keel_column *target = table->target;
    const keel_column_stats *stats = &target->stats;
    keel_count_cells(table, target);
    int64_t distinct = keel_count_numbers(table, target, table->rows);
    if (table->task != KEEL_TASK_AUTO || stats->texts > 0 || !stats->is_whole ||
        distinct <= KEEL_FEW_VALUES || 2 * distinct > stats->numbers)
        return true;
    if (keel_find_name(names, KEEL_COUNT(names), target->name) >= 0 ||
        keel_has_identifier_name(target->name))
        table->task = KEEL_TASK_CLASSIFY;
    else if ((stats->least == 0 || stats->least == 1) && (double)distinct > 0.9 * stats->most)
        return KEEL_BAD_DATA(table->memory,
                             "%s: the target column \"%s\" has the whole numbers from %g to %g. If "
                             "they are classes, give --task classify; if amounts, --task regress.",
                             table->path, target->name, stats->least, stats->most);
    return true;
}

static void note_on_target(const keel_table *table, const json_t *classes) {
    const keel_column *target = table->target;
    char lead[sizeof(keel_path) + 256];
    keel_format(lead, sizeof lead, "%s: the target is \"%.120s\", to %s", table->path, target->name,
                classes ? "classify" : "regress");
    if (classes)
        keel_note_on_classes(table->memory, lead, classes, "");
    else
        keel_add_note(table->memory, "%s, %g to %g", lead, target->stats.least, target->stats.most);
}

/* Whether the table drops a row follows from its target's cell alone. */
static void add_training_rows(reading *self, keel_table *table, json_t *outputs) {
    int64_t count = table->rows;
    keel_cell *before = keel_allocate_zeroed(table->memory, (size_t)count, sizeof *before);
    for (int64_t row = 0; before && row < count; row++)
        before[row] = *keel_cell_at(table, table->target, row);
    bool classifies = before && settle_numbered_classes(table) && keel_decide_task(table);
    if (classifies && keel_sound(table->memory))
        keel_list_table_classes(table, outputs);
    note_on_target(table, json_object_get(outputs, "classes"));
    for (int64_t row = 0, kept = 0;
         before && row < count && kept < table->rows && keel_sound(table->memory); row++) {
        keel_cell cell = *keel_cell_at(table, table->target, kept);
        if (cell.bits != before[row].bits)
            continue;
        add_row(self, row,
                classifies ? keel_value_of(table->target, cell)->code
                           : keel_number_of(table->target, cell));
        kept++;
    }
    keel_free(table->memory, before);
}

static void take_training_table(reading *self, const keel_input_rule *rule) {
    keel_dataset *dataset = self->dataset;
    keel_survey *survey = &self->table.survey;
    keel_error *error = dataset->memory->error;
    keel_table table = {
        .memory = dataset->memory, .path = survey->path, .options = &dataset->options};
    keel_note_on_layout(&self->table.batches.records, self->cells.rows.count);
    if (!choose_columns(survey, &dataset->options, rule))
        return;
    keel_note_on_inputs(survey, rule->noun);
    self->rows->input_count = survey->input_count;
    keel_json_set(error, dataset->description, "inputs", keel_describe_survey(survey));
    if (keel_json_set(error, dataset->description, "outputs", json_object()) &&
        drop_empty_rows(self, rule->noun) &&
        keel_set_up_columns(&table, survey->layout, survey->target) &&
        keel_take_rows(&table, &self->cells))
        add_training_rows(self, &table, json_object_get(dataset->description, "outputs"));
    keel_table_clear(&table);
}

static void check_targets(reading *self, const keel_input_rule *rule, int64_t first,
                          bool classifies) {
    keel_memory *memory = self->dataset->memory;
    const keel_survey *survey = &self->table.survey;
    int64_t count = self->rows->rows.count - first, dropped = self->cells.rows.count - count,
            known = 0;
    for (int64_t row = first; row < first + count; row++)
        known += !classifies || self->rows->rows.items[row].target >= 0;
    if (known == 0 && rule->may_lack_targets) {
        keel_add_note(memory, "%s: passed over, as it has no targets to be scored on",
                      survey->path);
        self->rows->rows.count = first;
        return;
    }
    for (int64_t i = 0; survey->target < 0 && i < self->table.kinds.count; i++)
        if (strcmp(self->table.kinds.items[i], "target") == 0)
            (void)KEEL_BAD_DATA(memory, "%s: has no target column \"%s\", so it cannot be scored",
                                survey->path, self->table.names.items[i]);
    if (count == 0)
        (void)KEEL_BAD_DATA(memory, "%s: has no row with a target, so it cannot be scored",
                            survey->path);
    self->rows->skipped += dropped;
    if (dropped > 0)
        keel_add_note(memory, "%s: left out %" PRId64 " row%s with no target", survey->path,
                      dropped, keel_plural(dropped));
    int64_t *classes =
        classifies && keel_sound(memory) ? keel_classes_of_rows(self->rows, first) : NULL;
    if (classes)
        keel_check_unknown_classes(memory, survey->path, classes, count);
    keel_free(memory, classes);
}

static void take_scored_table(reading *self, const keel_input_rule *rule) {
    keel_memory *memory = self->dataset->memory;
    keel_survey *survey = &self->table.survey;
    if (survey->input_count == 0 && !choose_columns(survey, &self->dataset->options, rule))
        return;
    if (self->rows->input_count == 0)
        self->rows->input_count = survey->input_count;
    if (survey->input_count != self->rows->input_count) {
        (void)KEEL_BAD_DATA(memory, "%s: has %s, but the training data has %s", survey->path,
                            survey->input_count > 1 ? "pairs" : "single texts",
                            survey->input_count > 1 ? "none" : "pairs");
        return;
    }
    keel_class_finder finder = {
        .memory = memory,
        .classes = keel_described(self->dataset->description, "outputs", "classes"),
        .unknown_labels = self->dataset->unknown_labels};
    int64_t first = self->rows->rows.count, column = survey->target;
    double target;
    for (int64_t row = 0; column >= 0 && row < self->cells.rows.count && keel_sound(memory); row++)
        if (keel_read_target(&finder, &self->table.batches.records, column,
                             survey->layout->names[column],
                             keel_sample_cell(&self->cells, row, column),
                             self->cells.rows.items[row].line, &target))
            add_row(self, row, target);
    check_targets(self, rule, first, finder.classes != NULL);
    keel_class_finder_clear(&finder);
}

bool keel_read_labelled_table(keel_dataset *dataset, const char *path, const keel_input_rule *rule,
                              keel_labelled_rows *rows) {
    const keel_dataset_options *options = &dataset->options;
    bool trains = !json_object_get(dataset->description, "outputs");
    keel_decoding of_others = dataset->decoding;
    keel_layout_hints hints = {.header = options->header,
                               .decimal = options->decimal,
                               .names = &options->target,
                               .name_count = options->target != NULL,
                               .decoding = trains ? &dataset->decoding : &of_others};
    reading self = {.dataset = dataset, .rows = rows, .cells = {.memory = dataset->memory}};
    if (keel_string_table_open(dataset->memory, path, dataset->description, hints, &self.table) &&
        read_cells(&self))
        (trains ? take_training_table : take_scored_table)(&self, rule);
    keel_string_table_close(&self.table);
    keel_sample_clear(&self.cells);
    return keel_sound(dataset->memory);
}
