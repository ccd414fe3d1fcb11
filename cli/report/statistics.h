/* Summing up numbers. What cannot be known is NaN. */
#ifndef KEEL_CLI_REPORT_STATISTICS_H
#define KEEL_CLI_REPORT_STATISTICS_H

#include "app/chart.h"

/* Of the finite values that were added. A zeroed one is empty. */
typedef struct keel_moments {
    int64_t count;
    double mean, squares, least, most;
} keel_moments;

typedef struct keel_statistics {
    double mean, spread, min, max; /* the spread is the standard deviation of a sample */
} keel_statistics;

void keel_moments_add(keel_moments *moments, double value);
keel_statistics keel_statistics_of(keel_moments moments);
keel_statistics keel_statistics_of_points(const keel_points *points);

/* Sorts the values, none of which may be NaN. */
double keel_median_of(double *values, int64_t count);

#endif
