/* Evaluating on a table, which is read a batch at a time. */
#include "data/evaluation/evaluator.h"

#include "data/messages.h"
#include "data/table/batches.h"

#include <inttypes.h>

typedef struct scored_table {
    keel_evaluator *evaluator;
    keel_table_batches batches;
    keel_class_finder finder; /* with no classes for regression */
    keel_row_sample sample;
    int64_t rows_read;
    /* Of the rows of this batch that have a target. */
    KEEL_ARRAY(int64_t) rows, lines;
    KEEL_ARRAY(double) targets;
} scored_table;

static void show(const void *user, int64_t row, keel_kept_mistake *mistake) {
    const scored_table *self = user;
    const keel_table_batches *batches = &self->batches;
    const char *const *cells = batches->cells.items + self->rows.items[row] * batches->width;
    for (int64_t column = 0; column < batches->width; column++)
        if (column != batches->target)
            keel_show_cell(mistake, batches->names[column], cells[column]);
}

static bool read_targets(scored_table *self) {
    keel_memory *memory = self->evaluator->memory;
    const keel_table_batches *batches = &self->batches;
    int64_t column = batches->target;
    self->rows.count = self->lines.count = self->targets.count = 0;
    for (int64_t row = 0; row < batches->rows && keel_sound(memory); row++) {
        double target;
        if (keel_read_target(&self->finder, &batches->records, column, batches->names[column],
                             batches->cells.items[row * batches->width + column],
                             batches->lines.items[row], &target))
            (void)(KEEL_PUSH(memory, &self->rows, row) &&
                   KEEL_PUSH(memory, &self->lines, batches->lines.items[row]) &&
                   KEEL_PUSH(memory, &self->targets, target));
    }
    self->rows_read += batches->rows;
    return self->rows.count > 0 && keel_sound(memory);
}

static void score_rows(scored_table *self) {
    keel_evaluator *evaluator = self->evaluator;
    const keel_table_batches *batches = &self->batches;
    keel_scope scope = keel_scope_begin(evaluator->context);
    keel_tensor *rows = keel_index_select(
        keel_encode_rows(evaluator->predictor, batches->width, batches->names, batches->rows,
                         batches->cells.items, &batches->options),
        0, keel_from_data(evaluator->context, self->rows.items, KEEL_I64, 1, &self->rows.count));
    if (keel_score_batch(
            evaluator, &(keel_scored_batch){.predictions = keel_predict(evaluator->predictor, rows),
                                            .targets = self->targets.items,
                                            .lines = self->lines.items,
                                            .show = show,
                                            .user = self}))
        keel_offer_rows(evaluator, &self->sample, rows, self->targets.items);
    keel_scope_end(scope);
}

static bool find_target(scored_table *self) {
    keel_evaluator *evaluator = self->evaluator;
    keel_table_batches *batches = &self->batches;
    const char *named = evaluator->data.options.target,
               *trained = keel_column_of_kind(evaluator->data.description, "target");
    if (named)
        batches->target =
            keel_need_column(&batches->records.layout, evaluator->path, "--target", named);
    if (batches->target < 0)
        return KEEL_BAD_DATA(evaluator->memory,
                             "%s: has no target column \"%s\", so it cannot be scored. If another "
                             "column has the targets, name it in --target.",
                             evaluator->path, trained ? trained : "");
    return keel_text_append(evaluator->memory, &evaluator->target, "%s",
                            batches->names[batches->target]);
}

static void score_table(scored_table *self) {
    keel_evaluator *evaluator = self->evaluator;
    while (keel_next_table_batch(&self->batches))
        if (read_targets(self))
            score_rows(self);
    if (evaluator->lines.count == 0)
        (void)KEEL_BAD_DATA(evaluator->memory,
                            "%s: has no row with a target, so it cannot be scored",
                            evaluator->path);
    keel_note_on_layout(&self->batches.records, self->rows_read);
    keel_note_on_unseen(&self->batches);
    int64_t skipped = evaluator->result.skipped = self->rows_read - evaluator->lines.count;
    if (skipped > 0)
        keel_add_note(evaluator->memory, "%s: left out %" PRId64 " row%s with no target",
                      evaluator->path, skipped, keel_plural(skipped));
    keel_measure_importance(evaluator, &self->sample);
}

void keel_evaluate_table(keel_evaluator *evaluator) {
    keel_memory *memory = evaluator->memory;
    keel_dataset *data = &evaluator->data;
    scored_table self = {
        .evaluator = evaluator,
        .finder = {.memory = memory,
                   .classes = keel_described(data->description, "outputs", "classes"),
                   .is_of_format_1 = keel_is_of_format_1(data),
                   .unknown_labels = data->unknown_labels}};
    keel_layout_hints hints = {.header = data->options.header,
                               .decimal = data->options.decimal,
                               .decoding = &data->decoding};
    if (keel_table_batches_open(memory, evaluator->path, evaluator->model, data->description, hints,
                                &self.batches) &&
        find_target(&self))
        score_table(&self);
    keel_table_batches_close(&self.batches);
    keel_class_finder_clear(&self.finder);
    keel_free(memory, self.sample.rows.items);
    keel_free(memory, self.sample.targets.items);
    keel_free(memory, self.rows.items);
    keel_free(memory, self.lines.items);
    keel_free(memory, self.targets.items);
}
