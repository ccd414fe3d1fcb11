/* A cell taken apart into the fields of a date and a clock time, before they get their meanings. */
#ifndef KEEL_FEATURES_DATE_FIELDS_H
#define KEEL_FEATURES_DATE_FIELDS_H

#include "base/text.h"

typedef struct keel_date_field {
    int value;
    int width; /* in digits; 0 for a month's name */
    /* What stands before it: a sign, or else a space, or 0 for nothing. 'm' is a word that names
     * the field before as a year or a month, as in 2014M10 and 2014年10月. */
    char joint;
} keel_date_field;

typedef struct keel_date_fields {
    keel_date_field fields[3];
    int count;
    char period;   /* 'q' or 'w', if that letter stands among the fields; or 0 */
    int period_at; /* the field that follows the letter */
    bool has_clock;
    double clock; /* in seconds */
} keel_date_fields;

/* False if the trimmed cell holds anything else. */
bool keel_split_date(keel_span cell, keel_date_fields *fields);

#endif
