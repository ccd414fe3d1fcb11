/* Predictions, gathered and then printed, so that an error in a late row leaves no half result. */
#ifndef KEEL_CLI_PREDICTIONS_H
#define KEEL_CLI_PREDICTIONS_H

#include <keel/dataset.h>

typedef struct keel_predictions {
    const keel_predictor_info *model;
    const keel_inputs *inputs; /* that the rows came from; or NULL */
    int64_t rows, capacity;
    bool are_f64;
    /* Of each row: its class and that one's probability, or its outputs. */
    double *values;
} keel_predictions;

/* Takes what keel_predict gives. */
void keel_add_predictions(keel_predictions *predictions, keel_tensor *results);
void keel_print_predictions(const keel_predictions *predictions, bool json);
void keel_predictions_clear(keel_predictions *predictions);

#endif
