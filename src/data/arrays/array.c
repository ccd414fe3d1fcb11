#include "data/arrays/array.h"

#include "base/integer.h"
#include "base/number.h"
#include "data/messages.h"
#include "os/memory_limit.h"
#include "tensor/object.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    LARGEST_HELD = 256 << 20,
    MEMORY_PER_HELD_BYTE = 8,
    VALUES_PER_PASS = 1 << 20,
    FEWEST_LEVELS = 64 /* that rounding may leave between the least and the largest value */
};

typedef struct fetching {
    keel_array array;
    keel_tensor *targets;
} fetching;

keel_array keel_array_of(keel_tensor *values, const char *source) {
    keel_array array = {.context = keel_tensor_context(values),
                        .source = keel_join_path(source, ""),
                        .dtype = keel_tensor_dtype(values),
                        .rank = keel_rank(values),
                        .values = values};
    for (int axis = 0; axis < array.rank; axis++)
        array.sizes[axis] = keel_size(values, axis);
    return array;
}

keel_array keel_array_in(keel_context *context, keel_dictionary *dictionary, int64_t entry,
                         const char *source) {
    const keel_entry *stored = keel_ok(context) ? keel_dictionary_entry(dictionary, entry) : NULL;
    if (!stored || stored->rank == 0)
        return keel_array_of(stored ? keel_dictionary_get(dictionary, stored->name) : NULL, source);
    keel_array array =
        keel_array_of(keel_dictionary_get_rows(dictionary, stored->name, 0, NULL), source);
    array.sizes[0] = stored->shape[0];
    array.values = NULL;
    array.dictionary = dictionary;
    array.entry = entry;
    return array;
}

int64_t keel_array_count(const keel_array *array) {
    int64_t count = 1;
    for (int axis = 0; axis < array->rank; axis++)
        count *= array->sizes[axis];
    return count;
}

bool keel_array_is_small(const keel_array *array) {
    int64_t count = keel_array_count(array), size = (int64_t)keel_dtype_size(array->dtype);
    /* Each rank holds a copy, and all may be on one machine. */
    int64_t parts = MEMORY_PER_HELD_BYTE * keel_rank_count(array->context);
    return count <= VALUES_PER_PASS ||
           count <= keel_smaller(LARGEST_HELD, keel_usable_memory() / parts) / size;
}

int64_t keel_array_stride(const keel_array *array) {
    return keel_divide_up(
        VALUES_PER_PASS, keel_larger(keel_array_count(array) / keel_larger(array->sizes[0], 1), 1));
}

static keel_tensor *without_column(keel_tensor *rows, int64_t column) {
    int64_t width = keel_size(rows, 1);
    keel_tensor *sides[] = {keel_slice(rows, 1, 0, column - 1, 1),
                            keel_slice(rows, 1, column, width, 1)};
    return column == 1 ? sides[1] : column == width ? sides[0] : keel_concat(2, sides, 1);
}

/* From rows as they are stored. */
static keel_tensor *present(const keel_array *array, keel_tensor *rows) {
    int64_t sizes[KEEL_MAX_RANK];
    memcpy(sizes, array->sizes, sizeof sizes);
    sizes[0] = keel_size(rows, 0);
    rows = array->dropped_column ? without_column(rows, array->dropped_column) : rows;
    rows = keel_reshape(rows, array->rank, sizes);
    return array->moves_channels ? keel_permute(rows, KEEL_AXES(0, 2, 3, 1)) : rows;
}

static keel_tensor *read_rows(const keel_array *array, int64_t count, const int64_t *rows) {
    const keel_entry *entry = keel_dictionary_entry(array->dictionary, array->entry);
    return present(array, keel_dictionary_get_rows(array->dictionary, entry->name, count, rows));
}

keel_tensor *keel_array_rows(const keel_array *array, int64_t first, int64_t end) {
    end = keel_smaller(end, array->sizes[0]);
    if (array->values)
        return present(array, keel_slice(array->values, 0, first, end, 1));
    const int64_t *rows =
        keel_data(keel_to_device(keel_arange(array->context, first, end, 1, KEEL_I64), "cpu"));
    return rows ? read_rows(array, end - first, rows) : NULL;
}

keel_tensor *keel_take_column(keel_array *array, int64_t column) {
    keel_tensor *taken = keel_zeros(array->context, array->dtype, KEEL_SHAPE(array->sizes[0], 1));
    for (int64_t first = 0, each = keel_array_stride(array);
         first < array->sizes[0] && keel_ok(array->context); first += each) {
        keel_scope scope = keel_scope_begin(array->context);
        keel_assign(
            keel_slice(taken, 0, first, first + each, 1),
            keel_slice(keel_array_rows(array, first, first + each), 1, column - 1, column, 1));
        keel_scope_end(scope);
    }
    array->dropped_column = column;
    array->sizes[1]--;
    return taken;
}

bool keel_check_finite(const keel_array *array) {
    keel_context *context = array->context;
    if (keel_array_count(array) == 0 || array->dtype >= KEEL_I64)
        return keel_ok(context);
    for (int64_t first = 0, each = keel_array_stride(array);
         first < array->sizes[0] && keel_ok(context); first += each) {
        keel_scope scope = keel_scope_begin(context);
        keel_tensor *finite =
            keel_isfinite(keel_cast(keel_array_rows(array, first, first + each), KEEL_F32));
        keel_tensor *sound = keel_min(keel_reshape(finite, KEEL_SHAPE(keel_size(finite, 0), -1)),
                                      KEEL_AXES(1), false);
        if (keel_item(keel_min(sound, KEEL_ALL_AXES, false)) == 0)
            (void)KEEL_BAD_DATA(
                keel_context_memory(context),
                "%s: row %" PRId64 ", counted from 1, holds NaN or infinity%s", array->source.text,
                first + 1 + (int64_t)keel_item(keel_argmin(sound, KEEL_ALL_AXES, false)),
                array->dtype == KEEL_F64 ? ", or a value past the limit of 3.4e38" : "");
        keel_scope_end(scope);
    }
    return keel_ok(context);
}

static void check_span(const keel_array *array, int64_t position, int64_t least, int64_t most) {
    double size = fmax(fabs((double)least), fabs((double)most));
    uint64_t span = (uint64_t)most - (uint64_t)least;
    if (size > 0x1p53 && span > 0 && (double)span < size * DBL_EPSILON * FEWEST_LEVELS)
        (void)KEEL_BAD_DATA(keel_context_memory(array->context),
                            "%s: the values at place %" PRId64 " of the last axis, from %" PRId64
                            " to %" PRId64 ", are too close for an f64 to tell apart. Subtract the "
                            "least from them.",
                            array->source.text, position + 1, least, most);
}

bool keel_check_resolution(const keel_array *array) {
    keel_context *context = array->context;
    if (array->dtype != KEEL_I64 || !keel_ok(context))
        return keel_ok(context);
    int64_t width = array->sizes[array->rank - 1];
    keel_scope outer = keel_scope_begin(context);
    keel_tensor *least = keel_clone(
        keel_select(keel_reshape(keel_array_rows(array, 0, 1), KEEL_SHAPE(-1, width)), 0, 0));
    keel_tensor *most = keel_clone(least);
    for (int64_t first = 0, each = keel_array_stride(array);
         first < array->sizes[0] && keel_ok(context); first += each) {
        keel_scope scope = keel_scope_begin(context);
        keel_tensor *values =
            keel_reshape(keel_array_rows(array, first, first + each), KEEL_SHAPE(-1, width));
        keel_assign(least, keel_minimum(least, keel_min(values, KEEL_AXES(0), false)));
        keel_assign(most, keel_maximum(most, keel_max(values, KEEL_AXES(0), false)));
        keel_scope_end(scope);
    }
    const int64_t *lows = keel_data(least), *highs = keel_data(most);
    for (int64_t i = 0; lows && highs && i < width; i++)
        check_span(array, i, lows[i], highs[i]);
    keel_scope_end(outer);
    return keel_ok(context);
}

static void fetch(keel_context *context, int64_t count, const int64_t *rows, int64_t epoch,
                  keel_tensor **batch, void *user) {
    const fetching *self = user;
    batch[0] = read_rows(&self->array, count, rows);
    if (self->targets)
        batch[1] =
            keel_index_select(self->targets, 0, keel_from_data(context, rows, KEEL_I64, 1, &count));
}

static void release(void *user) {
    fetching *self = user;
    keel_drop(self->targets);
    keel_object_release(self->array.dictionary);
    keel_free(keel_context_memory(self->array.context), self);
}

keel_loader *keel_array_loader(const keel_array *array, keel_tensor *targets) {
    if (!keel_ok(array->context))
        return NULL;
    if (array->values)
        return keel_loader_new(targets ? 2 : 1,
                               (keel_tensor *[]){present(array, array->values), targets}, NULL);
    fetching *self = keel_allocate(keel_context_memory(array->context), sizeof *self);
    if (!self)
        return NULL;
    *self = (fetching){.array = *array, .targets = keel_retain(targets)};
    keel_object_hold(array->dictionary);
    return keel_loader_from(array->context, array->sizes[0], targets ? 2 : 1, fetch, release, self,
                            NULL);
}

keel_row_text keel_describe_row(int64_t rank, const int64_t *sizes) {
    keel_row_text shape = {"1"};
    for (int axis = 0, length = 0; axis < rank; axis++)
        length += keel_format(shape.text + length, sizeof shape.text - (size_t)length, "%s%" PRId64,
                              axis ? " x " : "", sizes[axis]);
    return shape;
}
