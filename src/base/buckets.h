/* The few sizes that a batch is rounded up to, since each takes a plan. */
#ifndef KEEL_BASE_BUCKETS_H
#define KEEL_BASE_BUCKETS_H

#include "base/integer.h"

/* The next of the multiples of `smallest` that have so many `buckets` to each doubling. */
static inline int64_t keel_round_to_bucket(int64_t size, int64_t buckets, int64_t smallest) {
    int64_t unit = smallest;
    while (2 * unit * buckets < size)
        unit *= 2;
    return keel_round_up(size, unit);
}

#endif
