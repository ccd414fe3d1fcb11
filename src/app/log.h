/* metrics.jsonl, and TensorBoard's copy of it: a line for each evaluation, and one every few steps
 * between them. */
#ifndef KEEL_APP_LOG_H
#define KEEL_APP_LOG_H

#include "base/json.h"
#include "os/path.h"

#include <keel/events.h>
#include <keel/train.h>

enum {
    KEEL_LOG_LINES,
    KEEL_LOG_LOSS_SUM, /* over the steps since the last line that had a "loss" */
    KEEL_LOG_LOSS_COUNT,
    KEEL_LOG_VALUES
};

typedef struct keel_run_log {
    keel_memory *memory;
    keel_context *context;
    keel_events *events; /* which get every figure too */
    keel_path path;
    int file; /* or -1 */
    uint64_t size;
    int64_t first_samples; /* at the resume */
    bool has_ranks;
    double earlier_seconds;        /* of training, before the resume */
    double state[KEEL_LOG_VALUES]; /* which the checkpoint holds */
} keel_run_log;

/* Opens the folder's log, and cuts it back to the lines that `state` counts. */
bool keel_log_open(keel_run_log *log, const char *folder);
void keel_log_close(keel_run_log *log);

/* Takes note of a step, and writes a line if one is due and no evaluation follows. */
bool keel_log_step(keel_run_log *log, const keel_progress *progress, bool evaluation_follows);
bool keel_log_evaluation(keel_run_log *log, const keel_trainer *trainer);
bool keel_log_sync(keel_run_log *log);

#endif
