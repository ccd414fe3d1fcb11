/* The files in memory of keel_add_memory_file. Paths are compared as text, without needless slashes
 * or "." parts. A folder is there if a file's path goes through it. */
#ifndef KEEL_OS_MEMORY_FILES_H
#define KEEL_OS_MEMORY_FILES_H

#include "base/vocabulary.h"

#include <stdatomic.h>

typedef struct keel_memory_file {
    const uint8_t *bytes;
    size_t size;

    keel_memory *owner;
    atomic_llong references; /* workers read files side by side */
    keel_release_function release;
    void *user;
    char path[];
} keel_memory_file;

/* A zeroed one is empty. */
typedef struct keel_memory_files {
    KEEL_ARRAY(keel_memory_file *) by_path;
} keel_memory_files;

/* These work on the memory's `files`. The first calls `release` even if it fails. */
bool keel_put_memory_file(keel_memory *memory, const char *path, const void *bytes, size_t size,
                          keel_release_function release, void *user);
void keel_remove_memory_tree(keel_memory *memory, const char *path);
void keel_clear_memory_files(keel_memory *memory);

/* A reference to the file, or NULL if there is none. The second takes that, or NULL. */
keel_memory_file *keel_hold_memory_file(const keel_memory *memory, const char *path);
void keel_release_memory_file(void *file);

bool keel_is_memory_folder(const keel_memory *memory, const char *path);

/* Adds the names of what lies right in the folder. */
bool keel_list_memory_folder(keel_memory *memory, const char *path, keel_vocabulary *files,
                             keel_vocabulary *folders);

#endif
