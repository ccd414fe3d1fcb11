/* Times of day and durations, as logs write them. */
#ifndef KEEL_CLI_REPORT_CLOCK_TIME_H
#define KEEL_CLI_REPORT_CLOCK_TIME_H

#include "text/regex.h"

/* The seconds in "36.2", "1m41,476s", "1h 2m 3s" or "1:02:03.5"; or NaN. */
double keel_read_duration(keel_span text);

typedef struct keel_timestamps {
    keel_regex form;
    double latest, days_passed; /* for times with no date, which start again at midnight */
} keel_timestamps;

/* It must be cleared even after a failure. */
void keel_timestamps_init(keel_timestamps *self, keel_memory *memory);
void keel_timestamps_clear(keel_timestamps *self);

/* The seconds, from some fixed moment, of a timestamp near the start of the text, or anywhere in a
 * JSON object; or NaN. `*place` gets where it stands. */
double keel_read_timestamp(keel_timestamps *self, keel_span text, keel_span *place);

#endif
