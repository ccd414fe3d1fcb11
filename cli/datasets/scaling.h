/* The mean and deviation that scale arrays. */
#ifndef KEEL_CLI_DATASETS_SCALING_H
#define KEEL_CLI_DATASETS_SCALING_H

#include "base/json.h"

#include <keel/keel.h>

/* From a variance. Values that never vary are only shifted. */
double keel_usable_deviation(double variance);

/* Adds "mean" and "deviation" to `described`, over those `rows` (NULL for all) of the loader's
 * tensor number `index`: one of each for the whole, or for every position on its last axis. */
bool keel_fit_scaling(keel_loader *data, int index, keel_tensor *rows, bool per_position,
                      const char *source, json_t *described);

#endif
