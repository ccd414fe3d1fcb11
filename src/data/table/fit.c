/* Fitting each column's transform on the training rows, and encoding the table with them. */
#include "base/integer.h"
#include "data/messages.h"
#include "data/scaling.h"
#include "data/table/table.h"

#include <stdlib.h>

enum {
    ROWS_IN_CACHE = 256
};

json_t *keel_fit_number(const keel_table *table, const keel_dataset *dataset,
                        const keel_column *column, const bool *trains) {
    /* Sums around a value of the column keep their digits, however far it lies from 0. */
    double origin = NAN, sum = 0, squares = 0;
    int64_t count = 0, missing = 0;
    for (int64_t first = 0; first < table->rows; first += keel_stretch(table, first)) {
        const keel_cell *cells = keel_cell_at(table, column, first);
        for (int64_t i = 0, end = keel_stretch(table, first); i < end; i++) {
            bool counts = trains[first + i];
            double number = keel_number_of(column, cells[i]);
            if (isnan(number)) {
                missing += counts;
                continue;
            }
            if (count == 0)
                origin = number;
            double offset = (number - origin) * counts;
            sum += offset;
            squares += offset * offset;
            count += counts;
        }
    }
    double shift = count > 0 ? sum / (double)count : 0, mean = count > 0 ? origin + shift : 0;
    return json_pack("{so so sb}", "mean", keel_describe_mean(dataset, mean), "deviation",
                     keel_describe_deviation(dataset, squares / (double)count - shift * shift),
                     "missing", missing > 0);
}

static bool is_empty(keel_cell cell) {
    return cell.bits == keel_box(KEEL_CELL_EMPTY).bits;
}

/* Returns whether a training row has a gap. */
static bool count_training_rows(const keel_table *table, const keel_column *column,
                                const bool *trains) {
    bool has_missing = false;
    for (int64_t row = 0; row < table->rows; row++) {
        keel_cell cell = *keel_cell_at(table, column, row);
        keel_value *value = trains[row] ? keel_value_of(column, cell) : NULL;
        has_missing |= trains[row] && (is_empty(cell) || (value && value->absence != KEEL_PRESENT));
        if (value)
            value->trained++;
    }
    return has_missing;
}

/* Values that stand once teach nothing, so where they are many they are not worth their weights. */
static bool drops_lone_values(const keel_table *table, const keel_column *column) {
    int64_t distinct = 0, recurring = 0;
    for (int64_t i = 0; i < column->values.count; i++) {
        distinct += column->values.items[i].count > 0;
        recurring += column->values.items[i].count > 1 && column->values.items[i].trained > 0;
    }
    return recurring > 0 && (distinct > KEEL_MOST_VALUES_KEPT_WHOLE ||
                             (distinct > KEEL_FEW_VALUES && 2 * distinct > table->rows));
}

static json_t *fit_category(keel_table *table, keel_column *column, const bool *trains) {
    bool has_missing = count_training_rows(table, column, trains);
    json_t *values = table->is_of_format_1
                         ? keel_list_values_of_format_1(table, column)
                         : keel_list_values(table, column, drops_lone_values(table, column));
    /* A model that has seen NA and no other gap takes a gap for that. */
    if (has_missing || !column->marker || !(column->marker->code >= 0))
        column->marker = NULL;
    return json_pack("{so sb so*}", "values", values, "missing", has_missing, "gap",
                     column->marker ? json_integer((json_int_t)column->marker->code) : NULL);
}

json_t *keel_fit_column(keel_table *table, const keel_dataset *dataset, keel_column *column,
                        const bool *trains) {
    json_t *described = json_pack("{so ss}", "name", keel_json_string(column->name), "kind",
                                  keel_column_kind_name(column->kind));
    if (table->makes_features && column->stats.missing > 0 && column != table->target)
        keel_json_set(table->memory->error, described, "has_gaps", json_true());
    if (!keel_is_used(column))
        return described;
    json_t *fitted = column->kind == KEEL_COLUMN_CATEGORY ? fit_category(table, column, trains)
                     : table->makes_features              ? json_object()
                                             : keel_fit_number(table, dataset, column, trains);
    if (json_object_update_new(described, fitted) != 0) {
        json_decref(described);
        return NULL;
    }
    if (column->mark == ',')
        keel_json_set(table->memory->error, described, "decimal", json_string(","));
    return described;
}

static void encode_cells(const keel_column *column, const keel_cell *cells, int64_t count,
                         double *values) {
    for (int64_t i = 0; column->kind == KEEL_COLUMN_NUMBER && i < count; i++)
        values[i] = keel_number_of(column, cells[i]);
    for (int64_t i = 0; column->kind == KEEL_COLUMN_CATEGORY && i < count; i++) {
        const keel_value *value = keel_value_of(column, cells[i]);
        values[i] = value ? value->code : is_empty(cells[i]) ? NAN : KEEL_UNSEEN_CATEGORY;
        if (isnan(values[i]) && column->marker)
            values[i] = column->marker->code;
    }
}

static void encode_rows(const keel_table *table, int64_t first, int64_t count, int64_t used,
                        keel_dtype dtype, void *all) {
    int64_t place = first * used;
    for (const keel_column *column = table->columns; column < table->columns + table->width;
         column++) {
        if (!keel_is_used(column))
            continue;
        double values[ROWS_IN_CACHE] = {0};
        encode_cells(column, keel_cell_at(table, column, first), count, values);
        for (int64_t i = 0; dtype == KEEL_F32 && i < count; i++)
            ((float *)all)[place + i * used] = (float)values[i];
        for (int64_t i = 0; dtype == KEEL_F64 && i < count; i++)
            ((double *)all)[place + i * used] = values[i];
        place++;
    }
}

static void free_values(void *values) {
    free(values);
}

keel_tensor *keel_new_table_rows(const keel_table *table, keel_context *context, keel_dtype dtype,
                                 int64_t width) {
    size_t bytes = (size_t)(table->rows * width) * keel_dtype_size(dtype);
    void *values = keel_sound(table->memory) && bytes > 0 ? malloc(bytes) : NULL;
    if (!values) {
        keel_error_set(table->memory->error, KEEL_ERROR_MEMORY, "%s: out of memory for %zu bytes",
                       table->path, bytes);
        return NULL;
    }
    return keel_wrap(context, values, dtype, KEEL_SHAPE(table->rows, width), NULL, free_values,
                     values);
}

keel_tensor *keel_encode_table(keel_table *table, const keel_dataset *dataset) {
    const json_t *columns = keel_described(dataset->description, "inputs", "columns");
    keel_dtype dtype = KEEL_F32;
    int64_t used = 0;
    for (int64_t i = 0; i < table->width; i++) {
        used += keel_is_used(&table->columns[i]);
        const json_t *column = json_array_get(columns, (size_t)i);
        if (keel_needs_f64(dataset, json_object_get(column, "mean"),
                           json_object_get(column, "deviation")))
            dtype = KEEL_F64;
    }
    /* Its pages are taken while the chunks are given back. */
    keel_tensor *rows = keel_new_table_rows(table, dataset->context, dtype, used);
    void *values = (void *)keel_data(rows);
    if (!values)
        return NULL;
    for (int64_t first = 0, count; first < table->rows; first += count) {
        count = keel_smaller(keel_stretch(table, first), ROWS_IN_CACHE);
        encode_rows(table, first, count, used, dtype, values);
        if (count == keel_stretch(table, first)) {
            keel_cell **chunk = &table->chunks.items[first / table->chunk_rows];
            keel_free(table->memory, *chunk);
            *chunk = NULL;
            keel_memory_trim(table->memory);
        }
    }
    return rows;
}
