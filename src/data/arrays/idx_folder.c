#include "data/arrays/idx_folder.h"

#include "base/ascii.h"
#include "data/messages.h"
#include "os/lookup.h"
#include "os/path.h"
#include "tensor/object.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

typedef struct listing {
    keel_memory *memory;
    char folder[PATH_MAX]; /* empty, or with a slash at its end */
    keel_folder_listing entries;
} listing;

bool keel_is_idx_name(const char *name) {
    static const char *const endings[] = {"idx", "int", "float", "double", "short", "byte"};
    size_t length = strlen(name) - (keel_has_ending(name, ".gz") ? strlen(".gz") : 0);
    if (*name == '.' || (!keel_strcasestr(name, "images") && !keel_strcasestr(name, "labels")))
        return false;
    for (int i = 0; i < KEEL_COUNT(endings); i++)
        if (length > strlen(endings[i]) && keel_strncasecmp(name + length - strlen(endings[i]),
                                                            endings[i], strlen(endings[i])) == 0)
            return true;
    return false;
}

static bool join(const listing *files, const char *name, char *path) {
    return snprintf(path, PATH_MAX, "%s%s", files->folder, name) < PATH_MAX;
}

/* The length of what precedes `role` in the name of an IDX file, or -1 for any other entry. */
static int stem_length(const char *name, const char *role) {
    const char *found = keel_strcasestr(name, role);
    return found && keel_is_idx_name(name) ? (int)(found - name) : -1;
}

/* Entries are in order of name, so a plain file is found before its gzipped twin. */
static bool complete_pair(const listing *files, const char *images, int stem, keel_idx_pair *pair) {
    for (int64_t i = 0; i < keel_vocabulary_count(&files->entries.files); i++) {
        const char *name = keel_vocabulary_text(&files->entries.files, i);
        if (stem_length(name, "labels") == stem &&
            keel_strncasecmp(name, images, (size_t)stem) == 0)
            return join(files, images, pair->images) && join(files, name, pair->labels);
    }
    return KEEL_BAD_DATA(
        files->memory,
        "%s%s: its labels are missing: there is no %.*slabels-idx1-ubyte or .gz beside it",
        files->folder, images, stem, images);
}

static bool is_test_split(const char *name, int stem) {
    const char *t10k = keel_strcasestr(name, "t10k"), *test = keel_strcasestr(name, "test");
    return (t10k && t10k - name < stem) || (test && test - name < stem);
}

static bool has_images(const listing *files, const char *labels, int stem) {
    for (int64_t i = 0; i < keel_vocabulary_count(&files->entries.files); i++)
        if (stem_length(keel_vocabulary_text(&files->entries.files, i), "images") == stem &&
            keel_strncasecmp(keel_vocabulary_text(&files->entries.files, i), labels,
                             (size_t)stem) == 0)
            return true;
    return KEEL_BAD_DATA(
        files->memory,
        "%s%s: its images are missing: there is no %.*simages-idx3-ubyte or .gz beside it",
        files->folder, labels, stem, labels);
}

static bool pair_all(const listing *files, keel_idx_pair *train, keel_idx_pair *test) {
    for (int64_t i = 0; i < keel_vocabulary_count(&files->entries.files); i++) {
        const char *name = keel_vocabulary_text(&files->entries.files, i);
        int stem = stem_length(name, "images"), label_stem = stem_length(name, "labels");
        if (stem < 0 && label_stem >= 0 && !has_images(files, name, label_stem))
            return false;
        if (stem < 0)
            continue;
        keel_idx_pair *pair = is_test_split(name, stem) ? test : train;
        const char *earlier = *pair->images ? pair->images + strlen(files->folder) : NULL;
        if (earlier && keel_strncasecmp(earlier, name, (size_t)stem + strlen("images")) != 0)
            return KEEL_BAD_DATA(files->memory,
                                 "%s: holds more than one data set, such as %s and %s; name the "
                                 "file of images that you mean",
                                 files->folder, earlier, name);
        if (!earlier && !complete_pair(files, name, stem, pair))
            return false;
    }
    return *train->images || *test->images ||
           KEEL_BAD_DATA(files->memory,
                         "%s: holds no IDX files, which have names such as "
                         "train-images-idx3-ubyte.gz and train-labels-idx1-ubyte.gz",
                         files->folder);
}

static bool pair_one(const listing *files, const char *name, keel_idx_pair *pair) {
    int stem = stem_length(name, "images");
    if (stem < 0)
        return KEEL_BAD_DATA(files->memory,
                             "%s%s: is neither a folder of IDX files nor a file with a name such "
                             "as train-images-idx3-ubyte.gz",
                             files->folder, name);
    return complete_pair(files, name, stem, pair);
}

bool keel_find_idx_pairs(keel_context *context, const char *path, keel_idx_pair *train,
                         keel_idx_pair *test) {
    *train->images = *test->images = '\0';
    listing files = {.memory = keel_context_memory(context)};
    keel_file_kind kind = keel_look_up(files.memory, path).kind;
    if (kind == KEEL_NO_FILE)
        return KEEL_BAD_DATA(files.memory, "%s: cannot open: %s", path, strerror(errno));
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    bool is_folder = kind == KEEL_FOLDER;
    if (is_folder)
        snprintf(files.folder, sizeof files.folder, "%s%s", path, *name ? "/" : "");
    else
        snprintf(files.folder, sizeof files.folder, "%.*s", (int)(name - path), path);
    bool found =
        keel_list_folder(files.memory, *files.folder ? files.folder : ".", &files.entries) &&
        (is_folder ? pair_all(&files, train, test) : pair_one(&files, name, train));
    keel_folder_listing_free(files.memory, &files.entries);
    return found;
}
