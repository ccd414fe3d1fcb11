/* The series of a training log, gathered from its records. */
#ifndef KEEL_CLI_REPORT_LOG_HISTORY_H
#define KEEL_CLI_REPORT_LOG_HISTORY_H

#include "app/chart.h"
#include "report/log/entry.h"
#include "report/log/steps.h"

#define KEEL_MOST_SERIES 2000 /* of metrics, and of others */

/* What points are placed by: the last of these that the log has. */
typedef enum keel_log_axis {
    KEEL_BY_RECORD,
    KEEL_BY_EPOCH,
    KEEL_BY_STEP
} keel_log_axis;

typedef struct keel_log_place {
    double step;         /* on the log's axis */
    double epoch, batch; /* or NaN */
} keel_log_place;

/* What numbers show of how they are written. */
enum {
    KEEL_SHOWS_POINT = 1,    /* 0.5 */
    KEEL_MAY_SHOW_POINT = 2, /* 1.024 */
    KEEL_SHOWS_COMMA = 4,    /* 0,5 */
    KEEL_SHOWS_GROUPS = 8,   /* 1,024,000, or step 1,024 */
    KEEL_SHOWS_HUNDREDS = 16 /* 750, with no fraction */
};

typedef struct keel_log_series {
    keel_role role;
    keel_points points;
    keel_points with_comma; /* a point's index, and its value if the decimal mark is a comma */
    unsigned signs;
    double unit;       /* of its first value, in which all are given; or 0 */
    bool is_stray;     /* seen only on lines with no place and no metric, such as settings */
    bool from_bar;     /* its last point */
    bool is_shown;     /* once the log is finished */
    int64_t nonfinite; /* how many points are */
    keel_log_place last, first_nonfinite;
} keel_log_series;

/* A zeroed one is empty. */
typedef struct keel_log_history {
    keel_vocabulary names;
    KEEL_ARRAY(keel_log_series) series; /* by the name's number */
    keel_points timestamps;
    int64_t records;
    keel_log_axis axis;
    bool is_full; /* some series found no room */

    int64_t metrics; /* among the series */
    unsigned signs;
    bool has_epoch, follows_epoch, follows_evaluation;
    double epoch, step;
    keel_log_steps steps;
    keel_text name;
} keel_log_history;

void keel_log_history_add(keel_log_history *self, const keel_log_entry *entry);
void keel_log_history_free(keel_memory *memory, keel_log_history *self);

static inline const char *keel_axis_name(keel_log_axis axis) {
    return axis == KEEL_BY_STEP ? "step" : axis == KEEL_BY_EPOCH ? "epoch" : "record";
}

#endif
