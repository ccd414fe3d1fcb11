/* Which numbers an f32 can centre and scale. */
#ifndef KEEL_FEATURES_SCALE_H
#define KEEL_FEATURES_SCALE_H

#include <math.h>
#include <stdbool.h>

/* An f32 tells apart steps of 1/8,000 of the deviation or less, and is far from its own limits. */
static inline bool keel_f32_can_scale(double mean, double deviation) {
    return fabs(mean) <= 0x1p11 * deviation && deviation >= 0x1p-80 && deviation <= 0x1p100;
}

#endif
