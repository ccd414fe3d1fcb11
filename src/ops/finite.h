/* Checking for NaN and infinity on the device, without waiting for it. */
#ifndef KEEL_OPS_FINITE_H
#define KEEL_OPS_FINITE_H

#include "ops/map.h"

/* A bool of shape []: whether the float tensor holds either. */
keel_tensor *keel_any_nonfinite(keel_tensor *x);

/* If the bool `condition` holds, the device's status becomes KEEL_ERROR_DIVERGED, which stops all
 * later launches. `steps` is the i64 count of steps taken. */
void keel_raise_if(keel_tensor *condition, keel_tensor *steps);

#endif
