/* The one allocator: a cache of blocks by size class, over the user's allocator or the system's. */
#ifndef KEEL_BASE_MEMORY_H
#define KEEL_BASE_MEMORY_H

#include "base/error.h"

#include <keel/notes.h>

enum {
    KEEL_ALIGNMENT = 64,
    KEEL_SIZE_CLASSES = 4 * 64
};

/* Where notes and progress go. Either function may be NULL. */
typedef struct keel_listener {
    keel_note_function note;
    keel_progress_function progress;
    void *note_user, *progress_user;
} keel_listener;

/* It also carries what code with no context needs of one: the error, who listens, and its files. */
typedef struct keel_memory {
    void *(*allocate)(void *user, size_t bytes, size_t alignment);
    void (*release)(void *user, void *block, size_t bytes);
    void *user;
    keel_error *error;
    size_t used, peak, cached;
    bool keeps_no_blocks; /* so that every request reaches `allocate`, where a test can refuse it */
    keel_listener listener;
    struct keel_memory_files *files; /* that readers find before the disk's; or NULL */
    struct keel_block *free_blocks[KEEL_SIZE_CLASSES];
} keel_memory;

/* Memory aligned to KEEL_ALIGNMENT. On failure these record an error and return NULL. */
void *keel_allocate(keel_memory *memory, size_t bytes);
void *keel_allocate_zeroed(keel_memory *memory, size_t count, size_t size);
void keel_free(keel_memory *memory, void *data);

/* Another memory over the same allocator and files. */
static inline keel_memory keel_memory_beside(const keel_memory *memory, keel_error *error) {
    return (keel_memory){memory->allocate,
                         memory->release,
                         memory->user,
                         error,
                         .keeps_no_blocks = memory->keeps_no_blocks,
                         .files = memory->files};
}

/* Hands every cached block back. */
void keel_memory_trim(keel_memory *memory);

#endif
