/* Dynamic loss scaling. Its state is tensors, so a step never waits for the host to decide. */
#ifndef KEEL_NN_LOSS_SCALER_H
#define KEEL_NN_LOSS_SCALER_H

#include "ops/map.h"

typedef struct keel_scaler {
    enum {
        KEEL_SCALE_IN_F16,
        KEEL_SCALE_ALWAYS,
        KEEL_SCALE_NEVER
    } when;
    bool was_used; /* by the last step that ran or was traced */
    int64_t growth_interval;
    keel_tensor *scale;       /* f32 */
    keel_tensor *clean_steps; /* i64: in a row, since the scale last changed */
    keel_tensor *skipped;     /* i64 */
} keel_scaler;

void keel_scaler_start(keel_scaler *scaler, keel_context *context);
void keel_scaler_clear(keel_scaler *scaler);
/* Whether a backward pass from `loss`, which may be NULL, is to be scaled. */
bool keel_scaler_applies(const keel_scaler *scaler, const keel_tensor *loss);

/* The same, or whether the last step was: for reporting the scale. */
bool keel_scaler_is_on(const keel_scaler *scaler);

/* The state after a step whose gradients did or did not overflow; and making that the state. */
keel_scaler keel_scaler_next(const keel_scaler *scaler, keel_tensor *overflow);
void keel_scaler_commit(const keel_scaler *scaler, const keel_scaler *next);

#endif
