/* Fitting each column's transform on the training rows, and encoding the table with them. */
#include "base/cell.h"
#include "base/integer.h"
#include "base/number.h"
#include "datasets/messages.h"
#include "datasets/scaling.h"
#include "datasets/table/table.h"

#include <math.h>
#include <stdlib.h>

enum {
    MOST_CATEGORIES = 1000,
    ROWS_IN_CACHE = 256
};

json_t *keel_fit_number(const keel_table *table, const keel_column *column, const bool *trains) {
    /* Sums around a value of the column keep their digits, however far it lies from 0. */
    double origin = NAN, sum = 0, squares = 0;
    int64_t count = 0, missing = 0;
    for (int64_t first = 0; first < table->rows; first += keel_stretch(table, first)) {
        const keel_cell *cells = keel_cell_at(table, column, first);
        for (int64_t i = 0, end = keel_stretch(table, first); i < end; i++) {
            bool counts = trains[first + i];
            if (keel_is_boxed(cells[i])) {
                missing += counts;
                continue;
            }
            if (count == 0)
                origin = cells[i].number;
            double offset = (cells[i].number - origin) * counts;
            sum += offset;
            squares += offset * offset;
            count += counts;
        }
    }
    double shift = count > 0 ? sum / (double)count : 0, mean = count > 0 ? origin + shift : 0;
    return json_pack("{sf sf sb}", "mean", (double)(float)mean, "deviation",
                     squares / (double)count > shift * shift
                         ? (double)(float)sqrt(squares / (double)count - shift * shift)
                         : 1.0,
                     "missing", missing > 0);
}

/* NULL for an empty cell, or one that is not listed. */
static keel_value *value_of(const keel_column *column, const keel_cell *cell) {
    const keel_values *list = keel_is_boxed(*cell) ? &column->texts : &column->numbers;
    int64_t number =
        keel_is_boxed(*cell)
            ? keel_unbox(*cell)
            : keel_lexicon_find(&list->keys, (keel_span){(const char *)cell, sizeof *cell});
    return number >= 0 ? &list->values.items[number] : NULL;
}

static bool is_empty(keel_cell cell) {
    return cell.bits == keel_box(KEEL_CELL_EMPTY).bits;
}

/* Value `index` of the column, its texts first, and how a description spells it. */
static keel_value *value_at(const keel_column *column, int64_t index) {
    int64_t texts = column->texts.values.count;
    return index < texts ? &column->texts.values.items[index]
                         : &column->numbers.values.items[index - texts];
}

static const char *spelling_at(const keel_column *column, int64_t index,
                               const keel_number_text *numbers) {
    int64_t texts = column->texts.values.count;
    return index < texts ? keel_lexicon_text(&column->texts.keys, index)
                         : numbers[index - texts].text;
}

static bool count_training_rows(const keel_table *table, const keel_column *column,
                                const bool *trains) {
    bool has_missing = false;
    for (int64_t i = 0; i < column->texts.values.count + column->numbers.values.count; i++)
        value_at(column, i)->count = 0;
    for (int64_t row = 0; row < table->rows; row++) {
        const keel_cell *cell = keel_cell_at(table, column, row);
        keel_value *value = trains[row] ? value_of(column, cell) : NULL;
        has_missing |=
            trains[row] && (is_empty(*cell) || (value && value->absence != KEEL_PRESENT));
        if (value && value->absence == KEEL_PRESENT)
            value->count++;
    }
    return has_missing;
}

static int commonest_first(const void *first, const void *second) {
    const keel_label *a = first, *b = second;
    return a->count != b->count ? (a->count > b->count ? -1 : 1) : strcmp(a->text, b->text);
}

static json_t *list_values(keel_memory *memory, const keel_column *column,
                           const keel_number_text *numbers) {
    int64_t count = column->texts.values.count + column->numbers.values.count;
    KEEL_ARRAY(keel_label) labels = {0};
    for (int64_t i = 0; i < count; i++)
        if (value_at(column, i)->count > 0)
            (void)KEEL_PUSH(
                memory, &labels,
                (keel_label){spelling_at(column, i, numbers), value_at(column, i)->count});
    if (labels.count > MOST_CATEGORIES)
        qsort(labels.items, (size_t)labels.count, sizeof *labels.items, commonest_first);
    json_t *values =
        keel_list_classes(memory, labels.items, keel_smaller(labels.count, MOST_CATEGORIES));
    keel_free(memory, labels.items);
    keel_class_finder finder = {memory, values};
    for (int64_t i = 0; i < count; i++) {
        keel_value *value = value_at(column, i);
        value->code =
            value->absence != KEEL_PRESENT
                ? NAN
                : (float)keel_larger(
                      keel_find_class(&finder, keel_span_of(spelling_at(column, i, numbers))), -1);
    }
    keel_class_finder_clear(&finder);
    return values;
}

static json_t *fit_category(keel_table *table, keel_column *column, const bool *trains) {
    keel_list_numbers(table, column, table->rows);
    int64_t count = column->numbers.values.count;
    keel_number_text *numbers = keel_allocate_zeroed(table->memory, (size_t)count, sizeof *numbers);
    if (!keel_sound(table->memory)) {
        keel_free(table->memory, numbers);
        return NULL;
    }
    for (int64_t i = 0; i < count; i++) {
        float number;
        memcpy(&number, keel_lexicon_text(&column->numbers.keys, i), sizeof number);
        numbers[i] = keel_shortest(number);
    }
    bool has_missing = count_training_rows(table, column, trains);
    json_t *fitted = json_pack("{so sb}", "values", list_values(table->memory, column, numbers),
                               "missing", has_missing);
    keel_free(table->memory, numbers);
    return fitted;
}

json_t *keel_fit_column(keel_table *table, keel_column *column, const bool *trains) {
    json_t *described = json_pack("{so ss}", "name", keel_json_string(column->name), "kind",
                                  keel_column_kind_name(column->kind));
    json_t *fitted = column->kind == KEEL_COLUMN_NUMBER     ? keel_fit_number(table, column, trains)
                     : column->kind == KEEL_COLUMN_CATEGORY ? fit_category(table, column, trains)
                                                            : NULL;
    if (fitted) {
        json_object_update_new(described, fitted);
        if (column->mark == ',')
            keel_json_set(table->memory->error, described, "decimal", json_string(","));
    }
    return described;
}

static bool is_used(const keel_column *column) {
    return column->kind == KEEL_COLUMN_NUMBER || column->kind == KEEL_COLUMN_CATEGORY;
}

static void encode_rows(const keel_table *table, int64_t first, int64_t count, int64_t used,
                        float *out) {
    for (const keel_column *column = table->columns; column < table->columns + table->width;
         column++) {
        if (!is_used(column))
            continue;
        const keel_cell *cells = keel_cell_at(table, column, first);
        if (column->kind == KEEL_COLUMN_NUMBER) {
            for (int64_t i = 0; i < count; i++)
                out[i * used] = keel_is_boxed(cells[i]) ? NAN : cells[i].number;
        } else {
            for (int64_t i = 0; i < count; i++) {
                const keel_value *value = value_of(column, &cells[i]);
                out[i * used] = value ? value->code : is_empty(cells[i]) ? NAN : -1;
            }
        }
        out++;
    }
}

static void free_values(void *values) {
    free(values);
}

keel_tensor *keel_encode_table(keel_table *table, keel_context *context) {
    int64_t used = 0;
    for (int64_t i = 0; i < table->width; i++)
        used += is_used(&table->columns[i]);
    /* Its pages are taken as they are first written, while the chunks are given back. */
    size_t bytes = (size_t)(table->rows * used) * sizeof(float);
    float *values = keel_sound(table->memory) && bytes > 0 ? malloc(bytes) : NULL;
    if (!values) {
        keel_error_set(table->memory->error, KEEL_ERROR_MEMORY, "%s: out of memory for %zu bytes",
                       table->path, bytes);
        return NULL;
    }
    for (int64_t first = 0, count; first < table->rows; first += count) {
        count = keel_smaller(keel_stretch(table, first), ROWS_IN_CACHE);
        encode_rows(table, first, count, used, values + first * used);
        if (count == keel_stretch(table, first)) {
            keel_cell **chunk = &table->chunks.items[first / table->chunk_rows];
            keel_free(table->memory, *chunk);
            *chunk = NULL;
            keel_memory_trim(table->memory);
        }
    }
    return keel_wrap(context, values, KEEL_F32, KEEL_SHAPE(table->rows, used), NULL, free_values,
                     values);
}
