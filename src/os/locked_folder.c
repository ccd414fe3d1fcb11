#include "os/locked_folder.h"

#include "os/descriptor.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

int keel_lock_for_saving(const char *folder) {
    int file = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    while (file >= 0 && flock(file, LOCK_EX) != 0 && errno == EINTR)
        continue;
    return file;
}

bool keel_remove_in(int folder, const char *name) {
    return unlinkat(folder, name, 0) == 0 || errno == ENOENT;
}

bool keel_link_in(int folder, const char *name, const char *new_name) {
    return linkat(folder, name, folder, new_name, 0) == 0;
}

void keel_remove_matching(int folder, bool (*matches)(const char *name, const void *user),
                          const void *user) {
    int own = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = own >= 0 ? fdopendir(own) : NULL;
    if (!listing) {
        keel_close_file(own);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (matches(entry->d_name, user))
            keel_remove_in(folder, entry->d_name);
    closedir(listing);
}
