/* Training on a folder of images with a subfolder for each class. */
#include "base/integer.h"
#include "base/number.h"
#include "data/classes.h"
#include "data/images/class_folders.h"
#include "data/messages.h"
#include "data/scaling.h"
#include "os/path.h"

#include <inttypes.h>

enum {
    DEFAULT_SIDE = 32,
    LARGEST_SIDE = 4096
};

static keel_loader *decode(const keel_dataset *dataset, const keel_class_folders *sorted,
                           const char *path, keel_image_shape shape) {
    int64_t count = keel_vocabulary_count(&sorted->list.paths);
    keel_tensor *classes = keel_zeros(dataset->context, KEEL_I64, 1, &count);
    int64_t *numbers = (int64_t *)keel_data(classes);
    return numbers && keel_number_folder_classes(dataset, sorted, path, numbers)
               ? keel_decode_images(&sorted->list, path, shape, classes)
               : NULL;
}

/* A camera of 8, 10, 12 or 14 bits fills only the lower part of 16. Among images that mostly have
 * 8 bits, those with 16 are not taken for such a camera's. */
static int64_t choose_white(const keel_image_shape *shapes, int64_t count) {
    int64_t deep = 0, brightest = 0, white = UINT8_MAX;
    for (int64_t i = 0; i < count; i++) {
        deep += shapes[i].white > 0;
        brightest = keel_larger(brightest, shapes[i].white);
    }
    while (white < brightest)
        white = white << 2 | 3;
    return deep == 0 ? 0 : 2 * deep > count ? white : UINT16_MAX;
}

keel_image_text keel_describe_images(keel_image_shape shape) {
    keel_image_text words;
    int length = keel_format(words.text, sizeof words.text, "%" PRId64 " x %" PRId64 " in %s",
                             shape.width, shape.height, shape.channels == 1 ? "grey" : "colour");
    if (shape.white)
        keel_format(words.text + length, sizeof words.text - (size_t)length,
                    " of 16 bits, with %" PRId64 " for white", shape.white);
    return words;
}

keel_image_shape keel_choose_image_shape(const keel_image_list *list, int64_t side) {
    keel_memory *memory = keel_context_memory(list->context);
    if (side > LARGEST_SIDE)
        (void)KEEL_BAD_DATA(memory, "--image-size takes at most %d", LARGEST_SIDE);
    int64_t longest = 0;
    keel_image_shape *shapes = keel_sound(memory) ? keel_measure_images(list) : NULL,
                     shape = shapes ? *shapes : (keel_image_shape){0};
    bool all_alike = true;
    for (int64_t i = 0; shapes && i < keel_vocabulary_count(&list->paths); i++) {
        all_alike &= shapes[i].height == shape.height && shapes[i].width == shape.width;
        shape.channels = keel_larger(shape.channels, shapes[i].channels);
        longest = keel_larger(longest, keel_larger(shapes[i].height, shapes[i].width));
    }
    shape.white = shapes ? choose_white(shapes, keel_vocabulary_count(&list->paths)) : 0;
    keel_free(memory, shapes);
    if (side > 0 || !all_alike || longest > KEEL_LARGEST_KEPT_SIDE)
        shape.height = shape.width = side > 0 ? side : keel_smaller(longest, DEFAULT_SIDE);
    return shape;
}

static void describe(keel_dataset *dataset, const keel_class_folders *sorted, const char *path,
                     keel_image_shape shape) {
    keel_memory *memory = dataset->memory;
    json_t *classes = keel_list_folder_classes(dataset, sorted, path);
    char lead[PATH_MAX + 192];
    keel_format(lead, sizeof lead, "%s: %" PRId64 " images, read as %s; the target is to classify",
                path, keel_vocabulary_count(&sorted->list.paths), keel_describe_images(shape).text);
    keel_note_on_classes(memory, lead, classes, "");
    keel_json_set(memory->error, dataset->description, "inputs",
                  json_pack("{ss s[III] so*}", "dtype", shape.white ? "u16" : "u8", "shape",
                            (json_int_t)shape.height, (json_int_t)shape.width,
                            (json_int_t)shape.channels, "white",
                            shape.white ? json_integer(shape.white) : NULL));
    keel_json_set(memory->error, dataset->description, "outputs",
                  json_pack("{so}", "classes", classes));
}

bool keel_shape_for_model(keel_memory *memory, const json_t *description, const char *source,
                          keel_image_shape *shape) {
    const json_t *inputs = json_object_get(description, "inputs"),
                 *sizes = json_object_get(inputs, "shape");
    size_t rank = json_array_size(sizes);
    *shape =
        (keel_image_shape){.height = json_integer_value(json_array_get(sizes, 0)),
                           .width = json_integer_value(json_array_get(sizes, 1)),
                           .channels = rank == 2 ? 1 : json_integer_value(json_array_get(sizes, 2)),
                           .white = json_integer_value(json_object_get(inputs, "white"))};
    return ((shape->channels == 1 || shape->channels == 3) && rank <= 3 && shape->white >= 0 &&
            shape->white <= UINT16_MAX &&
            strcmp(keel_json_text(inputs, "dtype"), shape->white ? "u16" : "u8") == 0) ||
           KEEL_BAD_DATA(
               memory,
               "%s: is read as images, but the model's training data was not u8 of the shape "
               "[height, width], or with 1 or 3 channels after those",
               source);
}

static keel_loader *load_more(const keel_dataset *dataset, const char *path, keel_purpose purpose) {
    keel_path folder = keel_folder_of_split(dataset->memory, path, purpose);
    keel_image_shape shape;
    if (!*folder.text || !keel_shape_for_model(dataset->memory, dataset->description, path, &shape))
        return NULL;
    keel_class_folders sorted;
    keel_loader *loader = keel_list_by_class(dataset, folder.text, &sorted)
                              ? decode(dataset, &sorted, folder.text, shape)
                              : NULL;
    if (dataset->image_files) {
        *dataset->image_files = sorted.list.paths;
        sorted.list.paths = (keel_vocabulary){0};
    }
    keel_class_folders_clear(dataset->memory, &sorted);
    return loader;
}

static void load(keel_dataset *dataset) {
    if (dataset->options.task == KEEL_TASK_REGRESS) {
        (void)KEEL_BAD_DATA(dataset->memory,
                            "%s: is read as images, to which --task regress does not apply",
                            dataset->path);
        return;
    }
    keel_path folder = keel_find_training_folder(dataset);
    keel_class_folders sorted;
    if (keel_list_by_class(dataset, folder.text, &sorted)) {
        keel_image_shape shape = keel_choose_image_shape(&sorted.list, dataset->options.image_size);
        describe(dataset, &sorted, folder.text, shape);
        dataset->splits[KEEL_SPLIT_TRAIN] = decode(dataset, &sorted, folder.text, shape);
    }
    keel_class_folders_clear(dataset->memory, &sorted);
    if (keel_hold_out(dataset, load_more, NULL))
        keel_fit_scaling(dataset, 0, true, folder.text,
                         json_object_get(dataset->description, "inputs"));
}

static void open_inputs(keel_inputs *inputs, const keel_dataset_options *options) {
    const char *path = inputs->path.text;
    keel_image_list list = {.context = inputs->context,
                            .format_version = inputs->model->format_version};
    keel_image_shape shape;
    if (keel_shape_for_model(inputs->memory, inputs->description, path, &shape) &&
        keel_list_images(&list, path) && keel_check_image_list(&list, path))
        inputs->loader = keel_decode_images(&list, path, shape, NULL);
    inputs->names = list.paths;
}

static bool recognises(const keel_data_probe *probe) {
    if (probe->is_folder)
        return !probe->has_idx_files;
    return keel_image_format_of(probe->start, sizeof probe->start) != KEEL_NO_IMAGE;
}

const keel_data_reader keel_image_reader = {
    .kind = KEEL_DATA_IMAGES,
    .name = "images",
    .options = KEEL_OPTION_IMAGE_SIZE,
    .recognises = recognises,
    .load = load,
    .load_more = load_more,
    .open_inputs = open_inputs,
};
