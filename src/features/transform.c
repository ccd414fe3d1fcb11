#include "features/transform.h"

#include "features/scale.h"

#include <keel/keel.h>

#include <math.h>

/* The features of a table, while they are listed. */
typedef struct feature_list {
    keel_reals sources, codes, means, deviations;
} feature_list;

static keel_tensor *lasting(keel_context *context, const keel_reals *values, keel_dtype dtype,
                            const char *name) {
    keel_scope scope = keel_scope_begin(context);
    /* The host rounds them, since a device may have no f64. */
    const char *device = keel_set_default_device(context, "cpu");
    keel_tensor *tensor =
        keel_cast(keel_from_data(context, values->items, KEEL_F64, 1, &values->count), dtype);
    keel_set_default_device(context, device);
    tensor = keel_hold(keel_named(keel_to_device(tensor, NULL), name));
    keel_scope_end(scope);
    keel_free(&context->memory, values->items);
    return tensor;
}

static bool push_scale(keel_context *context, const char *source, feature_list *list,
                       const json_t *mean, const json_t *deviation) {
    double shift = json_number_value(mean), spread = json_number_value(deviation);
    if (!json_is_number(mean) || !isfinite((float)shift) || !isnormal(spread) || spread < 0)
        return KEEL_REFUSE(context, KEEL_ERROR_FORMAT,
                           "%s: a scaling needs a finite \"mean\" and a positive \"deviation\"",
                           source);
    return KEEL_PUSH(&context->memory, &list->means, shift) &&
           KEEL_PUSH(&context->memory, &list->deviations, spread);
}

static void keep_scaling(keel_context *context, const feature_list *list, int64_t format_version,
                         keel_scaling *scaling) {
    keel_dtype dtype = KEEL_F32;
    for (int64_t i = 0; i < list->deviations.count && format_version > 1; i++)
        if (!keel_f32_can_scale(list->means.items[i], list->deviations.items[i]))
            dtype = KEEL_F64;
    scaling->mean = lasting(context, &list->means, dtype, "mean");
    scaling->deviation = lasting(context, &list->deviations, dtype, "deviation");
}

bool keel_read_scaling(keel_context *context, const char *source, const json_t *description,
                       int64_t width, int64_t format_version, keel_scaling *scaling) {
    const json_t *means = json_object_get(description, "mean"),
                 *deviations = json_object_get(description, "deviation");
    size_t count = json_array_size(means);
    if (count == 0 || (count != 1 && count != (size_t)width))
        return KEEL_REFUSE(context, KEEL_ERROR_FORMAT, "%s: \"mean\" must list 1 value or %" PRId64,
                           source, width);
    feature_list list = {0};
    for (size_t i = 0; i < count; i++)
        push_scale(context, source, &list, json_array_get(means, i), json_array_get(deviations, i));
    keep_scaling(context, &list, format_version, scaling);
    return keel_usable(context);
}

static bool read_array(keel_context *context, const char *source, const json_t *description,
                       keel_transform *transform) {
    const json_t *sizes = json_object_get(description, "shape");
    keel_shape *shape = &transform->shape;
    bool sound = json_array_size(sizes) > 0 && json_array_size(sizes) < KEEL_MAX_RANK;
    for (; sound && (size_t)shape->rank < json_array_size(sizes); shape->rank++) {
        shape->sizes[shape->rank] = json_integer_value(json_array_get(sizes, (size_t)shape->rank));
        sound = shape->sizes[shape->rank] > 0;
    }
    if (!sound || !keel_shape_is_addressable(shape))
        return KEEL_REFUSE(context, KEEL_ERROR_FORMAT,
                           "%s: the inputs need \"columns\", or a \"shape\" of 1 to %d sizes",
                           source, KEEL_MAX_RANK - 1);
    transform->features = keel_shape_count(shape);
    return keel_read_scaling(context, source, description, shape->sizes[shape->rank - 1],
                             transform->format_version, &transform->scaling);
}

static void push_feature(keel_context *context, feature_list *list, int64_t column, int64_t code) {
    keel_memory *memory = &context->memory;
    (void)(KEEL_PUSH(memory, &list->sources, (double)column) &&
           KEEL_PUSH(memory, &list->codes, (double)code));
    if (code != KEEL_SCALED_CODE)
        (void)(KEEL_PUSH(memory, &list->means, 0) && KEEL_PUSH(memory, &list->deviations, 1));
}

static void read_values(keel_context *context, const char *source, const json_t *values,
                        int64_t format_version, keel_used_column *used) {
    keel_cell_scratch scratch = {0};
    for (size_t i = 0; i < json_array_size(values); i++) {
        const char *value = json_string_value(json_array_get(values, i));
        if (!value || !(format_version == 1 ? keel_add_category_of_format_1 : keel_add_category)(
                          &context->memory, &used->categories, value, &scratch))
            keel_raise(context, KEEL_ERROR_FORMAT,
                       "%s: the values of column \"%s\" must be distinct strings", source,
                       used->name);
    }
    keel_cell_scratch_clear(&context->memory, &scratch);
}

/* For a column of rows that are not finished, which is the last of those used. */
static void list_features(keel_context *context, const char *source, const json_t *column,
                          keel_transform *transform, feature_list *list) {
    int64_t index = transform->used.count - 1;
    keel_used_column *used = &transform->used.items[index];
    const json_t *gap = json_object_get(column, "gap");
    used->gap = json_is_integer(gap) ? json_number_value(gap) : NAN;
    (void)KEEL_PUSH(&context->memory, &transform->input_columns, used->index);
    if (used->is_number) {
        push_feature(context, list, index, KEEL_SCALED_CODE);
        push_scale(context, source, list, json_object_get(column, "mean"),
                   json_object_get(column, "deviation"));
    }
    const json_t *values = used->is_number ? NULL : json_object_get(column, "values");
    for (int64_t code = 0; (size_t)code < json_array_size(values); code++)
        push_feature(context, list, index, code);
    if (json_is_true(json_object_get(column, "missing")))
        push_feature(context, list, index, KEEL_MISSING_CODE);
}

static void read_column(keel_context *context, const char *source, const json_t *column,
                        keel_transform *transform, feature_list *list) {
    static const char *const kinds[] = {[KEEL_CELLS_OF_NUMBERS] = "number",
                                        [KEEL_CELLS_OF_CATEGORY] = "category",
                                        [KEEL_CELLS_OF_DATES] = "date",
                                        [KEEL_CELLS_OF_TEXT] = "text"};
    keel_memory *memory = &context->memory;
    const char *kind = keel_json_text(column, "kind");
    int type = 0, types = transform->is_finished ? KEEL_CELL_TYPES : KEEL_CELLS_OF_DATES;
    while (type < types && strcmp(kind, kinds[type]) != 0)
        type++;
    keel_used_column fresh = {
        .name = keel_json_text(column, "name"),
        .index = transform->names.count,
        .is_number = type == KEEL_CELLS_OF_NUMBERS,
        .categories = {.mark = *keel_json_text(column, "decimal") == ',' ? ',' : '.'},
        .gap = NAN};
    if (!KEEL_PUSH(memory, &transform->names, fresh.name) ||
        !KEEL_PUSH(memory, &transform->kinds, kind) || type == types ||
        !KEEL_PUSH(memory, &transform->used, fresh))
        return;
    keel_used_column *used = &transform->used.items[transform->used.count - 1];
    if (type == KEEL_CELLS_OF_CATEGORY)
        read_values(context, source, json_object_get(column, "values"), transform->format_version,
                    used);
    if (transform->is_finished)
        keel_read_column_features(memory, source, column, (keel_cell_type)type, &used->features);
    else
        list_features(context, source, column, transform, list);
}

bool keel_read_transform(keel_context *context, const char *source, const json_t *description,
                         int64_t format_version, keel_transform *transform) {
    const json_t *columns = json_object_get(description, "columns"),
                 *features = json_object_get(description, "features");
    transform->format_version = format_version;
    transform->device = context->device->name;
    if (!columns)
        return read_array(context, source, description, transform);
    transform->is_finished = features != NULL;
    feature_list list = {0};
    for (size_t i = 0; i < json_array_size(columns) && keel_usable(context); i++)
        read_column(context, source, json_array_get(columns, i), transform, &list);
    transform->features = list.codes.count;
    if (features && keel_usable(context))
        keel_lay_out_features(context, source, features, transform);
    transform->shape = (keel_shape){1, {transform->input_columns.count}};
    if (transform->features == 0)
        keel_raise(context, KEEL_ERROR_FORMAT, "%s: the model uses no column", source);
    if (features)
        return keel_usable(context);
    transform->sources = lasting(context, &list.sources, KEEL_I64, "sources");
    transform->codes = lasting(context, &list.codes, KEEL_F32, "codes");
    keep_scaling(context, &list, format_version, &transform->scaling);
    return keel_usable(context);
}

void keel_clear_scaling(keel_scaling *scaling) {
    keel_release(scaling->mean);
    keel_release(scaling->deviation);
}

void keel_clear_transform(keel_context *context, keel_transform *transform) {
    keel_clear_scaling(&transform->scaling);
    keel_release(transform->sources);
    keel_release(transform->codes);
    for (int64_t i = 0; i < transform->used.count; i++) {
        keel_categories_clear(&context->memory, &transform->used.items[i].categories);
        keel_clear_column_features(&context->memory, &transform->used.items[i].features);
    }
    keel_free(&context->memory, transform->input_columns.items);
    keel_free(&context->memory, transform->used.items);
    keel_free(&context->memory, transform->names.items);
    keel_free(&context->memory, transform->kinds.items);
}

keel_tensor *keel_apply_scaling(const keel_scaling *scaling, keel_tensor *x) {
    return keel_cast(keel_div(keel_sub(x, scaling->mean), scaling->deviation), KEEL_F32);
}

keel_tensor *keel_undo_scaling(const keel_scaling *scaling, keel_tensor *x) {
    return keel_add(keel_mul(x, scaling->deviation), scaling->mean);
}

keel_tensor *keel_apply_transform(const keel_transform *transform, keel_tensor *inputs) {
    if (transform->is_finished)
        return keel_cast(inputs, KEEL_F32);
    if (!transform->sources)
        return keel_apply_scaling(&transform->scaling, inputs);
    keel_context *context = transform->codes->context;
    keel_tensor *values = keel_index_select(
        keel_cast(inputs, keel_tensor_dtype(transform->scaling.mean)), 1, transform->sources);
    keel_tensor *missing = keel_isnan(values), *codes = transform->codes;
    keel_tensor *holds = keel_where(keel_eq(codes, keel_scalar(context, KEEL_MISSING_CODE)),
                                    missing, keel_eq(values, codes));
    /* Filling with the mean gives 0 after the scaling. */
    return keel_where(keel_eq(codes, keel_scalar(context, KEEL_SCALED_CODE)),
                      keel_masked_fill(keel_apply_scaling(&transform->scaling, values), missing, 0),
                      holds);
}
