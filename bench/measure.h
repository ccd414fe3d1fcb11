/* How every benchmark in C is timed, keel's and the peers' alike. */
#ifndef KEEL_BENCH_MEASURE_H
#define KEEL_BENCH_MEASURE_H

#include "base/clock.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

static inline int bench_by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The median milliseconds of `step` over about `seconds`, after a fifth of that to warm up. It
 * stops early if `step` returns false. */
static inline double bench_median_ms(bool (*step)(void *state, int64_t number), void *state,
                                     double seconds) {
    enum {
        MOST_STEPS = 1 << 17,
        FEWEST_STEPS = 3
    };
    static double durations[MOST_STEPS];
    int64_t number = 0;
    size_t count = 0;
    bool going = true;
    for (double end = keel_seconds() + seconds / 5; going && (number == 0 || keel_seconds() < end);)
        going = step(state, number++);
    double now = keel_seconds(), end = now + seconds;
    while (going && count < MOST_STEPS && (count < FEWEST_STEPS || now < end)) {
        double start = now;
        going = step(state, number++);
        now = keel_seconds();
        durations[count++] = now - start;
    }
    qsort(durations, count, sizeof(double), bench_by_value);
    return 1e3 * durations[count / 2];
}

#endif
