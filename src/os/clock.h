/* The monotonic clock, and the calendar's. */
#ifndef KEEL_OS_CLOCK_H
#define KEEL_OS_CLOCK_H

#include <time.h>

static inline double keel_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static inline double keel_unix_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

#endif
