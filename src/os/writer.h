/* Replaces a file atomically: the new content is written beside it, synced, and renamed over it.
 * After a crash or a failed write, the path holds the old content or the new, whole. */
#ifndef KEEL_OS_WRITER_H
#define KEEL_OS_WRITER_H

#include "base/error.h"
#include "os/path.h"

/* The ending of the hidden file that a crash can leave behind. */
#define KEEL_PARTIAL_ENDING ".partial"

typedef struct keel_writer {
    keel_error *error;
    const char *path;
    keel_path partial;
    int file;
    uint64_t size;
    bool skips_sync;   /* for content that need not outlast a power cut */
    bool has_replaced; /* the old content, which closing can have done though it fails */
} keel_writer;

/* No call does anything while an error stands, and keel_writer_close then discards the content. It
 * is safe to close a writer that failed to open. `path` must outlive the writer. */
bool keel_writer_open(keel_writer *writer, keel_error *error, const char *path);
bool keel_writer_append(keel_writer *writer, const void *data, size_t bytes);
bool keel_writer_patch(keel_writer *writer, uint64_t offset, const void *data, size_t bytes);
bool keel_writer_close(keel_writer *writer);

/* All of those at once. */
bool keel_write_file(keel_error *error, const char *path, const void *data, size_t bytes);

/* Makes the changes to an open folder's names last. On failure, errno says why. */
bool keel_sync_folder(int folder);

/* Writes or reads all the bytes at an offset of an open file. On failure, errno says why. */
bool keel_write_at(int file, uint64_t offset, const void *data, size_t bytes);
bool keel_read_at(int file, uint64_t offset, void *data, size_t bytes);

#endif
