/* What `keel report` finds in one file. */
#ifndef KEEL_CLI_REPORT_REPORT_H
#define KEEL_CLI_REPORT_REPORT_H

#include "report/gpu/samples.h"
#include "report/log/history.h"
#include "report/profile/totals.h"
#include "report/times/runs.h"

/* The choices of --kind, in the order of keel_report_kind. */
#define KEEL_REPORT_KINDS "auto|profile|log|time|gpu"

typedef enum keel_report_kind {
    KEEL_REPORT_UNKNOWN,
    KEEL_REPORT_PROFILE,
    KEEL_REPORT_LOG,
    KEEL_REPORT_TIME,
    KEEL_REPORT_GPU,
    KEEL_REPORT_KIND_COUNT
} keel_report_kind;

/* A text can hold parts of several kinds. The one of `kind` is reported. */
typedef struct keel_file_report {
    const char *name; /* as the user gave it */
    keel_report_kind kind;
    keel_vocabulary warnings;
    keel_profile_totals profile;
    keel_log_history log;
    keel_timed_runs times;
    keel_gpu_samples gpus;
} keel_file_report;

typedef struct keel_report_options {
    keel_report_kind kind; /* or unknown, to tell it from the content */
    keel_regex *match;     /* or NULL */
    bool may_run_nsys;
    const char *encoding; /* or NULL */
    char decimal_mark;    /* of a log; or 0 */
    int64_t gpus;         /* that take turns in rows with no index; or 0 */
} keel_report_options;

/* Reads a file, a run folder, or with "-" standard input, once from start to end. It prints
 * nothing. The report must be freed even after a failure, and `name` must outlive it. */
bool keel_read_file_report(keel_memory *memory, const char *name, keel_report_options options,
                           keel_file_report *report);
void keel_file_report_free(keel_memory *memory, keel_file_report *report);

#endif
