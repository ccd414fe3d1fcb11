/* The seeded tenth of a data set's rows that is held out for validation. */
#ifndef KEEL_BASE_TENTH_H
#define KEEL_BASE_TENTH_H

#include <stdbool.h>
#include <stdint.h>

static inline int64_t keel_tenth_of(int64_t count) {
    return count < 10 ? 1 : count / 10;
}

/* Sets that many of `count` marks, which are 1 or more and start as false. */
void keel_mark_tenth(bool *marks, int64_t count, uint64_t seed);

#endif
