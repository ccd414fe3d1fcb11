/* One rising count of steps, from a log's count that may start again with each epoch. */
#ifndef KEEL_CLI_REPORT_LOG_STEPS_H
#define KEEL_CLI_REPORT_LOG_STEPS_H

#include "app/chart.h"

typedef struct keel_log_count {
    double count, total; /* the total is 0 if the log gives none */
    double epoch;        /* the latest that the log named; or 0 */
    bool is_batch;       /* by its name, it is of the epoch */
    bool follows_epoch;  /* a line with an epoch and no count came since the last count */
    bool has_metric;     /* of the training */
} keel_log_count;

/* A zeroed one has seen no count. */
typedef struct keel_log_steps {
    keel_log_count last;
    double first, stride; /* of the counts since they last started again */
    double earlier;       /* the steps before those */
    keel_points starts;   /* the epoch and `earlier`, for each time that they did */
    bool has_count;
} keel_log_steps;

/* Returns the step. */
double keel_count_steps(keel_memory *memory, keel_log_steps *self, keel_log_count next);

#endif
