/* Reading what a description says of a table's features. */
#include "features/ngrams.h"
#include "features/transform.h"

#include <math.h>

enum {
    MOST_IDS = 1 << 24 /* that an f32 tells apart */
};

/* A list that is not there is empty. */
static bool read_reals(keel_memory *memory, const json_t *list, bool must_rise, keel_reals *reals) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        double value = json_number_value(item);
        if (!json_is_number(item) || !isfinite((float)value) ||
            (must_rise && i > 0 && value <= reals->items[i - 1]) ||
            !KEEL_PUSH(memory, reals, value))
            return false;
    }
    return !list || json_is_array(list);
}

static bool read_integer(const json_t *object, const char *key, int64_t least, int64_t most,
                         int64_t *value) {
    const json_t *member = json_object_get(object, key);
    *value = json_integer_value(member);
    return json_is_integer(member) && *value >= least && *value <= most;
}

static bool read_scale(const json_t *column, keel_column_features *features) {
    const json_t *median = json_object_get(column, "median");
    features->median = json_number_value(median);
    features->scale = json_number_value(json_object_get(column, "scale"));
    features->counts.numbers++;
    return json_is_number(median) && isnormal(features->scale) && features->scale > 0;
}

static bool read_rank(keel_memory *memory, const json_t *column, keel_column_features *features) {
    bool is_sound = read_reals(memory, json_object_get(column, "knots"), true, &features->knots) &&
                    read_reals(memory, json_object_get(column, "levels"), false, &features->levels);
    features->counts.numbers += features->knots.count > 0;
    return is_sound && features->knots.count == features->levels.count;
}

static bool read_ids(const json_t *ids, int64_t listed, keel_column_features *features) {
    features->other = -1;
    if (!ids)
        return listed == 0 && features->type != KEEL_CELLS_OF_CATEGORY;
    features->counts.ids++;
    return listed < MOST_IDS && read_integer(ids, "size", listed, listed + 2, &features->size) &&
           read_integer(ids, "gap", 0, features->size - 1, &features->gap) &&
           ((features->codes.count > 0 && !json_object_get(ids, "other")) ||
            read_integer(ids, "other", 0, features->size - 1, &features->other));
}

/* The logarithm of a count, from -1 for one row to 1 for the commonest value. */
static bool read_counts(keel_memory *memory, const json_t *counts, int64_t listed,
                        keel_column_features *features) {
    keel_reals *list = &features->frequencies;
    if (!read_reals(memory, counts, false, list) || (counts && list->count != listed))
        return false;
    double most = 2;
    for (int64_t i = 0; i < list->count; i++) {
        if (list->items[i] < 1)
            return false;
        most = fmax(most, list->items[i]);
    }
    for (int64_t i = 0; i < list->count; i++)
        list->items[i] = 2 * log(list->items[i]) / log(most) - 1;
    features->counts.numbers += list->count > 0;
    return true;
}

static bool read_date(const json_t *date, keel_column_features *features) {
    if (!keel_read_date_transform(date, &features->date))
        return false;
    features->counts.numbers += features->date.number_count;
    features->counts.ids += features->date.category_count;
    return true;
}

static bool read_text(const json_t *text, keel_column_features *features) {
    return read_integer(text, "slots", 1, KEEL_MOST_TEXT_SLOTS, &features->counts.slots) &&
           read_integer(text, "buckets", 1, KEEL_MOST_TEXT_BUCKETS, &features->buckets);
}

/* Which keys are at fault; or NULL. */
static const char *read_keys(keel_memory *memory, const json_t *column,
                             keel_column_features *features) {
    keel_cell_type type = features->type;
    const json_t *text = json_object_get(column, "text");
    if ((type == KEEL_CELLS_OF_TEXT || (type == KEEL_CELLS_OF_CATEGORY && text)) &&
        !read_text(text, features))
        return "\"text\"";
    if (type == KEEL_CELLS_OF_TEXT)
        return NULL;
    if (type != KEEL_CELLS_OF_CATEGORY && !read_scale(column, features))
        return "\"median\" or \"scale\"";
    if (type == KEEL_CELLS_OF_DATES && !read_date(json_object_get(column, "date"), features))
        return "\"date\"";
    if (type == KEEL_CELLS_OF_NUMBERS && !read_rank(memory, column, features))
        return "\"knots\" or \"levels\"";
    if (type == KEEL_CELLS_OF_NUMBERS &&
        !read_reals(memory, json_object_get(column, "codes"), true, &features->codes))
        return "\"codes\"";
    int64_t listed = type == KEEL_CELLS_OF_CATEGORY
                         ? (int64_t)json_array_size(json_object_get(column, "values"))
                         : features->codes.count;
    if (!read_ids(json_object_get(column, "ids"), listed, features))
        return "\"ids\"";
    return read_counts(memory, json_object_get(column, "counts"), listed, features) ? NULL
                                                                                    : "\"counts\"";
}

bool keel_read_column_features(keel_memory *memory, const char *source, const json_t *column,
                               keel_cell_type type, keel_column_features *features) {
    features->type = type;
    const char *keys = read_keys(memory, column, features);
    if (keys)
        keel_error_set(memory->error, KEEL_ERROR_FORMAT,
                       "%s: column \"%s\": its %s is missing or out of range", source,
                       keel_json_text(column, "name"), keys);
    return !keys;
}

void keel_clear_column_features(keel_memory *memory, keel_column_features *features) {
    keel_free(memory, features->knots.items);
    keel_free(memory, features->levels.items);
    keel_free(memory, features->codes.items);
    keel_free(memory, features->frequencies.items);
}

static bool is_integer(const json_t *value, int64_t wanted) {
    return json_is_integer(value) && json_integer_value(value) == wanted;
}

/* The model is built from "features" alone, so it must say what the columns give. */
static bool fits_columns(const json_t *described, const keel_transform *transform,
                         int64_t numbers) {
    const json_t *sizes = json_object_get(described, "categories"),
                 *texts = json_object_get(described, "texts");
    size_t size_count = 0, text_count = 0;
    bool fits = is_integer(json_object_get(described, "numbers"), numbers);
    for (int64_t i = 0; i < transform->used.count; i++) {
        const keel_column_features *own = &transform->used.items[i].features;
        if (own->size > 0)
            fits &= is_integer(json_array_get(sizes, size_count++), own->size);
        for (int64_t cycle = 0; cycle < own->date.category_count; cycle++)
            fits &=
                is_integer(json_array_get(sizes, size_count++), own->date.category_sizes[cycle]);
        const json_t *text = own->counts.slots > 0 ? json_array_get(texts, text_count++) : NULL;
        fits &= !text || (is_integer(json_object_get(text, "slots"), own->counts.slots) &&
                          is_integer(json_object_get(text, "buckets"), own->buckets));
    }
    return fits && size_count == json_array_size(sizes) && text_count == json_array_size(texts);
}

static int64_t take_places(keel_transform *transform, int64_t column, int64_t count,
                           int64_t *next) {
    for (int64_t i = 0; i < count; i++)
        transform->input_columns.items[(*next)++] = column;
    return *next - count;
}

bool keel_lay_out_features(keel_context *context, const char *source, const json_t *described,
                           keel_transform *transform) {
    keel_row_parts all = {0};
    for (int64_t i = 0; i < transform->used.count; i++) {
        keel_row_parts own = transform->used.items[i].features.counts;
        all = (keel_row_parts){all.numbers + own.numbers, all.ids + own.ids, all.slots + own.slots};
    }
    if (!fits_columns(described, transform, all.numbers))
        return KEEL_REFUSE(context, KEEL_ERROR_FORMAT,
                           "%s: the inputs' \"features\" are not those that their \"columns\" give",
                           source);
    transform->features = all.numbers + all.ids + all.slots;
    if (!KEEL_RESERVE(&context->memory, &transform->input_columns, transform->features))
        return false;
    transform->input_columns.count = transform->features;
    keel_row_parts next = {.ids = all.numbers, .slots = all.numbers + all.ids};
    for (int64_t i = 0; i < transform->used.count; i++) {
        keel_column_features *own = &transform->used.items[i].features;
        int64_t column = transform->used.items[i].index;
        own->places.numbers = take_places(transform, column, own->counts.numbers, &next.numbers);
        own->places.ids = take_places(transform, column, own->counts.ids, &next.ids);
        own->places.slots = take_places(transform, column, own->counts.slots, &next.slots);
    }
    return true;
}
