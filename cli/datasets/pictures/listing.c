/* Finding pictures in folders. */
#include "base/path.h"
#include "datasets/messages.h"
#include "datasets/pictures/album.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

enum {
    DEEPEST = 16
};

static int is_visible(const struct dirent *entry) {
    const char *name = entry->d_name;
    return *name != '.' && strcmp(name, "__MACOSX") != 0 && strcmp(name, "@eaDir") != 0 &&
           strcasecmp(name, "Thumbs.db") != 0 && strcasecmp(name, "desktop.ini") != 0;
}

static bool has_picture_name(const char *name) {
    static const char *const endings[] = {".png", ".jpg", ".jpeg", ".jpe", ".jfif"};
    for (int i = 0; i < KEEL_COUNT(endings); i++)
        if (keel_has_ending(name, endings[i]))
            return true;
    return false;
}

/* Adds the names of the folder's files and subfolders, each in order. Either list may be NULL. */
static bool list_folder(keel_memory *memory, const char *path, keel_lexicon *files,
                        keel_lexicon *folders) {
    struct dirent **entries;
    int count = scandir(path, &entries, is_visible, alphasort);
    if (count < 0)
        return keel_error_set_system(memory->error, path, "list", errno);
    for (int i = 0; i < count; i++) {
        const struct dirent *entry = entries[i];
        keel_lexicon *list =
            entry->d_type != DT_REG && keel_is_folder(KEEL_PATH(path, entry->d_name)) ? folders
                                                                                      : files;
        if (list)
            keel_lexicon_add(memory, list, keel_span_of(entry->d_name));
        free(entries[i]);
    }
    free(entries);
    return keel_sound(memory);
}

bool keel_list_subfolders(keel_memory *memory, const char *path, keel_lexicon *names) {
    return list_folder(memory, path, NULL, names);
}

static void add_tree(keel_album *album, const char *path, int depth) {
    keel_memory *memory = keel_context_memory(album->context);
    keel_lexicon files = {0}, folders = {0};
    if (depth > DEEPEST)
        (void)KEEL_BAD_DATA(memory, "%s: lies more than %d folders deep; does a link lead back up?",
                            path, DEEPEST);
    else
        list_folder(memory, path, &files, &folders);
    for (int64_t i = 0; i < keel_lexicon_count(&files); i++) {
        const char *name = keel_lexicon_text(&files, i);
        if (has_picture_name(name))
            keel_lexicon_add(memory, &album->paths, keel_span_of(KEEL_PATH(path, name)));
        else
            album->strays++;
    }
    for (int64_t i = 0; i < keel_lexicon_count(&folders) && keel_sound(memory); i++)
        add_tree(album, KEEL_PATH(path, keel_lexicon_text(&folders, i)), depth + 1);
    keel_lexicon_free(memory, &files);
    keel_lexicon_free(memory, &folders);
}

bool keel_list_pictures(keel_album *album, const char *path) {
    if (keel_is_folder(path))
        add_tree(album, path, 0);
    else
        keel_lexicon_add(keel_context_memory(album->context), &album->paths, keel_span_of(path));
    return keel_ok(album->context);
}

static const char *find_split(const keel_lexicon *folders, keel_data_split split) {
    for (int64_t i = 0; i < keel_lexicon_count(folders); i++)
        if (keel_names_split(keel_lexicon_text(folders, i), split))
            return keel_lexicon_text(folders, i);
    return NULL;
}

/* "train" is also a class, beside "bus" and "car", but then it has no subfolders of its own. */
static bool has_subfolders(keel_memory *memory, const char *path) {
    keel_lexicon folders = {0};
    bool has = keel_list_subfolders(memory, path, &folders) && keel_lexicon_count(&folders) > 0;
    keel_lexicon_free(memory, &folders);
    return has;
}

keel_path keel_folder_of_split(keel_memory *memory, const char *path, keel_purpose purpose) {
    keel_lexicon folders = {0};
    keel_path chosen = {""};
    const char *names[KEEL_SPLITS];
    bool present[KEEL_SPLITS];
    if (keel_is_folder(path))
        keel_list_subfolders(memory, path, &folders);
    for (keel_data_split split = 0; split < KEEL_SPLITS; split++) {
        names[split] = find_split(&folders, split);
        present[split] = names[split] && has_subfolders(memory, KEEL_PATH(path, names[split]));
    }
    keel_data_split split = keel_choose_split(purpose, present);
    if (present[KEEL_MAIN_SPLIT] && split != KEEL_NO_SPLIT)
        chosen = keel_join_path(path, names[split]);
    else if (!keel_is_optional(purpose))
        snprintf(chosen.text, sizeof chosen.text, "%s", path);
    keel_lexicon_free(memory, &folders);
    return chosen;
}
