/* What a model gets of a date: its trend, and its place in the day, the week, the month and the
 * year, as far as the training rows span and resolve those. */
#ifndef KEEL_FEATURES_DATE_FEATURES_H
#define KEEL_FEATURES_DATE_FEATURES_H

#include "base/json.h"
#include "features/date.h"

enum {
    KEEL_MOST_DATE_NUMBERS = 8,
    KEEL_MOST_DATE_CATEGORIES = 3
};

typedef struct keel_date_transform {
    keel_date_format format;
    double least, most; /* of the training rows' seconds */
    unsigned cycles;    /* a bit for each that is used */
    /* What the cycles give, and each category's size. These follow from `cycles`. */
    int64_t number_count, category_count, category_sizes[KEEL_MOST_DATE_CATEGORIES];
} keel_date_transform;

/* From the rows that `trains` marks, or from all if that is NULL. NaN is a gap. */
keel_date_transform keel_fit_dates(keel_date_format format, const double *seconds,
                                   const bool *trains, int64_t count);

/* The seconds, held to the training rows' range; NaN stays. It is to be scaled as any number is. */
static inline double keel_date_trend(const keel_date_transform *transform, double seconds) {
    return seconds < transform->least  ? transform->least
           : seconds > transform->most ? transform->most
                                       : seconds;
}

/* Writes `number_count` sines and cosines, which need no scaling, and `category_count` ids. A gap
 * gives zeros in both. */
void keel_date_cycles(const keel_date_transform *transform, double seconds, float *numbers,
                      float *categories);

/* Of the cycles that are used, such as "weekday"; NULL past the last. */
const char *keel_date_cycle_name(const keel_date_transform *transform, int64_t index);

/* The first gives a new object, or NULL for want of memory. The second is false, with no error, if
 * the object is not one that the first gives. */
json_t *keel_describe_dates(const keel_date_transform *transform);
bool keel_read_date_transform(const json_t *described, keel_date_transform *transform);

#endif
