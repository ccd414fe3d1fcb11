/* Training on a folder of images with a subfolder for each class. */
#include "base/integer.h"
#include "base/number.h"
#include "data/classes.h"
#include "data/images/list.h"
#include "data/messages.h"
#include "data/scaling.h"
#include "os/lookup.h"
#include "os/path.h"

#include <inttypes.h>

enum {
    DEFAULT_SIDE = 32,
    LARGEST_SIDE = 4096
};

typedef struct class_folders {
    keel_image_list list;
    keel_vocabulary folders;
    KEEL_ARRAY(int64_t) ends; /* by folder: where its images end in the list */
} class_folders;

static bool add_class(class_folders *sorted, const char *path, const char *name) {
    keel_image_list *list = &sorted->list;
    keel_memory *memory = keel_context_memory(list->context);
    int64_t images = keel_vocabulary_count(&list->paths), unread = list->unread;
    if (!keel_list_images(list, KEEL_PATH(path, name)))
        return false;
    if (keel_vocabulary_count(&list->paths) == images && list->unread > unread &&
        list->format_version != 1)
        return KEEL_BAD_DATA(memory,
                             "%s: the class \"%s\" has no PNG or JPEG, which are the formats that "
                             "keel reads, but only files such as %s. Convert them, or move the "
                             "folder away if it is no class.",
                             path, name, list->last_unread.text);
    return KEEL_PUSH(memory, &sorted->ends, keel_vocabulary_count(&list->paths));
}

static bool list_by_class(const keel_dataset *dataset, const char *path, class_folders *sorted) {
    *sorted = (class_folders){.list = {dataset->context, dataset->options.run_format}};
    if (!keel_finds_folder(dataset->memory, path))
        return KEEL_BAD_DATA(
            dataset->memory,
            "%s: is one file; give a folder of images, with a subfolder for each class", path);
    keel_list_subfolders(dataset->memory, path, &sorted->folders);
    for (int64_t i = 0; i < keel_vocabulary_count(&sorted->folders); i++)
        if (!add_class(sorted, path, keel_vocabulary_text(&sorted->folders, i)))
            return false;
    if (keel_vocabulary_count(&sorted->list.paths) == 0)
        return KEEL_BAD_DATA(
            dataset->memory,
            "%s: holds no IDX files, no npy files, and no subfolders of PNG or JPEG "
            "images, one for each class. To train on a table, name its file.",
            path);
    int64_t loose = keel_count_loose_images(dataset->memory, path);
    if (loose > 0)
        keel_add_note(dataset->memory, "%s: passed over %" PRId64 " image%s in no class's folder",
                      path, loose, keel_plural(loose));
    return keel_check_image_list(&sorted->list, path);
}

static void clear_sorted(keel_memory *memory, class_folders *sorted) {
    keel_vocabulary_free(memory, &sorted->list.paths);
    keel_vocabulary_free(memory, &sorted->folders);
    keel_free(memory, sorted->ends.items);
}

static int64_t start_of(const class_folders *sorted, int64_t folder) {
    return folder > 0 ? sorted->ends.items[folder - 1] : 0;
}

static json_t *list_classes(keel_memory *memory, const class_folders *sorted, bool is_of_format_1) {
    KEEL_ARRAY(keel_label) labels = {0};
    for (int64_t i = 0; i < sorted->ends.count; i++)
        if (sorted->ends.items[i] > start_of(sorted, i))
            (void)KEEL_PUSH(memory, &labels,
                            (keel_label){.text = keel_vocabulary_text(&sorted->folders, i)});
    json_t *classes = (is_of_format_1 ? keel_list_classes_of_format_1
                                      : keel_list_classes)(memory, labels.items, labels.count);
    keel_free(memory, labels.items);
    return classes;
}

static keel_loader *decode(const keel_dataset *dataset, const class_folders *sorted,
                           const char *path, keel_image_shape shape) {
    int64_t count = keel_vocabulary_count(&sorted->list.paths);
    keel_tensor *classes = keel_zeros(dataset->context, KEEL_I64, 1, &count);
    int64_t *numbers = (int64_t *)keel_data(classes);
    keel_class_finder finder = {.memory = dataset->memory,
                                .classes =
                                    keel_described(dataset->description, "outputs", "classes"),
                                .is_of_format_1 = keel_is_of_format_1(dataset)};
    for (int64_t i = 0; numbers && i < sorted->ends.count; i++) {
        /* Its name is UTF-8 in the list, whatever it is on the disk. */
        json_t *name = keel_json_string(keel_vocabulary_text(&sorted->folders, i));
        int64_t number =
            keel_find_class(&finder, keel_span_of(name ? json_string_value(name) : ""));
        json_decref(name);
        for (int64_t row = start_of(sorted, i); row < sorted->ends.items[i]; row++)
            numbers[row] = number;
    }
    keel_class_finder_clear(&finder);
    return numbers && keel_check_unknown_classes(dataset->memory, path, numbers, count)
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

/* As in a download whose labels are in a table, beside the folders train and test. */
static bool are_all_splits(const json_t *classes) {
    size_t splits = 0;
    for (keel_data_split split = 0; split < KEEL_SPLITS; split++) {
        bool present = false;
        for (size_t i = 0; i < json_array_size(classes); i++)
            present |= keel_names_split(json_string_value(json_array_get(classes, i)), split);
        splits += present;
    }
    return splits > 1 && splits == json_array_size(classes);
}

/* A byte that is not UTF-8 becomes U+FFFD in a class's name. */
static void check_distinct(keel_memory *memory, const json_t *classes, const char *path) {
    keel_vocabulary names = {0};
    for (size_t i = 0; i < json_array_size(classes) && keel_sound(memory); i++) {
        const char *name = json_string_value(json_array_get(classes, i));
        if (keel_vocabulary_add(memory, &names, keel_span_of(name)) != (int64_t)i)
            (void)KEEL_BAD_DATA(memory,
                                "%s: two subfolders have names that are not UTF-8, and both read "
                                "as \"%s\". Rename them.",
                                path, name);
    }
    keel_vocabulary_free(memory, &names);
}

static void describe(keel_dataset *dataset, const class_folders *sorted, const char *path,
                     keel_image_shape shape) {
    keel_memory *memory = dataset->memory;
    json_t *classes = list_classes(memory, sorted, keel_is_of_format_1(dataset));
    if (json_array_size(classes) == 1)
        (void)KEEL_BAD_DATA(memory,
                            "%s: has images in only one subfolder, \"%s\", and so only one class",
                            path, json_string_value(json_array_get(classes, 0)));
    if (!keel_is_of_format_1(dataset))
        check_distinct(memory, classes, path);
    if (!keel_is_of_format_1(dataset) && are_all_splits(classes))
        (void)KEEL_BAD_DATA(memory,
                            "%s: its subfolders, such as \"%s\", are splits and not classes. Give "
                            "each of them a subfolder for each class.",
                            path, json_string_value(json_array_get(classes, 0)));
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

static bool holds_images(const keel_dataset *dataset, const char *path) {
    keel_image_list list = {.context = dataset->context,
                            .format_version = dataset->options.run_format};
    bool holds = keel_list_images(&list, path) && keel_vocabulary_count(&list.paths) > 0;
    keel_vocabulary_free(dataset->memory, &list.paths);
    return holds;
}

/* Beside a training split. With no other split and several of these, "train" may be a class. */
static void check_other_folders(const keel_dataset *dataset, const char *train) {
    keel_memory *memory = dataset->memory;
    const char *path = dataset->path;
    keel_path valid = keel_folder_of_split(memory, path, KEEL_FOR_OWN_VALID),
              test = keel_folder_of_split(memory, path, KEEL_FOR_OWN_TEST);
    keel_vocabulary folders = {0};
    keel_list_subfolders(memory, path, &folders);
    for (int64_t i = 0, others = 0; i < keel_vocabulary_count(&folders) && keel_sound(memory);
         i++) {
        const char *name = keel_vocabulary_text(&folders, i);
        keel_path folder = keel_join_path(path, name);
        if (strcmp(folder.text, train) == 0 || strcmp(folder.text, valid.text) == 0 ||
            strcmp(folder.text, test.text) == 0 || !holds_images(dataset, folder.text))
            continue;
        others +=
            !keel_names_split(name, KEEL_SPLIT_VALID) && !keel_names_split(name, KEEL_SPLIT_TEST);
        if (others > 1 && !*valid.text && !*test.text)
            (void)KEEL_BAD_DATA(
                memory,
                "%s: could be the training split, or a class beside \"%s\". Give it "
                "as --data if it is the split, and rename it if it is a class.",
                train, name);
        else
            keel_add_note(memory,
                          "%s: passed over, as it is no split with a subfolder for each class",
                          folder.text);
    }
    keel_vocabulary_free(memory, &folders);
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
    class_folders sorted;
    keel_loader *loader = list_by_class(dataset, folder.text, &sorted)
                              ? decode(dataset, &sorted, folder.text, shape)
                              : NULL;
    clear_sorted(dataset->memory, &sorted);
    return loader;
}

static void load(keel_dataset *dataset) {
    if (dataset->options.task == KEEL_TASK_REGRESS) {
        (void)KEEL_BAD_DATA(dataset->memory,
                            "%s: is read as images, to which --task regress does not apply",
                            dataset->path);
        return;
    }
    keel_path folder = keel_folder_of_split(dataset->memory, dataset->path, KEEL_FOR_TRAINING);
    if (strcmp(folder.text, dataset->path) != 0 && !keel_is_of_format_1(dataset))
        check_other_folders(dataset, folder.text);
    class_folders sorted;
    if (list_by_class(dataset, folder.text, &sorted)) {
        keel_image_shape shape = keel_choose_image_shape(&sorted.list, dataset->options.image_size);
        describe(dataset, &sorted, folder.text, shape);
        dataset->splits[KEEL_SPLIT_TRAIN] = decode(dataset, &sorted, folder.text, shape);
    }
    clear_sorted(dataset->memory, &sorted);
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
    return memcmp(probe->start, "\x89PNG", 4) == 0 || memcmp(probe->start, "\xFF\xD8\xFF", 3) == 0;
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
