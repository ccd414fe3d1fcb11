/* A zip archive, as an npz and a workbook are, through libzip. */
#ifndef KEEL_DATA_ARCHIVE_H
#define KEEL_DATA_ARCHIVE_H

#include "base/text.h"

#include <zip.h>

#define KEEL_ZIP_START "PK\3\4"

typedef struct keel_archive {
    keel_memory *memory;
    const char *path;
    zip_t *zip;
    uint64_t size;
    struct keel_memory_file *in_memory;
    keel_text bytes;
} keel_archive;

/* Fills the struct, which must be closed even after a failure. It takes over `bytes`, which are the
 * whole archive if it was gzipped or came through a pipe, and are otherwise empty. */
bool keel_archive_open(keel_memory *memory, const char *path, keel_text bytes,
                       keel_archive *archive);
void keel_archive_close(keel_archive *archive);

/* In any letter case. */
static inline bool keel_archive_has(const keel_archive *archive, const char *member) {
    return zip_name_locate(archive->zip, member, ZIP_FL_NOCASE) >= 0;
}

/* It reads nothing of a pipe. */
bool keel_starts_like_zip(keel_memory *memory, const char *path);

/* Whether a file that starts as a zip archive does is named or laid out as a spreadsheet's is. It
 * raises no error. */
bool keel_is_spreadsheet(keel_memory *memory, const char *path);

/* keel_has_ending, with or without ".gz" after it, for any of a list that ends with NULL. */
bool keel_has_any_ending(const char *path, const char *const *endings);

#endif
