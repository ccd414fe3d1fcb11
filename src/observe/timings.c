#include "observe/timings.h"

#include <math.h>

#define SHORTEST 1e-7

void keel_timings_add(keel_timings *timings, double seconds) {
    double bin = KEEL_BINS_PER_DOUBLING * log2(fmax(seconds / SHORTEST, 1));
    timings->bins[(int)fmin(bin, KEEL_TIMING_BINS - 1)]++;
    timings->count++;
}

double keel_timings_median(const keel_timings *timings) {
    int64_t seen = 0;
    for (int bin = 0; bin < KEEL_TIMING_BINS && timings->count > 0; bin++) {
        seen += timings->bins[bin];
        if (2 * seen >= timings->count)
            return SHORTEST * exp2((bin + 0.5) / KEEL_BINS_PER_DOUBLING);
    }
    return NAN;
}
