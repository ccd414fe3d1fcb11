/* --log: the samples as CSV. The file holds its header and whole lines at every moment, and never
 * passes its limit: the oldest lines make way. */
#ifndef KEEL_CLI_WATCH_SAMPLE_LOG_H
#define KEEL_CLI_WATCH_SAMPLE_LOG_H

#include "devices/inventory.h"
#include "os/path.h"

#define KEEL_SAMPLE_HEADER                                                                         \
    "time_s,cpu_percent,rss_mib,processes,gpu,gpu_uuid,gpu_utilization_percent,"                   \
    "gpu_memory_used_mib,gpu_power_w,command_gpu_mib\n"

enum {
    KEEL_SMALLEST_SAMPLE_LOG = sizeof KEEL_SAMPLE_HEADER - 1 + 32 /* with a line that has no GPU */
};

typedef struct keel_sample_log {
    keel_memory *memory; /* NULL if there is no log */
    keel_path path;
    int file;
    int64_t size, most_bytes;
    bool has_warned;
} keel_sample_log;

typedef struct keel_sample_row {
    double seconds, cpu_percent, resident_bytes;
    int processes;
    const keel_unit *gpu;     /* or NULL */
    double command_gpu_bytes; /* or NaN */
} keel_sample_row;

/* Replaces the file. `most_bytes` is 0 for no limit. */
bool keel_sample_log_open(keel_sample_log *self, keel_memory *memory, const char *path,
                          int64_t most_bytes);

/* A row that cannot be written is left out, which is said once. Both take a zeroed log. */
void keel_sample_log_add(keel_sample_log *self, const keel_sample_row *row);
void keel_sample_log_close(keel_sample_log *self);

#endif
