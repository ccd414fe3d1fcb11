/* When GPUs were busy, from spans of work in any order, in bounded memory. Times are nanoseconds.
 */
#ifndef KEEL_CLI_REPORT_PROFILE_ACTIVITY_H
#define KEEL_CLI_REPORT_PROFILE_ACTIVITY_H

#include "app/chart.h"

typedef struct keel_interval {
    int64_t device;
    double start, end;
    double idle; /* inside it, once intervals have been joined across gaps to save memory */
} keel_interval;

/* From the start of a GPU's first work to the end of its last. */
typedef struct keel_gpu_use {
    keel_interval whole;
    keel_points busy; /* percent, over milliseconds from the first work of any GPU */
} keel_gpu_use;

/* A zeroed one is empty. */
typedef struct keel_activity {
    KEEL_ARRAY(keel_interval) intervals;
    bool is_estimate; /* work fell into an interval whose gaps were no longer known */
    KEEL_ARRAY(keel_gpu_use) gpus;
} keel_activity;

void keel_activity_add(keel_memory *memory, keel_activity *self, int64_t device, double start,
                       double end);

/* Fills `gpus`. Nothing may be added afterwards. */
void keel_activity_finish(keel_memory *memory, keel_activity *self);

/* Over all GPUs, from 0 to 1; NaN if there was no work. */
double keel_activity_idle_share(const keel_activity *self);

void keel_activity_free(keel_memory *memory, keel_activity *self);

#endif
