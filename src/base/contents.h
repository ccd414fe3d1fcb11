/* The whole of a file in memory, counted so that tensors can lie in it. */
#ifndef KEEL_BASE_CONTENTS_H
#define KEEL_BASE_CONTENTS_H

#include "base/text.h"

typedef struct keel_contents {
    keel_memory *memory;
    uint8_t *data;
    size_t size;
    int64_t references;
    void (*release)(void *user); /* of `data`; or NULL */
    void *user;
} keel_contents;

/* Maps a plain file; writes to the data stay private. A pipe or a gzipped file is read instead, and
 * refused if it yields more than `most_read` bytes or than fits in memory. */
keel_contents *keel_contents_open(keel_memory *memory, const char *path, size_t most_read);

/* The size that a file's header calls for, from the file's first KEEL_MEASURED_START bytes or more.
 * If the header is longer than `start`, it gives the header's end, and is asked again. It records
 * an error if the header is unsound. */
typedef uint64_t keel_measure(keel_error *error, const char *path, keel_span start);

enum {
    KEEL_MEASURED_START = 1 << 16,
    KEEL_MOST_UNCLAIMED = 1 << 20 /* bytes after those that the header calls for */
};

/* As keel_contents_open, but a long file that must be read is judged by its header first. */
keel_contents *keel_contents_open_measured(keel_memory *memory, const char *path,
                                           keel_measure *measure);

/* Maps an open file, which `path` names in errors and which the caller may then close. */
keel_contents *keel_contents_map(keel_memory *memory, const char *path, int file, size_t size);

/* Takes over the caller's bytes. It calls `release` even if it fails. */
keel_contents *keel_contents_adopt(keel_memory *memory, void *data, size_t size,
                                   void (*release)(void *user), void *user);

/* Takes a keel_contents or NULL, and suits keel_wrap. */
void keel_contents_release(void *contents);

#endif
