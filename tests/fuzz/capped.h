/* For the tests that run programs which may map 1 GB. */
#ifndef KEEL_TESTS_FUZZ_CAPPED_H
#define KEEL_TESTS_FUZZ_CAPPED_H

#include "support/command.h"
#include "support/files.h"

#define BYTES(literal) literal, sizeof(literal) - 1
#define TRAIN(recipe) "keel train " recipe " --out run --steps 1 --data "

enum {
    MEGABYTE = 1 << 20
};

/* Skips the test under the sanitizers. */
void cap_memory(void);

/* A small gzipped file: the start, and then megabytes of a unit whose size is a power of two. It
 * returns the path. */
const char *write_bomb(const char *name, const void *start, size_t size, const char *unit,
                       size_t unit_size, int megabytes);

#endif
