/* What a reader finds at a path: in memory, or else on disk. */
#ifndef KEEL_OS_LOOKUP_H
#define KEEL_OS_LOOKUP_H

#include "base/vocabulary.h"

typedef enum keel_file_kind {
    KEEL_NO_FILE, /* errno says why */
    KEEL_PLAIN_FILE,
    KEEL_FOLDER,
    KEEL_STREAM /* such as a pipe, which can be read only once */
} keel_file_kind;

typedef struct keel_file_status {
    keel_file_kind kind;
    int64_t size;
    uint64_t version; /* of a file on disk; it changes when that is written or replaced */
} keel_file_status;

keel_file_status keel_look_up(const keel_memory *memory, const char *path);

static inline bool keel_finds(const keel_memory *memory, const char *path) {
    return keel_look_up(memory, path).kind != KEEL_NO_FILE;
}

static inline bool keel_finds_folder(const keel_memory *memory, const char *path) {
    return keel_look_up(memory, path).kind == KEEL_FOLDER;
}

/* The names in a folder, in the order of their bytes whatever the locale. Those that start with a
 * dot are left out. A link counts as what it leads to. */
typedef struct keel_folder_listing {
    keel_vocabulary files, folders;
} keel_folder_listing;

/* Fills the struct, which must be freed even after a failure. */
bool keel_list_folder(keel_memory *memory, const char *path, keel_folder_listing *listing);
void keel_folder_listing_free(keel_memory *memory, keel_folder_listing *listing);

#endif
