/* What the names in training logs stand for. */
#ifndef KEEL_CLI_REPORT_LOG_ROLES_H
#define KEEL_CLI_REPORT_LOG_ROLES_H

#include "base/text.h"

typedef enum keel_role {
    KEEL_ROLE_NONE,
    /* Where in the training a record stands. */
    KEEL_ROLE_STEP,
    KEEL_ROLE_MAYBE_STEP, /* "s" or "steps", which mean other things too */
    KEEL_ROLE_BATCH,      /* of the epoch */
    KEEL_ROLE_EPOCH,
    /* How well it goes. */
    KEEL_ROLE_LOSS,
    KEEL_ROLE_SCORE,
    /* How fast. */
    KEEL_ROLE_CLOCK,
    KEEL_ROLE_TIME, /* a clock, or the time of a step or an epoch */
    KEEL_ROLE_STEP_TIME,
    KEEL_ROLE_STEP_RATE,
    KEEL_ROLE_SAMPLE_RATE,
    KEEL_ROLE_TOKEN_RATE,
    KEEL_ROLE_SAMPLES, /* so far */
    KEEL_ROLE_BATCH_SIZE
} keel_role;

keel_role keel_role_of(keel_span name);

static inline bool keel_is_place(keel_role role) {
    return role >= KEEL_ROLE_STEP && role <= KEEL_ROLE_EPOCH;
}

static inline bool keel_is_metric(keel_role role) {
    return role == KEEL_ROLE_LOSS || role == KEEL_ROLE_SCORE;
}

/* Whether a word names validation data, as "valid" does; or any part of the data. */
bool keel_names_validation(keel_span word);
bool keel_names_data(keel_span word);

/* Whether a name such as "val_loss" has a word for validation data. */
bool keel_is_of_validation(keel_span name);

/* The seconds in the unit of a time such as "step_ms". */
double keel_unit_in_name(keel_span name);

#endif
