/* Fitting a table's features, and making its rows of them through keel_encode_rows, so that
 * training and predicting cannot differ. */
#include "data/table/features.h"

#include "data/messages.h"
#include "data/table/batches.h"

#define TASK "making the features of"

enum {
    CELLS_AT_ONCE = 1 << 14,
    FEWEST_ROWS_AT_ONCE = 16,
    BATCHES_PER_TRIM = 64
};

void keel_tell_unlisted_apart(keel_table *table) {
    for (keel_column *column = table->columns; column < table->columns + table->width; column++) {
        if (!keel_is_used(column) || column->kind == KEEL_COLUMN_NUMBER ||
            !column->texts.overflowed)
            continue;
        int64_t row = 0;
        for (keel_cell_cursor at = keel_cells_of(table, column); keel_next_cell(&at); row++) {
            keel_cell *cell = keel_cell_at(table, column, row);
            /* With its two top bits clear it is no box. */
            if (column->texts.is_closed || cell->bits == keel_box(KEEL_CELL_UNLISTED).bits)
                cell->bits = (uint32_t)keel_hash(at.cell) >> 2;
        }
    }
}

static void fit_column(keel_table *table, keel_column *column, json_t *described) {
    if (column->kind == KEEL_COLUMN_NUMBER)
        keel_fit_numbers(table, column, described);
    else if (column->kind == KEEL_COLUMN_CATEGORY)
        keel_fit_category_ids(table, column, described);
    else if (column->kind == KEEL_COLUMN_DATE)
        keel_fit_date_column(table, column, described);
    if (column->kind == KEEL_COLUMN_TEXT ||
        (column->kind == KEEL_COLUMN_CATEGORY && keel_serves_as_text(table, column)))
        keel_fit_texts(table, column, described);
}

void keel_fit_features(keel_table *table, json_t *inputs) {
    keel_error *error = table->memory->error;
    json_t *sizes = json_array(), *texts = json_array();
    int64_t numbers = 0;
    for (int64_t i = 0; i < table->width && keel_sound(table->memory); i++) {
        keel_column *column = &table->columns[i];
        json_t *described = json_array_get(json_object_get(inputs, "columns"), (size_t)i);
        if (!keel_is_used(column))
            continue;
        fit_column(table, column, described);
        numbers += column->date.number_count + (json_object_get(described, "median") != NULL) +
                   (json_object_get(described, "knots") != NULL) +
                   (json_object_get(described, "counts") != NULL);
        if (json_object_get(described, "ids"))
            keel_json_push(error, sizes, json_copy(keel_described(described, "ids", "size")));
        for (int64_t cycle = 0; cycle < column->date.category_count; cycle++)
            keel_json_push(error, sizes, json_integer(column->date.category_sizes[cycle]));
        if (json_object_get(described, "text"))
            keel_json_push(error, texts, json_incref(json_object_get(described, "text")));
    }
    keel_json_set(error, inputs, "features",
                  json_pack("{sI so so}", "numbers", (json_int_t)numbers, "categories", sizes,
                            "texts", texts));
}

typedef struct making {
    keel_table *table;
    keel_predictor *encoder;
    KEEL_ARRAY(keel_cell_cursor) cursors; /* of the columns that are used */
    KEEL_ARRAY(const char *) names, cells;
    KEEL_ARRAY(int64_t) lines;
    keel_text marks;
} making;

static void make_batch(making *self, keel_context *context, int64_t count, float *rows) {
    int64_t width = self->cursors.count;
    for (int64_t i = 0; i < width; i++) {
        keel_cell_cursor *at = &self->cursors.items[i];
        keel_free_passed_cells(self->table->memory, at);
        for (int64_t row = 0; row < count && keel_next_cell(at); row++) {
            self->cells.items[row * width + i] = at->cell.text;
            self->lines.items[row] = at->line;
        }
    }
    keel_rows_options options;
    keel_rows_options_init(&options, sizeof options);
    options.source = self->table->path;
    options.lines = self->lines.items;
    options.decimal_marks = self->marks.items;
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *batch = keel_encode_rows(self->encoder, width, self->names.items, count,
                                          self->cells.items, &options);
    keel_read(batch, rows, KEEL_F32, keel_numel(batch));
    keel_scope_end(scope);
}

/* Frees all that the rows are not made from. */
static void make_ready(making *self, const keel_predictor_info *model) {
    keel_table *table = self->table;
    keel_memory *memory = table->memory;
    keel_free_listed_rows(table);
    for (int64_t i = 0; i < table->width; i++) {
        keel_column *column = &table->columns[i];
        if (!keel_is_used(column))
            keel_cell_texts_clear(memory, &column->cells);
        else if (KEEL_PUSH(memory, &self->cursors, keel_cells_of(table, column)) &&
                 KEEL_PUSH(memory, &self->names, model->column_names[i]))
            keel_text_add(memory, &self->marks, &column->mark, 1);
    }
}

keel_tensor *keel_make_features(keel_table *table, const keel_dataset *dataset) {
    keel_memory *memory = table->memory;
    making self = {.table = table, .encoder = keel_new_row_encoder(dataset)};
    const keel_predictor_info *model = keel_predictor_describe(self.encoder);
    if (!model)
        return NULL;
    make_ready(&self, model);
    int64_t width = model->shape[0],
            at_once =
                keel_smaller(keel_larger(CELLS_AT_ONCE / width, FEWEST_ROWS_AT_ONCE), table->rows);
    keel_tensor *rows = KEEL_RESERVE(memory, &self.cells, at_once * self.cursors.count) &&
                                KEEL_RESERVE(memory, &self.lines, at_once)
                            ? keel_new_table_rows(table, dataset->context, KEEL_F32, width)
                            : NULL;
    float *values = (float *)keel_data(rows);
    for (int64_t first = 0; values && first < table->rows && keel_sound(memory); first += at_once) {
        if (first / at_once % BATCHES_PER_TRIM == 0) {
            keel_memory_trim(memory);
            keel_tell_table_progress(table, TASK, (double)first / (double)table->rows, false);
        }
        make_batch(&self, dataset->context, keel_smaller(at_once, table->rows - first),
                   values + first * width);
    }
    keel_tell_table_progress(table, TASK, 1, true);
    keel_predictor_free(self.encoder);
    keel_free(memory, self.cursors.items);
    keel_free(memory, self.names.items);
    keel_free(memory, self.cells.items);
    keel_free(memory, self.lines.items);
    keel_free(memory, self.marks.items);
    return rows;
}
