#include "data/images/class_folders.h"

#include "base/number.h"
#include "data/classes.h"
#include "data/messages.h"
#include "os/lookup.h"

#include <inttypes.h>

static bool add_class(keel_class_folders *sorted, const char *path, const char *name,
                      const char *wanted) {
    keel_image_list *list = &sorted->list;
    keel_memory *memory = keel_context_memory(list->context);
    int64_t images = keel_vocabulary_count(&list->paths), unread = list->unread;
    if (!keel_list_images(list, KEEL_PATH(path, name)))
        return false;
    if (keel_vocabulary_count(&list->paths) == images && list->unread > unread &&
        list->format_version != 1)
        return KEEL_BAD_DATA(memory,
                             "%s: the class \"%s\" has no %s, but only files such as %s. Convert "
                             "them, or move the folder away if it is no class.",
                             path, name, wanted, list->last_unread.text);
    return KEEL_PUSH(memory, &sorted->ends, keel_vocabulary_count(&list->paths));
}

bool keel_list_class_files(keel_class_folders *sorted, const char *path, const char *wanted) {
    bool ok =
        keel_list_subfolders(keel_context_memory(sorted->list.context), path, &sorted->folders);
    for (int64_t i = 0; ok && i < keel_vocabulary_count(&sorted->folders); i++)
        ok = add_class(sorted, path, keel_vocabulary_text(&sorted->folders, i), wanted);
    return ok;
}

bool keel_list_by_class(const keel_dataset *dataset, const char *path, keel_class_folders *sorted) {
    *sorted = (keel_class_folders){.list = {dataset->context, dataset->options.run_format}};
    if (!keel_finds_folder(dataset->memory, path))
        return KEEL_BAD_DATA(
            dataset->memory,
            "%s: is one file; give a folder of images, with a subfolder for each class", path);
    if (!keel_list_class_files(sorted, path,
                               KEEL_IMAGE_FORMATS ", which are the formats that keel reads"))
        return false;
    if (keel_vocabulary_count(&sorted->list.paths) == 0)
        return KEEL_BAD_DATA(
            dataset->memory,
            "%s: holds %sno subfolders of " KEEL_IMAGE_FORMATS " "
            "images, one for each class. To train on a table, name its file.",
            path,
            dataset->reader == &keel_picture_reader ? "" : "no IDX files, no npy files, and ");
    int64_t loose = keel_count_loose_images(dataset->memory, path);
    if (loose > 0)
        keel_add_note(dataset->memory, "%s: passed over %" PRId64 " image%s in no class's folder",
                      path, loose, keel_plural(loose));
    return keel_check_image_list(&sorted->list, path);
}

void keel_class_folders_clear(keel_memory *memory, keel_class_folders *sorted) {
    keel_vocabulary_free(memory, &sorted->list.paths);
    keel_vocabulary_free(memory, &sorted->folders);
    keel_free(memory, sorted->ends.items);
}

static int64_t start_of(const keel_class_folders *sorted, int64_t folder) {
    return folder > 0 ? sorted->ends.items[folder - 1] : 0;
}

static json_t *list_classes(keel_memory *memory, const keel_class_folders *sorted,
                            bool is_of_format_1) {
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

json_t *keel_list_folder_classes(const keel_dataset *dataset, const keel_class_folders *sorted,
                                 const char *path) {
    keel_memory *memory = dataset->memory;
    json_t *classes = list_classes(memory, sorted, keel_is_of_format_1(dataset));
    if (json_array_size(classes) == 1)
        (void)KEEL_BAD_DATA(memory,
                            "%s: has files in only one subfolder, \"%s\", and so only one class",
                            path, json_string_value(json_array_get(classes, 0)));
    if (!keel_is_of_format_1(dataset))
        check_distinct(memory, classes, path);
    if (!keel_is_of_format_1(dataset) && are_all_splits(classes))
        (void)KEEL_BAD_DATA(memory,
                            "%s: its subfolders, such as \"%s\", are splits and not classes. Give "
                            "each of them a subfolder for each class, or give a table of labels.",
                            path, json_string_value(json_array_get(classes, 0)));
    return classes;
}

void keel_describe_class_folders(keel_dataset *dataset, const keel_class_folders *sorted,
                                 const char *path, const char *noun) {
    keel_memory *memory = dataset->memory;
    json_t *classes = keel_list_folder_classes(dataset, sorted, path);
    char lead[sizeof(keel_path) + 96];
    keel_format(lead, sizeof lead, "%s: %" PRId64 " %s; the target is to classify", path,
                keel_vocabulary_count(&sorted->list.paths), noun);
    keel_note_on_classes(memory, lead, classes, "");
    keel_json_set(memory->error, dataset->description, "inputs", json_object());
    keel_json_set(memory->error, dataset->description, "outputs",
                  json_pack("{so}", "classes", classes));
}

bool keel_number_folder_classes(const keel_dataset *dataset, const keel_class_folders *sorted,
                                const char *path, int64_t *numbers) {
    keel_class_finder finder = {.memory = dataset->memory,
                                .classes =
                                    keel_described(dataset->description, "outputs", "classes"),
                                .is_of_format_1 = keel_is_of_format_1(dataset),
                                .unknown_labels = dataset->unknown_labels};
    for (int64_t i = 0; i < sorted->ends.count; i++) {
        /* Its name is UTF-8 in the list, whatever it is on the disk. */
        json_t *name = keel_json_string(keel_vocabulary_text(&sorted->folders, i));
        int64_t number =
            keel_find_class(&finder, keel_span_of(name ? json_string_value(name) : ""));
        json_decref(name);
        for (int64_t row = start_of(sorted, i); row < sorted->ends.items[i]; row++)
            numbers[row] = number;
    }
    keel_class_finder_clear(&finder);
    int64_t rows = keel_vocabulary_count(&sorted->list.paths);
    keel_count_classes(dataset->memory, dataset->description, numbers, rows);
    return keel_check_unknown_classes(dataset->memory, path, numbers, rows);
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

keel_path keel_find_training_folder(const keel_dataset *dataset) {
    keel_path folder = keel_folder_of_split(dataset->memory, dataset->path, KEEL_FOR_TRAINING);
    if (strcmp(folder.text, dataset->path) != 0 && !keel_is_of_format_1(dataset))
        check_other_folders(dataset, folder.text);
    return folder;
}
