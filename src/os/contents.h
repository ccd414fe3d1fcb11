/* The bytes of a file, counted so that several owners can share them. No file is mapped, since a
 * mapping changes, or kills the process, when another program writes to the file or cuts it. */
#ifndef KEEL_OS_CONTENTS_H
#define KEEL_OS_CONTENTS_H

#include "base/text.h"

#include <time.h>

typedef struct keel_contents {
    keel_memory *memory;
    uint8_t *data; /* NULL if the bytes stay in `file` */
    size_t size;
    int64_t references;
    void (*release)(void *user); /* of `data` or `file`; or NULL */
    void *user;
    bool lends; /* tensors may lie in `data` */
    int file;
    struct timespec modified; /* when it was opened */
} keel_contents;

/* Reads the whole of a file, which may be a pipe or gzipped. It is refused if it yields more than
 * `most` bytes or than fits in memory. */
keel_contents *keel_contents_open(keel_memory *memory, const char *path, size_t most);

/* The size that a file's header calls for, from the file's first KEEL_MEASURED_START bytes or more.
 * If the header is longer than `start`, it gives the header's end, and is asked again. It records
 * an error if the header is unsound. */
typedef uint64_t keel_measure(keel_error *error, const char *path, keel_span start);

enum {
    KEEL_MEASURED_START = 1 << 16,
    KEEL_MOST_UNCLAIMED = 1 << 20 /* bytes after those that the header calls for */
};

/* As keel_contents_open, but a long plain file is only held open, and any other long one is judged
 * by its header first. */
keel_contents *keel_contents_open_measured(keel_memory *memory, const char *path,
                                           keel_measure *measure);

/* Takes over an open plain file, which `path` names in errors. It closes it even if it fails. */
keel_contents *keel_contents_hold(keel_memory *memory, const char *path, int file);

/* Takes over the caller's bytes. It calls `release` even if it fails. */
keel_contents *keel_contents_adopt(keel_memory *memory, void *data, size_t size,
                                   void (*release)(void *user), void *user);

/* Copies some of the bytes, wherever they are. They count only once keel_contents_check, which
 * raises an error if the file has changed since it was opened, has passed after the last copy. */
bool keel_contents_read(const keel_contents *contents, const char *path, uint64_t offset,
                        void *destination, size_t bytes);
bool keel_contents_check(const keel_contents *contents, const char *path);

/* Takes a keel_contents or NULL, and suits keel_wrap. */
void keel_contents_release(void *contents);

#endif
