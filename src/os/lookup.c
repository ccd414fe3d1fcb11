#include "os/lookup.h"

#include "base/integer.h"
#include "os/memory_files.h"
#include "os/path.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

keel_file_status keel_look_up(const keel_memory *memory, const char *path) {
    keel_memory_file *file = keel_hold_memory_file(memory, path);
    int64_t size = file ? (int64_t)file->size : 0;
    keel_release_memory_file(file);
    if (file)
        return (keel_file_status){.kind = KEEL_PLAIN_FILE, .size = size};
    if (keel_is_memory_folder(memory, path))
        return (keel_file_status){.kind = KEEL_FOLDER};
    struct stat status;
    if (stat(path, &status) != 0)
        return (keel_file_status){.kind = KEEL_NO_FILE};
    if (!S_ISREG(status.st_mode))
        return (keel_file_status){.kind = S_ISDIR(status.st_mode) ? KEEL_FOLDER : KEEL_STREAM};
    uint64_t modified =
        (uint64_t)status.st_mtim.tv_sec * 1000000000 + (uint64_t)status.st_mtim.tv_nsec;
    return (keel_file_status){.kind = KEEL_PLAIN_FILE,
                              .size = status.st_size,
                              .version = keel_mix_bits(status.st_ino) ^ modified};
}

static bool list_disk_folder(keel_memory *memory, const char *path, keel_folder_listing *listing) {
    DIR *folder = opendir(path);
    if (!folder)
        return keel_is_memory_folder(memory, path) ||
               keel_error_set_system(memory->error, path, "list", errno);
    for (const struct dirent *entry; errno = 0, (entry = readdir(folder));) {
        bool is_folder = entry->d_type == DT_REG
                             ? keel_is_memory_folder(memory, KEEL_PATH(path, entry->d_name))
                             : keel_finds_folder(memory, KEEL_PATH(path, entry->d_name));
        keel_vocabulary_add(memory, is_folder ? &listing->folders : &listing->files,
                            keel_span_of(entry->d_name));
    }
    if (errno != 0)
        keel_error_set_system(memory->error, path, "list", errno);
    closedir(folder);
    return memory->error->code == KEEL_OK;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static bool add_in_order(keel_memory *memory, const keel_vocabulary *names, keel_vocabulary *to) {
    size_t count = (size_t)keel_vocabulary_count(names);
    const char **sorted = keel_allocate_zeroed(memory, count, sizeof *sorted);
    if (!sorted)
        return false;
    for (size_t i = 0; i < count; i++)
        sorted[i] = keel_vocabulary_text(names, (int64_t)i);
    qsort(sorted, count, sizeof *sorted, compare_names);
    for (size_t i = 0; i < count; i++)
        if (*sorted[i] != '.')
            keel_vocabulary_add(memory, to, keel_span_of(sorted[i]));
    keel_free(memory, sorted);
    return memory->error->code == KEEL_OK;
}

bool keel_list_folder(keel_memory *memory, const char *path, keel_folder_listing *listing) {
    keel_folder_listing found = *listing = (keel_folder_listing){0};
    bool is_listed = list_disk_folder(memory, path, &found) &&
                     keel_list_memory_folder(memory, path, &found.files, &found.folders) &&
                     add_in_order(memory, &found.files, &listing->files) &&
                     add_in_order(memory, &found.folders, &listing->folders);
    keel_folder_listing_free(memory, &found);
    return is_listed;
}

void keel_folder_listing_free(keel_memory *memory, keel_folder_listing *listing) {
    keel_vocabulary_free(memory, &listing->files);
    keel_vocabulary_free(memory, &listing->folders);
}
