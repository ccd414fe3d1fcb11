/* Errors and notes about users' data. */
#ifndef KEEL_DATA_MESSAGES_H
#define KEEL_DATA_MESSAGES_H

#include "base/notes.h"

/* Records an error, and gives false. */
#define KEEL_BAD_DATA(memory, ...)                                                                 \
    (keel_error_set((memory)->error, KEEL_ERROR_FORMAT, __VA_ARGS__), false)

static inline bool keel_sound(const keel_memory *memory) {
    return memory->error->code == KEEL_OK;
}

static inline const char *keel_plural(int64_t count) {
    return count == 1 ? "" : "s";
}

#endif
