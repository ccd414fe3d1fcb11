/* What parsing and rendering both stand on: memory that is freed all at once, the limits, and the
 * first problem. After a problem every function returns at once, with an undefined value. */
#ifndef KEEL_TEXT_JINJA_MACHINE_H
#define KEEL_TEXT_JINJA_MACHINE_H

#include "base/text.h"

#include <time.h>

enum {
    JINJA_MOST_SOURCE_BYTES = 1 << 20,
    JINJA_MOST_TEXT_BYTES = 16 << 20, /* of any string, and of the output */
    JINJA_MOST_MEMORY_BYTES = 256 << 20,
    JINJA_MOST_STEPS = 20000000,
    JINJA_MOST_DEPTH = 256,
    JINJA_BYTES_IN_STEP = 32
};

typedef enum jinja_failure {
    JINJA_SOUND,
    JINJA_MISTAKE, /* of the template, or a part of Jinja that keel lacks */
    JINJA_RAISED,  /* by raise_exception */
    JINJA_PAST_LIMIT,
    JINJA_NO_MEMORY /* which is the memory's own error */
} jinja_failure;

/* It is ready once `memory` and `most_steps` are set, and the rest is zero. */
typedef struct jinja_machine {
    keel_memory *memory;
    int64_t most_steps, steps;
    struct tm today; /* for strftime_now */
    void **chunk;    /* the latest, which starts with the address of the one before */
    char *room;
    size_t room_bytes, used_bytes;
    int depth;
    int line; /* of what is being done; after a failure, of what failed */
    jinja_failure failure;
    char problem[512];
} jinja_machine;

void keel_jinja_clear(jinja_machine *machine);

/* Records the problem unless one stands. Returns false. */
bool keel_jinja_stop(jinja_machine *machine, jinja_failure failure, const char *format, ...)
    KEEL_PRINTF(3);

/* Not zeroed; or NULL. */
void *keel_jinja_allocate(jinja_machine *machine, int64_t count, size_t size);

/* These give whether the work may go on. A true one of the last is undone by `depth--`. */
bool keel_jinja_spend(jinja_machine *machine, int64_t steps);
bool keel_jinja_descend(jinja_machine *machine);

static inline bool keel_jinja_spend_bytes(jinja_machine *machine, int64_t bytes) {
    return keel_jinja_spend(machine, 1 + bytes / JINJA_BYTES_IN_STEP);
}

#endif
