#include "datasets/labelled.h"

#include "base/integer.h"
#include "datasets/idx_folder.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    MOST_CLASSES = 1 << 20,
    VALUES_PER_PASS = 1 << 17
};

typedef struct split {
    keel_idx_pair files;
    keel_tensor *inputs, *labels;
    keel_tensor *rows; /* NULL for all */
} split;

static const char *describe_row(const keel_tensor *inputs, char *text, size_t size) {
    int length = snprintf(text, size, "%s", keel_rank(inputs) == 1 ? "1" : "");
    for (int axis = 1; axis < keel_rank(inputs); axis++)
        length += snprintf(text + length, size - (size_t)length, "%s%" PRId64,
                           axis > 1 ? " x " : "", keel_size(inputs, axis));
    return text;
}

static bool check_finite(keel_context *context, const split *part) {
    keel_dtype dtype = keel_tensor_dtype(part->inputs);
    if (dtype != KEEL_F32 && dtype != KEEL_F64)
        return true;
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *sound =
        keel_min(keel_isfinite(keel_flatten(part->inputs, 1, -1)), KEEL_AXES(1), false);
    if (keel_item(keel_min(sound, KEEL_ALL_AXES, false)) == 0)
        keel_data_error(context, KEEL_ERROR_FORMAT, "%s: image %.0f holds NaN or infinity",
                        part->files.images,
                        keel_item(keel_argmin(sound, KEEL_ALL_AXES, false)) + 1);
    keel_scope_end(scope);
    return keel_ok(context);
}

static bool load_split(keel_context *context, split *part) {
    const keel_idx_pair *files = &part->files;
    part->inputs = keel_load_idx(context, files->images);
    part->labels = keel_load_idx(context, files->labels);
    if (!keel_ok(context))
        return false;
    keel_dtype dtype = keel_tensor_dtype(part->labels);
    if (keel_rank(part->labels) == 0 || keel_numel(part->labels) != keel_size(part->labels, 0) ||
        (dtype != KEEL_U8 && dtype != KEEL_I32))
        return keel_data_error(
            context, KEEL_ERROR_FORMAT,
            "%s: labels must be one whole number a row, but these are %s on %d axes", files->labels,
            keel_dtype_name(dtype), keel_rank(part->labels));
    if (keel_rank(part->inputs) < 2)
        return keel_data_error(context, KEEL_ERROR_FORMAT,
                               "%s: images need two axes or more, but these have %d", files->images,
                               keel_rank(part->inputs));
    if (keel_size(part->inputs, 0) != keel_numel(part->labels))
        return keel_data_error(
            context, KEEL_ERROR_FORMAT, "%s has %" PRId64 " images, but %s has %" PRId64 " labels",
            files->images, keel_size(part->inputs, 0), files->labels, keel_numel(part->labels));
    part->labels =
        keel_cast(keel_reshape(part->labels, KEEL_SHAPE(keel_numel(part->labels))), KEEL_I64);
    if (keel_numel(part->inputs) == 0)
        return keel_data_error(context, KEEL_ERROR_FORMAT, "%s: holds no data", files->images);
    return check_finite(context, part);
}

/* Returns the largest label plus one, or 0 if some label is not below `limit`. */
static int64_t count_classes(keel_context *context, const split *part, int64_t limit,
                             const char *whose) {
    const int64_t *labels = keel_data(part->labels);
    int64_t classes = 0;
    for (int64_t row = 0; labels && row < keel_numel(part->labels); row++) {
        if (labels[row] < 0 || labels[row] >= limit)
            return keel_data_error(context, KEEL_ERROR_FORMAT,
                                   "%s: label %" PRId64 " is %" PRId64
                                   ", but %s classes are 0 to %" PRId64,
                                   part->files.labels, row + 1, labels[row], whose, limit - 1);
        classes = keel_larger(classes, labels[row] + 1);
    }
    return classes;
}

static bool load_held_out(keel_context *context, split *part, const split *train, int64_t classes) {
    if (!load_split(context, part))
        return false;
    char own[KEEL_MAX_RANK * 24], expected[sizeof own];
    if (strcmp(describe_row(part->inputs, own, sizeof own),
               describe_row(train->inputs, expected, sizeof expected)) != 0)
        return keel_data_error(context, KEEL_ERROR_FORMAT,
                               "%s: its images are %s, but those of %s are %s", part->files.images,
                               own, train->files.images, expected);
    return count_classes(context, part, classes, "the training") > 0;
}

/* What --valid or --test names: a folder's test split, or else its only pair. */
static bool load_named(keel_context *context, const char *path, split *part, const split *train,
                       int64_t classes) {
    keel_idx_pair only;
    if (!keel_find_idx_pairs(context, path, &only, &part->files))
        return false;
    if (!*part->files.images)
        part->files = only;
    return load_held_out(context, part, train, classes);
}

static bool hold_out_tenth(keel_context *context, split *train, split *valid, int64_t seed) {
    int64_t rows = keel_numel(train->labels), held = keel_larger(rows / 10, 1);
    if (rows < 2)
        return keel_data_error(context, KEEL_ERROR_FORMAT,
                               "%s: one image is too few to train on and hold some out",
                               train->files.images);
    keel_tensor *order = keel_permutation(context, rows, (uint64_t)seed);
    *valid = *train;
    valid->rows = keel_slice(order, 0, 0, held, 1);
    train->rows = keel_slice(order, 0, held, rows, 1);
    return keel_ok(context);
}

static keel_loader *open_loader(const split *part, int64_t batch, bool shuffle, int64_t seed) {
    keel_loader_options options;
    keel_loader_options_init(&options, sizeof options);
    options.batch_size = batch;
    options.shuffle = shuffle;
    options.seed = (uint64_t)seed;
    options.rows = part->rows;
    return keel_loader_new(2, (keel_tensor *[]){part->inputs, part->labels}, &options);
}

/* A piece at a time, so that the inputs are never all in f32, merged by Chan's formula. */
static bool fit_scaling(keel_context *context, const split *train, keel_labelled_data *data) {
    keel_loader *pieces =
        open_loader(train, keel_divide_up(VALUES_PER_PASS, data->features), false, 0);
    double count = 0, mean = 0, squares = 0;
    for (keel_tensor *piece[2]; keel_loader_next(pieces, piece);) {
        keel_scope scope = keel_scope_begin(context);
        double size = (double)keel_numel(piece[0]),
               shift = keel_item(keel_mean(piece[0], KEEL_ALL_AXES, false)) - mean;
        squares += size * (keel_item(keel_variance(piece[0], KEEL_ALL_AXES, false, 0)) +
                           shift * shift * count / (count + size));
        count += size;
        mean += shift * size / count;
        keel_scope_end(scope);
    }
    keel_loader_free(pieces);
    data->mean = mean;
    data->deviation = squares > 0 ? sqrt(squares / count) : 1;
    return isfinite(squares)
               ? keel_ok(context)
               : keel_data_error(context, KEEL_ERROR_FORMAT, "%s: holds values too large to scale",
                                 train->files.images);
}

bool keel_load_labelled(keel_context *context, const keel_run_settings *settings,
                        keel_labelled_data *data, keel_job_parts *parts) {
    split train = {0}, valid = {0}, test = {0};
    if (!keel_find_idx_pairs(context, settings->data, &train.files, &valid.files))
        return false;
    if (!*train.files.images)
        return keel_data_error(
            context, KEEL_ERROR_FILE,
            "%s: has a test split, but no train-images-idx3-ubyte or .gz to train on",
            settings->data);
    if (!load_split(context, &train))
        return false;
    data->features = keel_numel(train.inputs) / keel_numel(train.labels);
    data->classes = count_classes(context, &train, MOST_CLASSES, "the possible");
    if (settings->valid)
        load_named(context, settings->valid, &valid, &train, data->classes);
    else if (*valid.files.images)
        load_held_out(context, &valid, &train, data->classes);
    else
        hold_out_tenth(context, &train, &valid, settings->seed);
    if (settings->test)
        load_named(context, settings->test, &test, &train, data->classes);
    if (!keel_ok(context) || !fit_scaling(context, &train, data))
        return false;
    parts->train = open_loader(&train, settings->batch, true, settings->seed);
    parts->valid = open_loader(&valid, settings->batch, false, 0);
    parts->test = settings->test ? open_loader(&test, settings->batch, false, 0) : NULL;
    return keel_ok(context);
}

keel_tensor *keel_standardize(const keel_labelled_data *data, keel_tensor *inputs) {
    return keel_cast(keel_mul_scalar(keel_add_scalar(inputs, -data->mean), 1 / data->deviation),
                     KEEL_F32);
}
