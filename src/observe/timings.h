/* The median of any number of durations in fixed memory: a histogram over their logarithms. */
#ifndef KEEL_OBSERVE_TIMINGS_H
#define KEEL_OBSERVE_TIMINGS_H

#include <stdint.h>

enum {
    KEEL_BINS_PER_DOUBLING = 128,
    KEEL_TIMING_BINS = 36 * KEEL_BINS_PER_DOUBLING
};

typedef struct keel_timings {
    int64_t count;
    int64_t bins[KEEL_TIMING_BINS];
} keel_timings;

void keel_timings_add(keel_timings *timings, double seconds);

/* NaN if there are none. */
double keel_timings_median(const keel_timings *timings);

#endif
