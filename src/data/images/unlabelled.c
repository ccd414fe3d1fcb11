/* Images with no use for their classes, from arrays or from files. */
#include "data/arrays/files.h"
#include "data/images/list.h"
#include "data/messages.h"
#include "os/lookup.h"

#include <inttypes.h>
#include <math.h>

static void find_range(keel_dataset *dataset, keel_loader *data) {
    keel_dataset_info *info = &dataset->info;
    keel_loader *batches = keel_loader_over(data, NULL);
    info->least = INFINITY;
    info->most = -INFINITY;
    for (keel_tensor *batch; keel_loader_next(batches, &batch);) {
        keel_scope scope = keel_scope_begin(dataset->context);
        info->least = fmin(info->least, keel_item(keel_min(batch, KEEL_ALL_AXES, false)));
        info->most = fmax(info->most, keel_item(keel_max(batch, KEEL_ALL_AXES, false)));
        keel_scope_end(scope);
    }
    keel_loader_free(batches);
}

static keel_loader *load_array(keel_dataset *dataset, keel_array *x, keel_purpose purpose,
                               keel_image_shape *shape) {
    if (x->rank == 3)
        x->sizes[x->rank++] = 1;
    x->moves_channels = x->rank == 4 && keel_has_channels_first(x->sizes + 1);
    const int64_t *sides = x->sizes + 1 + x->moves_channels;
    keel_image_shape own = {.height = sides[0],
                            .width = sides[1],
                            .channels = x->sizes[x->moves_channels ? 1 : 3],
                            .white = shape->white};
    if (x->rank != 4 || keel_array_count(x) == 0 || (own.channels != 1 && own.channels != 3))
        (void)KEEL_BAD_DATA(
            dataset->memory,
            "%s: images must be [rows, height, width], or have an axis of 1 or 3 channels too",
            x->source.text);
    else if (purpose == KEEL_FOR_TRAINING)
        *shape = own;
    else if (memcmp(&own, shape, sizeof own) != 0)
        (void)KEEL_BAD_DATA(dataset->memory,
                            "%s: its images differ in size from the training data's",
                            x->source.text);
    keel_loader *loader = keel_check_finite(x) ? keel_array_loader(x, NULL) : NULL;
    if (loader && purpose == KEEL_FOR_TRAINING && x->dtype != KEEL_U8)
        find_range(dataset, loader);
    return loader;
}

static keel_loader *load_files(keel_dataset *dataset, const char *path, keel_purpose purpose,
                               keel_image_shape *shape) {
    keel_path folder = keel_folder_of_split(dataset->memory, path, purpose);
    if (!*folder.text)
        return NULL;
    keel_image_list list = {.context = dataset->context,
                            .format_version = dataset->options.run_format};
    if (keel_list_images(&list, folder.text) && keel_check_image_list(&list, folder.text) &&
        purpose == KEEL_FOR_TRAINING)
        *shape = keel_choose_image_shape(&list, dataset->options.image_size);
    keel_loader *loader = keel_decode_images(&list, folder.text, *shape, NULL);
    keel_vocabulary_free(dataset->memory, &list.paths);
    if (loader && purpose == KEEL_FOR_TRAINING && shape->white)
        find_range(dataset, loader);
    return loader;
}

/* The training split sets `shape`, and the others are given it. */
static keel_loader *load_split(keel_dataset *dataset, const char *path, keel_purpose purpose,
                               keel_image_shape *shape) {
    keel_data_kind kind = path ? keel_kind_of_data(dataset->context, path) : KEEL_DATA_AUTO;
    if (kind == KEEL_DATA_AUTO)
        return NULL;
    if (kind == KEEL_DATA_IMAGES || !keel_finds(dataset->memory, path))
        return load_files(dataset, path, purpose, shape);
    if (kind == KEEL_DATA_TABLE ||
        (dataset->options.image_size > 0 && purpose == KEEL_FOR_TRAINING)) {
        (void)KEEL_BAD_DATA(dataset->memory, "%s: %s", path,
                            kind == KEEL_DATA_TABLE
                                ? "is neither arrays nor images"
                                : "is read as arrays, to which --image-size does not apply");
        return NULL;
    }
    keel_arrays arrays;
    keel_loader *loader = keel_read_arrays(dataset->context, path, kind, purpose, false, &arrays) &&
                                  arrays.inputs.context
                              ? load_array(dataset, &arrays.inputs, purpose, shape)
                              : NULL;
    keel_arrays_clear(&arrays);
    return loader;
}

static void load(keel_dataset *dataset) {
    keel_dataset_info *info = &dataset->info;
    keel_loader **splits = dataset->splits;
    const char *valid = dataset->options.valid;
    keel_image_shape shape = {0};
    info->most = UINT8_MAX;
    splits[KEEL_SPLIT_TRAIN] = load_split(dataset, dataset->path, KEEL_FOR_TRAINING, &shape);
    splits[KEEL_SPLIT_VALID] = load_split(dataset, valid ? valid : dataset->path,
                                          valid ? KEEL_FOR_VALID : KEEL_FOR_OWN_HELD_OUT, &shape);
    splits[KEEL_SPLIT_TEST] = load_split(dataset, dataset->options.test, KEEL_FOR_TEST, &shape);
    if (shape.height < 2 || shape.width < 2 || info->least == info->most)
        (void)KEEL_BAD_DATA(dataset->memory,
                            "%s: the images are all one value, or have a side of one pixel",
                            dataset->path);
    keel_add_note(dataset->memory, "%s: %" PRId64 " images of %s", dataset->path,
                  keel_loader_row_count(splits[KEEL_SPLIT_TRAIN]),
                  keel_describe_images(shape).text);
    info->rank = 3;
    memcpy(info->shape, (int64_t[]){shape.height, shape.width, shape.channels}, sizeof(int64_t[3]));
}

const keel_data_reader keel_unlabelled_image_reader = {
    .kind = KEEL_DATA_UNLABELLED_IMAGES,
    .name = "unlabelled images",
    .options = KEEL_OPTION_IMAGE_SIZE,
    .load = load,
};
