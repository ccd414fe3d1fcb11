/* What a profile adds up to, whichever profiler wrote it. Times are nanoseconds. */
#ifndef KEEL_CLI_REPORT_PROFILE_TOTALS_H
#define KEEL_CLI_REPORT_PROFILE_TOTALS_H

#include "report/input.h"
#include "report/profile/activity.h"

/* The first three run on a GPU. */
typedef enum keel_work_kind {
    KEEL_WORK_KERNEL,
    KEEL_WORK_COPY,
    KEEL_WORK_FILL,
    KEEL_WORK_API,
    KEEL_WORK_OP,
    KEEL_WORK_RANGE,
    KEEL_WORK_KINDS
} keel_work_kind;

typedef struct keel_amount {
    double count, time, bytes;
} keel_amount;

/* One event, or a row of a summary. */
typedef struct keel_work {
    keel_work_kind kind;
    keel_span name;
    keel_amount amount; /* its bytes are NaN if they are not known */
    double start;       /* or NaN */
    int64_t device;
} keel_work;

typedef struct keel_tally_row {
    keel_amount amount;
    int64_t name; /* its number in `names` */
    bool kept;
} keel_tally_row;

/* Work of one kind by name; copies by their direction. */
typedef struct keel_tally {
    keel_vocabulary names;
    KEEL_ARRAY(keel_tally_row) rows; /* once finished: only those kept, the longest first */
    keel_amount total;
    int64_t summary_rows; /* that it came from; names that nsys cut short can repeat */
    bool has_bytes, has_left_out;
} keel_tally;

/* A zeroed one is empty. */
typedef struct keel_profile_totals {
    const char *format;
    keel_tally tallies[KEEL_WORK_KINDS];
    keel_amount steps;
    keel_activity activity;
    double first_start, last_end;
    bool has_span;
    int64_t events, name_bytes;
    int64_t nvtx_rows, short_names; /* of a database */
    double peak_allocated;          /* bytes, of a trace */
} keel_profile_totals;

void keel_totals_add(keel_report_input *input, keel_profile_totals *self, const keel_work *work);
void keel_totals_finish(keel_report_input *input, keel_profile_totals *self);
void keel_totals_free(keel_memory *memory, keel_profile_totals *self);

#endif
