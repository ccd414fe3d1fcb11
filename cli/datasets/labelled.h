/* Inputs with a class each: loading, splitting and scaling. */
#ifndef KEEL_CLI_DATASETS_LABELLED_H
#define KEEL_CLI_DATASETS_LABELLED_H

#include "app/run.h"

typedef struct keel_labelled_data {
    int64_t features; /* values in one input */
    int64_t classes;
    double mean, deviation; /* of all the values of the training rows */
} keel_labelled_data;

/* Loads what the settings name, and fills in the loaders of `parts`. A batch is the inputs, in
 * their stored dtype and shape, and their classes. */
bool keel_load_labelled(keel_context *context, const keel_run_settings *settings,
                        keel_labelled_data *data, keel_job_parts *parts);

/* The inputs as f32, scaled so that the training rows have mean 0 and variance 1. */
keel_tensor *keel_standardize(const keel_labelled_data *data, keel_tensor *inputs);

#endif
