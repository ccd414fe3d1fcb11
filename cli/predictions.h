/* Predictions, gathered and then printed, so that an error in a late row leaves no half result. */
#ifndef KEEL_CLI_PREDICTIONS_H
#define KEEL_CLI_PREDICTIONS_H

#include "answers.h"

#include <stdio.h>

/* Start it with the first two fields. */
typedef struct keel_predictions {
    const keel_answers *answers; /* that the rows come from */
    bool json;

    int64_t rows;
    bool are_f64, has_files;
    /* A record for each row: its numbers, and then any file with a terminator. */
    FILE *stream;
    char *records;
    size_t size;
} keel_predictions;

/* Takes what keel_next_answers gives. False at the end, and on an error. */
bool keel_add_predictions(keel_predictions *self, keel_tensor *results);
void keel_print_predictions(const keel_predictions *predictions);
void keel_predictions_clear(keel_predictions *self);

/* Prints a comma and the JSON member "probabilities", from a float for each class. Those need not
 * be aligned. */
void keel_print_probabilities(const keel_predictor_info *model, const void *floats);

#endif
