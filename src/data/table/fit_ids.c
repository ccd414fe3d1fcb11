/* Choosing the values of a category that get ids of their own. */
#include "data/messages.h"
#include "data/table/features.h"

#include <stdlib.h>

enum {
    BYTES_BESIDE_VALUE = 8, /* its quotes, its count and the commas */
    BYTES_OF_NUMBER = 16
};

typedef struct candidate {
    int64_t count, position;
} candidate;

static int commonest_first(const void *first, const void *second) {
    const candidate *a = first, *b = second;
    return a->count != b->count ? (a->count < b->count) - (a->count > b->count)
                                : (a->position > b->position) - (a->position < b->position);
}

/* The columns that may have many values share the description's room. */
static int64_t room_of_column(const keel_table *table) {
    int64_t large = 0;
    for (const keel_column *column = table->columns; column < table->columns + table->width;
         column++)
        if (column->kind == KEEL_COLUMN_CATEGORY
                ? column->values.count > KEEL_MOST_VALUES_KEPT_WHOLE
                : column->kind == KEEL_COLUMN_NUMBER && keel_has_code_name(column->name))
            large++;
    return KEEL_MOST_BYTES_OF_IDS / keel_larger(large, 1);
}

static int64_t bytes_of(const json_t *value) {
    return BYTES_BESIDE_VALUE +
           (json_is_string(value) ? (int64_t)json_string_length(value) : BYTES_OF_NUMBER);
}

/* Gives the rows of all but the commonest to the rare ones. */
static bool keep_to_limits(const keel_table *table, keel_id_choice *choice, int64_t count) {
    candidate *order = keel_allocate_zeroed(table->memory, (size_t)count, sizeof *order);
    if (!order)
        return false;
    for (int64_t i = 0; i < count; i++)
        order[i] = (candidate){.count = choice->counts[i], .position = i};
    qsort(order, (size_t)count, sizeof *order, commonest_first);
    for (int64_t i = 0, room = room_of_column(table); i < count; i++) {
        room -= bytes_of(json_array_get(choice->values, (size_t)order[i].position));
        if (i >= KEEL_MOST_IDS || room < 0) {
            choice->rare_rows += order[i].count;
            choice->counts[order[i].position] = 0;
        }
    }
    keel_free(table->memory, order);
    return true;
}

bool keel_choose_ids(const keel_table *table, keel_id_choice *choice) {
    keel_error *error = table->memory->error;
    int64_t count = (int64_t)json_array_size(choice->values), *counts = choice->counts;
    int64_t fewest = count > KEEL_FEW_VALUES ? KEEL_FEWEST_ROWS_OF_ID : 1, bytes = 0, most = 0;
    for (int64_t i = 0; i < count; i++)
        bytes += bytes_of(json_array_get(choice->values, (size_t)i));
    /* Finding the room takes a look at every column, which a wide table cannot afford for each. */
    bool lacks_room = count > KEEL_FEW_VALUES && bytes > KEEL_MOST_BYTES_OF_IDS / table->width &&
                      bytes > room_of_column(table);
    if ((count > KEEL_MOST_IDS || lacks_room) && !keep_to_limits(table, choice, count))
        return false;
    choice->kept = json_array();
    choice->kept_counts = json_array();
    for (int64_t i = 0; i < count && keel_sound(table->memory); i++) {
        int64_t rows = counts[i], position = (int64_t)json_array_size(choice->kept);
        counts[i] = rows < fewest ? -1 : position;
        choice->rare_rows += rows < fewest ? rows : 0;
        if (rows < fewest)
            continue;
        keel_json_push(error, choice->kept, json_incref(json_array_get(choice->values, (size_t)i)));
        keel_json_push(error, choice->kept_counts, json_integer(rows));
        choice->commonest = rows > most ? position : choice->commonest;
        most = keel_larger(most, rows);
    }
    return keel_sound(table->memory);
}

/* Every id has training rows: one that would have none gives way to the commonest value's. */
static json_t *describe_ids(const keel_id_choice *choice, bool has_gaps, int64_t marker) {
    int64_t size = (int64_t)json_array_size(choice->kept);
    int64_t other = choice->rare_rows > 0 || (size == 0 && !has_gaps) ? size++
                    : size > 0                                        ? choice->commonest
                                                                      : 0;
    int64_t gap = has_gaps ? size++ : marker >= 0 ? marker : other;
    return json_pack("{sI sI sI}", "size", (json_int_t)size, "other", (json_int_t)other, "gap",
                     (json_int_t)gap);
}

void keel_fit_category_ids(keel_table *table, keel_column *column, json_t *described) {
    keel_error *error = table->memory->error;
    keel_id_choice choice = {.values = json_object_get(described, "values"),
                             .rare_rows = table->rows - column->stats.missing};
    size_t listed = json_array_size(choice.values);
    choice.counts = keel_allocate_zeroed(table->memory, listed + 1, sizeof *choice.counts);
    bool has_gaps = json_is_true(json_object_get(described, "missing"));
    keel_value *values = column->values.items;
    for (int64_t i = 0; choice.counts && i < column->values.count; i++) {
        if (values[i].absence != KEEL_PRESENT || values[i].code < 0)
            continue;
        choice.rare_rows -= values[i].trained;
        if (isnan(values[i].code))
            has_gaps |= values[i].trained > 0;
        else
            choice.counts[(int64_t)values[i].code] += values[i].trained;
    }
    if (choice.counts && keel_choose_ids(table, &choice)) {
        for (int64_t i = 0; i < column->values.count; i++)
            if (values[i].code >= 0)
                values[i].code = (float)choice.counts[(int64_t)values[i].code];
        column->lone_values += (int64_t)(listed - json_array_size(choice.kept));
        json_object_del(described, "missing");
        json_object_del(described, "gap");
        keel_json_set(error, described, "values", json_incref(choice.kept));
        keel_json_set(
            error, described, "ids",
            describe_ids(&choice, has_gaps, column->marker ? (int64_t)column->marker->code : -1));
        if (json_array_size(choice.kept) > KEEL_SMALL_CATEGORY)
            keel_json_set(error, described, "counts", json_incref(choice.kept_counts));
    }
    json_decref(choice.kept);
    json_decref(choice.kept_counts);
    keel_free(table->memory, choice.counts);
}
