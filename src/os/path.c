#include "os/path.h"

#include "base/ascii.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

keel_path keel_join_path(const char *folder, const char *name) {
    keel_path path;
    bool needs_slash = *folder && *name && folder[strlen(folder) - 1] != '/';
    snprintf(path.text, sizeof path.text, "%s%s%s", folder, needs_slash ? "/" : "", name);
    return path;
}

const char *keel_name_of(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

keel_path keel_folder_of(const char *path) {
    keel_path folder = {"."};
    int length = (int)(keel_name_of(path) - path);
    if (length > 0)
        snprintf(folder.text, sizeof folder.text, "%.*s", length > 1 ? length - 1 : 1, path);
    return folder;
}

bool keel_has_ending(const char *path, const char *ending) {
    size_t length = strlen(path), tail = strlen(ending);
    return length >= tail && keel_strcasecmp(path + length - tail, ending) == 0;
}

bool keel_exists(const char *path) {
    struct stat status;
    return stat(path, &status) == 0;
}

bool keel_is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

keel_path keel_absolute_path(const char *path) {
    bool is_folder = keel_is_folder(path);
    keel_path folder;
    if (!keel_exists(path) || !realpath(is_folder ? path : keel_folder_of(path).text, folder.text))
        return keel_join_path(path, "");
    return is_folder ? folder : keel_join_path(folder.text, keel_name_of(path));
}

bool keel_make_folders(const char *path) {
    keel_path partial = keel_join_path(path, "");
    for (char *end = partial.text + (*path != '\0');; end++) {
        char kept = *end;
        if (kept != '/' && kept != '\0')
            continue;
        *end = '\0';
        if (!keel_is_folder(partial.text) && mkdir(partial.text, 0777) != 0 &&
            !(errno == EEXIST && keel_is_folder(partial.text)))
            return false;
        *end = kept;
        if (!kept)
            return true;
    }
}
