#include "data/unlabelled.h"

#include "data/array_files.h"
#include "data/messages.h"
#include "os/lookup.h"

#include <inttypes.h>
#include <math.h>

static void find_range(keel_context *context, keel_loader *data, keel_unlabelled *pictures) {
    keel_loader *batches = keel_loader_over(data, NULL);
    pictures->least = INFINITY;
    pictures->most = -INFINITY;
    for (keel_tensor *batch; keel_loader_next(batches, &batch);) {
        keel_scope scope = keel_scope_begin(context);
        pictures->least = fmin(pictures->least, keel_item(keel_min(batch, KEEL_ALL_AXES, false)));
        pictures->most = fmax(pictures->most, keel_item(keel_max(batch, KEEL_ALL_AXES, false)));
        keel_scope_end(scope);
    }
    keel_loader_free(batches);
}

static keel_loader *load_arrays(keel_context *context, const char *path, keel_purpose purpose,
                                keel_unlabelled *pictures) {
    keel_memory *memory = keel_context_memory(context);
    keel_arrays arrays;
    keel_array *x = &arrays.inputs;
    if (!keel_read_arrays(context, path, purpose, false, &arrays) || !x->context)
        return NULL;
    if (x->rank == 3)
        x->sizes[x->rank++] = 1;
    x->moves_channels = x->rank == 4 && keel_has_channels_first(x->sizes + 1);
    const int64_t *sides = x->sizes + 1 + x->moves_channels;
    keel_picture_shape shape = {sides[0], sides[1], x->sizes[x->moves_channels ? 1 : 3],
                                pictures->shape.white};
    if (x->rank != 4 || keel_array_count(x) == 0 || (shape.channels != 1 && shape.channels != 3))
        (void)KEEL_BAD_DATA(
            memory,
            "%s: pictures must be [rows, height, width], or have an axis of 1 or 3 channels too",
            x->source.text);
    else if (purpose == KEEL_FOR_TRAINING)
        pictures->shape = shape;
    else if (memcmp(&shape, &pictures->shape, sizeof shape) != 0)
        (void)KEEL_BAD_DATA(memory, "%s: its pictures differ in size from the training data's",
                            x->source.text);
    keel_loader *loader = keel_check_finite(x) ? keel_array_loader(x, NULL) : NULL;
    if (loader && purpose == KEEL_FOR_TRAINING && x->dtype != KEEL_U8)
        find_range(context, loader, pictures);
    return loader;
}

static keel_loader *load_files(const keel_training *training, const char *path,
                               keel_purpose purpose, int64_t image_size,
                               keel_unlabelled *pictures) {
    keel_context *context = training->context;
    keel_memory *memory = keel_context_memory(context);
    keel_path folder = keel_folder_of_split(memory, path, purpose);
    if (!*folder.text)
        return NULL;
    keel_album album = {context, training->format_version};
    if (keel_list_pictures(&album, folder.text) && keel_check_album(&album, folder.text) &&
        purpose == KEEL_FOR_TRAINING)
        pictures->shape = keel_choose_picture_shape(&album, image_size);
    keel_loader *loader = keel_decode_album(&album, folder.text, pictures->shape, NULL);
    keel_vocabulary_free(memory, &album.paths);
    if (loader && purpose == KEEL_FOR_TRAINING && pictures->shape.white)
        find_range(context, loader, pictures);
    return loader;
}

static keel_loader *load(const keel_training *training, const char *path, keel_purpose purpose,
                         int64_t image_size, keel_unlabelled *pictures) {
    keel_context *context = training->context;
    keel_memory *memory = keel_context_memory(context);
    if (!path || !keel_sound(memory))
        return NULL;
    keel_data_kind kind = keel_kind_of_data(memory, path);
    if (kind == KEEL_DATA_PICTURES || !keel_finds(keel_context_memory(training->context), path))
        return load_files(training, path, purpose, image_size, pictures);
    if (kind == KEEL_DATA_TABLE || (image_size > 0 && purpose == KEEL_FOR_TRAINING))
        (void)KEEL_BAD_DATA(memory, "%s: %s", path,
                            kind == KEEL_DATA_TABLE
                                ? "is neither arrays nor pictures"
                                : "is read as arrays, to which --image-size does not apply");
    return keel_sound(memory) ? load_arrays(context, path, purpose, pictures) : NULL;
}

bool keel_load_unlabelled(keel_training *training, int64_t image_size, keel_unlabelled *pictures) {
    keel_context *context = training->context;
    *pictures = (keel_unlabelled){.most = UINT8_MAX};
    keel_labelled loaders = {
        training, .data = load(training, training->data, KEEL_FOR_TRAINING, image_size, pictures)};
    loaders.held_out = load(training, training->valid ? training->valid : training->data,
                            training->valid ? KEEL_FOR_VALID : KEEL_FOR_OWN_HELD_OUT, 0, pictures);
    loaders.test = load(training, training->test, KEEL_FOR_TEST, 0, pictures);
    if (pictures->shape.height < 2 || pictures->shape.width < 2 ||
        pictures->least == pictures->most)
        (void)KEEL_BAD_DATA(keel_context_memory(context),
                            "%s: the pictures are all one value, or have a side of one pixel",
                            training->data);
    keel_add_note(keel_context_memory(context), "%s: %" PRId64 " pictures of %s", training->data,
                  keel_loader_row_count(loaders.data),
                  keel_describe_pictures(pictures->shape).text);
    return keel_use_labelled(&loaders);
}
