/* How every benchmark in C is timed, keel's and the peers' alike. */
#ifndef KEEL_BENCH_MEASURE_H
#define KEEL_BENCH_MEASURE_H

#include "os/clock.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

static inline int bench_by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static inline bool bench_trust_clock(void *state, bool by_the_clock) {
    return by_the_clock;
}

/* The median milliseconds of `step` over about `seconds`, after a fifth of that to warm up. It
 * stops early if `step` returns false. `is_early`, unless it is NULL, may overrule the clock. */
static inline double bench_median_ms(bool (*step)(void *state, int64_t number),
                                     bool (*is_early)(void *state, bool by_the_clock), void *state,
                                     double seconds) {
    is_early = is_early ? is_early : bench_trust_clock;
    enum {
        MOST_STEPS = 1 << 17,
        FEWEST_STEPS = 3
    };
    static double durations[MOST_STEPS];
    int64_t number = 0;
    size_t count = 0;
    bool going = true;
    for (double end = keel_seconds() + seconds / 5;
         going && (number == 0 || is_early(state, keel_seconds() < end));)
        going = step(state, number++);
    double now = keel_seconds(), end = now + seconds;
    while (going && count < MOST_STEPS && (count < FEWEST_STEPS || is_early(state, now < end))) {
        double start = keel_seconds();
        going = step(state, number++);
        now = keel_seconds();
        durations[count++] = now - start;
    }
    qsort(durations, count, sizeof(double), bench_by_value);
    return 1e3 * durations[count / 2];
}

#endif
