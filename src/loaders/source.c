/* The sources that loaders draw rows from. */
#include "loaders/loader.h"

#include <keel/keel.h>

static void clear_source(keel_object *object) {
    keel_source *source = (keel_source *)object;
    for (int i = 0; i < source->count; i++)
        keel_release(source->tensors[i]);
    if (source->release)
        source->release(source->user);
}

static keel_source *new_source(keel_context *context, int64_t rows, int count) {
    if (count < 1 || count > KEEL_MAX_BATCH_TENSORS || rows < 0)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                         "loader: takes 1 to %d tensors, not %d, and 0 rows or more",
                         KEEL_MAX_BATCH_TENSORS, count);
    keel_source *source =
        keel_usable(context) ? keel_object_new(context, sizeof *source, clear_source) : NULL;
    if (source) {
        source->count = count;
        source->rows = rows;
    }
    return keel_object_take(source);
}

keel_source *keel_source_of_tensors(int count, keel_tensor *const *tensors) {
    keel_context *context = keel_check_tensors("loader", count, tensors);
    if (!context)
        return NULL;
    for (int i = 0; i < count; i++)
        if (keel_rank(tensors[i]) == 0 || keel_size(tensors[i], 0) != keel_size(tensors[0], 0))
            return KEEL_FAIL(context, KEEL_ERROR_SHAPE,
                             "loader: %s and %s (tensor %d) must have the same number of rows",
                             KEEL_SHOW(&tensors[0]->view.shape), KEEL_SHOW(&tensors[i]->view.shape),
                             i + 1);
    keel_source *source = new_source(context, keel_size(tensors[0], 0), count);
    for (int i = 0; source && i < count; i++)
        source->tensors[i] = keel_hold(tensors[i]);
    return source;
}

keel_source *keel_source_of_function(keel_context *context, int64_t rows, int count,
                                     keel_fetch_function fetch, void (*release)(void *user),
                                     void *user) {
    keel_source *source =
        fetch ? new_source(context, rows, count)
              : KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "loader: the function is NULL");
    if (source) {
        source->fetch = fetch;
        source->release = release;
        source->user = user;
    } else if (release) {
        release(user);
    }
    return source;
}

static void call_function(const keel_source *source, keel_tensor *numbers, int64_t epoch,
                          keel_tensor **batch) {
    keel_context *context = source->object.context;
    const int64_t *rows = keel_data(keel_contiguous(keel_cast(numbers, KEEL_I64)));
    int64_t count = keel_numel(numbers);
    for (int64_t i = 0; rows && i < count; i++)
        if (rows[i] < 0 || rows[i] >= source->rows)
            keel_raise(context, KEEL_ERROR_INDEX,
                       "loader: row %" PRId64 " is out of range for %" PRId64 " rows", rows[i],
                       source->rows);
    if (keel_usable(context))
        source->fetch(context, count, rows, epoch, batch, source->user);
    for (int i = 0; i < source->count && keel_usable(context); i++)
        if (keel_tensor_context(batch[i]) != context ||
            (!source->is_packed && (keel_rank(batch[i]) == 0 || keel_size(batch[i], 0) != count)))
            keel_raise(context, KEEL_ERROR_SHAPE,
                       "loader: the function gave %s as tensor %d of a batch of %" PRId64 " rows",
                       batch[i] ? KEEL_SHOW(&batch[i]->view.shape) : "NULL", i + 1, count);
}

void keel_source_fetch(const keel_source *source, keel_tensor *numbers, keel_range range,
                       int64_t epoch, keel_tensor **batch) {
    if (source->fetch) {
        call_function(
            source,
            numbers ? numbers
                    : keel_arange(source->object.context, range.begin, range.end, 1, KEEL_I64),
            epoch, batch);
        return;
    }
    keel_tensor *beside = keel_to_device(numbers, keel_tensor_device(source->tensors[0]));
    for (int i = 0; i < source->count; i++)
        batch[i] = numbers ? keel_index_select(source->tensors[i], 0, beside)
                           : keel_slice(source->tensors[i], 0, range.begin, range.end, 1);
}
