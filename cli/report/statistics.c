#include "report/statistics.h"

#include <math.h>
#include <stdlib.h>

/* Welford's update, which loses nothing to a large mean. */
void keel_moments_add(keel_moments *moments, double value) {
    if (!isfinite(value))
        return;
    bool first = moments->count++ == 0;
    double change = value - moments->mean;
    moments->mean += change / (double)moments->count;
    moments->squares += change * (value - moments->mean);
    moments->least = first ? value : fmin(moments->least, value);
    moments->most = first ? value : fmax(moments->most, value);
}

keel_statistics keel_statistics_of(keel_moments moments) {
    if (moments.count == 0)
        return (keel_statistics){NAN, NAN, NAN, NAN};
    double spread = moments.count > 1 ? sqrt(moments.squares / (double)(moments.count - 1)) : NAN;
    return (keel_statistics){moments.mean, spread, moments.least, moments.most};
}

keel_statistics keel_statistics_of_points(const keel_points *points) {
    keel_moments moments = {0};
    for (int64_t i = 0; i < points->count; i++)
        keel_moments_add(&moments, points->items[i].y);
    return keel_statistics_of(moments);
}

static int compare(const void *first, const void *second) {
    double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

double keel_median_of(double *values, int64_t count) {
    if (count == 0)
        return NAN;
    qsort(values, (size_t)count, sizeof *values, compare);
    return values[(count - 1) / 2] / 2 + values[count / 2] / 2;
}
