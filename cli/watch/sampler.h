/* Samples what one run of the command uses, for the log and for its peaks. */
#ifndef KEEL_CLI_WATCH_SAMPLER_H
#define KEEL_CLI_WATCH_SAMPLER_H

#include "watch/process_tree.h"
#include "watch/sample_log.h"
#include "watch/summary.h"

/* The first six fields are set, and the rest start as zero. */
typedef struct keel_sampler {
    keel_process_tree *tree; /* which has just started */
    keel_inventory *inventory;
    const keel_unit *claimed; /* the one unit to sample; or NULL for every GPU */
    keel_sample_log *log;
    double interval, origin; /* the log's times count from the second */
    double next_sample, next_row;
    double row_time, row_cpu_seconds;
    keel_process_tree_total most;
    double most_gpu_bytes;
    bool knows_gpu, has_doubts;
} keel_sampler;

/* Takes a sample, which is due at `next_sample`. True if it was also one for the log. */
bool keel_sampler_take(keel_sampler *self);

/* Once the command has ended. */
keel_cost keel_sampler_cost(keel_sampler *self);

#endif
