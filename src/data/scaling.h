/* The mean and deviation that scale arrays. */
#ifndef KEEL_DATA_SCALING_H
#define KEEL_DATA_SCALING_H

#include "data/dataset.h"

/* A run of format 1 rounds them to f32. Values that never vary are only shifted. */
json_t *keel_describe_mean(const keel_dataset *dataset, double mean);
json_t *keel_describe_deviation(const keel_dataset *dataset, double variance);

/* Adds "mean" and "deviation" to `described`, over the training rows of the data's tensor number
 * `index`: one of each for every position on its last axis, or else for the whole, unless the
 * positions differ too much for that. */
bool keel_fit_scaling(const keel_dataset *dataset, int index, bool per_position, const char *source,
                      json_t *described);

/* Whether the predictor applies that scaling in f64; false if there is none. */
bool keel_needs_f64(const keel_dataset *dataset, const json_t *mean, const json_t *deviation);

/* The dtype that the predictor scales a table's target in. */
keel_dtype keel_dtype_of_targets(const keel_dataset *dataset);

/* An array's targets, in a dtype that has all their digits. */
keel_tensor *keel_regressed_values(const keel_dataset *dataset, keel_tensor *targets);

#endif
