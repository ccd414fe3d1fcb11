/* Finding images in folders. */
#include "base/ascii.h"
#include "data/images/list.h"
#include "data/messages.h"
#include "formats/run_files.h"
#include "os/lookup.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    DEEPEST = 16
};

static bool is_visible(const char *name) {
    return strcmp(name, "__MACOSX") != 0 && strcmp(name, "@eaDir") != 0 &&
           keel_strcasecmp(name, "Thumbs.db") != 0 && keel_strcasecmp(name, "desktop.ini") != 0;
}

static bool has_any_ending(const char *name, const char *const *endings) {
    while (*endings && !keel_has_ending(name, *endings))
        endings++;
    return *endings != NULL;
}

const char *const keel_image_endings[] = {".jpg", ".png", ".jpeg", ".webp", ".jpe", ".jfif", NULL};

bool keel_has_image_name(const char *name) {
    return has_any_ending(name, keel_image_endings);
}

static bool is_listed(const keel_image_list *list, const char *name) {
    if (list->takes)
        return list->takes(name);
    return keel_has_image_name(name) &&
           (list->format_version != 1 || !keel_has_ending(name, ".webp"));
}

/* What comes with a set of images. Any other file could be an image of some format. */
static bool has_name_of_notes(const char *name) {
    static const char *const endings[] = {".txt",   ".md",    ".csv",    ".tsv",  ".json", ".jsonl",
                                          ".xml",   ".xmp",   ".yml",    ".yaml", ".log",  ".py",
                                          ".ipynb", "README", "LICENSE", NULL};
    return has_any_ending(name, endings);
}

/* By default a run's folder lies under the working folder, which may be that of the data. */
static bool is_run(const keel_image_list *list, const char *path) {
    const keel_memory *memory = keel_context_memory(list->context);
    return list->format_version != 1 && keel_finds(memory, KEEL_PATH(path, KEEL_RUN_JSON)) &&
           keel_finds(memory, KEEL_PATH(path, KEEL_RUN_METRICS));
}

static void add_visible(keel_memory *memory, const keel_vocabulary *names, keel_vocabulary *to) {
    for (int64_t i = 0; to && i < keel_vocabulary_count(names); i++)
        if (is_visible(keel_vocabulary_text(names, i)))
            keel_vocabulary_add(memory, to, keel_vocabulary_span(names, i));
}

/* Adds the names of the folder's files and subfolders, each in order. Either list may be NULL. */
static bool list_folder(keel_memory *memory, const char *path, keel_vocabulary *files,
                        keel_vocabulary *folders) {
    keel_folder_listing listing;
    if (keel_list_folder(memory, path, &listing)) {
        add_visible(memory, &listing.files, files);
        add_visible(memory, &listing.folders, folders);
    }
    keel_folder_listing_free(memory, &listing);
    return keel_sound(memory);
}

bool keel_list_subfolders(keel_memory *memory, const char *path, keel_vocabulary *names) {
    return list_folder(memory, path, NULL, names);
}

static bool wants_more(const keel_image_list *list) {
    return keel_ok(list->context) &&
           (list->enough == 0 ||
            keel_vocabulary_count(&list->paths) + list->other_files < list->enough);
}

static void add_tree(keel_image_list *list, const char *path, int depth) {
    keel_memory *memory = keel_context_memory(list->context);
    keel_vocabulary files = {0}, folders = {0};
    if (depth > DEEPEST)
        (void)KEEL_BAD_DATA(memory, "%s: lies more than %d folders deep; does a link lead back up?",
                            path, DEEPEST);
    else if (!is_run(list, path))
        list_folder(memory, path, &files, &folders);
    for (int64_t i = 0; i < keel_vocabulary_count(&files); i++) {
        const char *name = keel_vocabulary_text(&files, i);
        if (is_listed(list, name)) {
            keel_vocabulary_add(memory, &list->paths, keel_span_of(KEEL_PATH(path, name)));
            continue;
        }
        list->other_files++;
        if (!has_name_of_notes(name)) {
            list->unread++;
            list->last_unread = keel_join_path(path, name);
        }
    }
    for (int64_t i = 0; i < keel_vocabulary_count(&folders) && wants_more(list); i++)
        add_tree(list, KEEL_PATH(path, keel_vocabulary_text(&folders, i)), depth + 1);
    keel_vocabulary_free(memory, &files);
    keel_vocabulary_free(memory, &folders);
}

bool keel_list_images(keel_image_list *list, const char *path) {
    if (keel_finds_folder(keel_context_memory(list->context), path))
        add_tree(list, path, 0);
    else
        keel_vocabulary_add(keel_context_memory(list->context), &list->paths, keel_span_of(path));
    return keel_ok(list->context);
}

bool keel_check_image_list(const keel_image_list *list, const char *path) {
    keel_memory *memory = keel_context_memory(list->context);
    const char *lead = list->unread > 0 ? ", such as " : "";
    if (keel_vocabulary_count(&list->paths) == 0)
        return KEEL_BAD_DATA(memory, "%s: holds no " KEEL_IMAGE_FORMATS " images%s%s%s", path,
                             *lead ? ", but other files" : "", lead, list->last_unread.text);
    if (list->other_files > 0 && keel_sound(memory))
        keel_add_note(
            memory, "%s: passed over %" PRId64 " file%s not named as " KEEL_IMAGE_FORMATS "%s%s",
            path, list->other_files, keel_plural(list->other_files), lead, list->last_unread.text);
    return keel_sound(memory);
}

int64_t keel_count_loose_images(keel_memory *memory, const char *path) {
    keel_vocabulary files = {0};
    int64_t count = 0;
    list_folder(memory, path, &files, NULL);
    for (int64_t i = 0; i < keel_vocabulary_count(&files); i++)
        count += keel_has_image_name(keel_vocabulary_text(&files, i));
    keel_vocabulary_free(memory, &files);
    return count;
}

static const char *find_split(const keel_vocabulary *folders, keel_data_split split) {
    for (int64_t i = 0; i < keel_vocabulary_count(folders); i++)
        if (keel_names_split(keel_vocabulary_text(folders, i), split))
            return keel_vocabulary_text(folders, i);
    return NULL;
}

/* "train" is also a class, beside "bus" and "car", but then it has no subfolders of its own. */
static bool has_subfolders(keel_memory *memory, const char *path) {
    keel_vocabulary folders = {0};
    bool has = keel_list_subfolders(memory, path, &folders) && keel_vocabulary_count(&folders) > 0;
    keel_vocabulary_free(memory, &folders);
    return has;
}

keel_path keel_folder_of_split(keel_memory *memory, const char *path, keel_purpose purpose) {
    keel_vocabulary folders = {0};
    keel_path chosen = {""};
    const char *names[KEEL_SPLITS];
    bool present[KEEL_SPLITS];
    if (keel_finds_folder(memory, path))
        keel_list_subfolders(memory, path, &folders);
    for (keel_data_split split = 0; split < KEEL_SPLITS; split++) {
        names[split] = find_split(&folders, split);
        present[split] = names[split] && has_subfolders(memory, KEEL_PATH(path, names[split]));
    }
    keel_data_split split = keel_choose_split(purpose, present);
    if (present[KEEL_SPLIT_TRAIN] && split != KEEL_NO_SPLIT)
        chosen = keel_join_path(path, names[split]);
    else if (!keel_is_optional(purpose))
        snprintf(chosen.text, sizeof chosen.text, "%s", path);
    keel_vocabulary_free(memory, &folders);
    return chosen;
}
