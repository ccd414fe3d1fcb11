#include "text/jinja/machine.h"

#include "base/number.h"

#include <inttypes.h>

enum {
    CHUNK_BYTES = 16 << 10
};

void keel_jinja_clear(jinja_machine *machine) {
    while (machine->chunk) {
        void **earlier = *machine->chunk;
        keel_free(machine->memory, machine->chunk);
        machine->chunk = earlier;
    }
    machine->room_bytes = machine->used_bytes = 0;
}

bool keel_jinja_stop(jinja_machine *machine, jinja_failure failure, const char *format, ...) {
    if (machine->failure)
        return false;
    machine->failure = failure;
    va_list arguments;
    va_start(arguments, format);
    keel_format_list(machine->problem, sizeof machine->problem, format, arguments);
    va_end(arguments);
    return false;
}

bool keel_jinja_spend(jinja_machine *machine, int64_t steps) {
    machine->steps += steps;
    if (machine->steps > machine->most_steps)
        keel_jinja_stop(machine, JINJA_PAST_LIMIT,
                        "it takes more than the limit of %" PRId64 " steps", machine->most_steps);
    return !machine->failure;
}

bool keel_jinja_descend(jinja_machine *machine) {
    if (machine->depth == JINJA_MOST_DEPTH)
        keel_jinja_stop(machine, JINJA_PAST_LIMIT, "it nests deeper than the limit of %d",
                        JINJA_MOST_DEPTH);
    if (!keel_jinja_spend(machine, 1))
        return false;
    machine->depth++;
    return true;
}

static char *add_chunk(jinja_machine *machine, size_t bytes) {
    void **chunk = keel_allocate(machine->memory, sizeof *chunk + bytes);
    if (!chunk) {
        keel_jinja_stop(machine, JINJA_NO_MEMORY, "out of memory");
        return NULL;
    }
    *chunk = machine->chunk;
    machine->chunk = chunk;
    return (char *)(chunk + 1);
}

void *keel_jinja_allocate(jinja_machine *machine, int64_t count, size_t size) {
    if ((uint64_t)count > (JINJA_MOST_MEMORY_BYTES - machine->used_bytes) / size) {
        keel_jinja_stop(machine, JINJA_PAST_LIMIT,
                        "it needs more than the limit of %d MiB of memory",
                        JINJA_MOST_MEMORY_BYTES >> 20);
        return NULL;
    }
    size_t bytes = ((size_t)count * size + sizeof(int64_t) - 1) / sizeof(int64_t) * sizeof(int64_t);
    if (!keel_jinja_spend_bytes(machine, (int64_t)bytes))
        return NULL;
    machine->used_bytes += bytes;
    if (bytes > CHUNK_BYTES / 4)
        return add_chunk(machine, bytes);
    if (bytes >= machine->room_bytes) {
        char *room = add_chunk(machine, CHUNK_BYTES);
        if (!room)
            return NULL;
        machine->room = room;
        machine->room_bytes = CHUNK_BYTES;
    }
    machine->room += bytes;
    machine->room_bytes -= bytes;
    return machine->room - bytes;
}
