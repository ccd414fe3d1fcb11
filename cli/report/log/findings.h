/* What the series of a training log show: its throughput, spikes and divergence. */
#ifndef KEEL_CLI_REPORT_LOG_FINDINGS_H
#define KEEL_CLI_REPORT_LOG_FINDINGS_H

#include "report/log/history.h"

typedef struct keel_throughput {
    double samples, tokens, steps, epochs; /* in a second; or NaN */
} keel_throughput;

keel_throughput keel_find_throughput(keel_memory *memory, const keel_log_history *history);

enum {
    KEEL_LISTED_SPIKES = 20
};

typedef struct keel_spikes {
    int64_t count;
    keel_point first[KEEL_LISTED_SPIKES];
} keel_spikes;

keel_spikes keel_find_spikes(const keel_log_series *series);

/* The number of the series that shows the run to have diverged; or -1. */
int64_t keel_find_divergence(const keel_log_history *history);

#endif
