#include "data/text/text_dataset.h"

#include "data/messages.h"
#include "os/lookup.h"

#include <stdio.h>

static keel_path choose_file(keel_memory *memory, const char *path, keel_purpose purpose,
                             const keel_vocabulary *files) {
    const char *names[KEEL_SPLITS][2] = {0};
    bool present[KEEL_SPLITS] = {0};
    for (int64_t i = 0; i < keel_vocabulary_count(files); i++) {
        for (keel_data_split split = 0; split < KEEL_SPLITS; split++) {
            if (keel_names_split(keel_vocabulary_text(files, i), split)) {
                names[split][present[split]] = keel_vocabulary_text(files, i);
                present[split] = true;
            }
        }
    }
    keel_data_split split = keel_choose_split(purpose, present);
    if (split != KEEL_NO_SPLIT && names[split][1])
        (void)KEEL_BAD_DATA(
            memory,
            "%s: holds more than one data set, such as %s and %s; name the file that you mean",
            path, names[split][0], names[split][1]);
    else if (split != KEEL_NO_SPLIT)
        return keel_join_path(path, names[split][0]);
    else if (!keel_is_optional(purpose))
        (void)KEEL_BAD_DATA(memory,
                            "%s: is a folder with no file named for training, such as train.txt; "
                            "name the file that you mean",
                            path);
    return (keel_path){""};
}

keel_path keel_file_of_split(keel_memory *memory, const char *path, keel_purpose purpose) {
    keel_path chosen = {""};
    if (!path || !keel_finds_folder(memory, path)) {
        snprintf(chosen.text, sizeof chosen.text, "%s",
                 path && !keel_is_optional(purpose) ? path : "");
        return chosen;
    }
    keel_folder_listing listing;
    if (keel_list_folder(memory, path, &listing))
        chosen = choose_file(memory, path, purpose, &listing.files);
    keel_folder_listing_free(memory, &listing);
    return chosen;
}

void keel_find_split_files(const keel_dataset *dataset, keel_path paths[KEEL_SPLITS]) {
    keel_memory *memory = dataset->memory;
    const char *data = dataset->path, *valid = dataset->options.valid,
               *test = dataset->options.test;
    /* A run of format 1 holds out the test split. */
    bool is_format_1 = keel_is_of_format_1(dataset);
    paths[KEEL_SPLIT_TRAIN] = keel_file_of_split(memory, data, KEEL_FOR_TRAINING);
    paths[KEEL_SPLIT_VALID] =
        valid ? keel_file_of_split(memory, valid, KEEL_FOR_VALID)
              : keel_file_of_split(memory, data,
                                   is_format_1 ? KEEL_FOR_OWN_HELD_OUT : KEEL_FOR_OWN_VALID);
    paths[KEEL_SPLIT_TEST] = test || is_format_1
                                 ? keel_file_of_split(memory, test, KEEL_FOR_TEST)
                                 : keel_file_of_split(memory, data, KEEL_FOR_OWN_TEST);
}

void keel_describe_strings(keel_dataset *dataset, const char *part, const char *key,
                           const keel_vocabulary *strings) {
    keel_error *error = dataset->memory->error;
    json_t *list = json_array();
    for (int64_t i = 0; i < keel_vocabulary_count(strings); i++)
        keel_json_push(error, list, keel_json_string(keel_vocabulary_text(strings, i)));
    keel_json_set(error, dataset->description, part, json_pack("{so}", key, list));
}

bool keel_read_strings(keel_memory *memory, const json_t *list, keel_vocabulary *vocabulary) {
    for (size_t i = 0; i < json_array_size(list) && keel_sound(memory); i++) {
        const char *text = json_string_value(json_array_get(list, i));
        if (!text || keel_vocabulary_add(memory, vocabulary, keel_span_of(text)) != (int64_t)i)
            return KEEL_BAD_DATA(
                memory, "the run's vocabulary is damaged: entry %zu is no string, or a repeat",
                i + 1);
    }
    return keel_sound(memory);
}
