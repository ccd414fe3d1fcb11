/* The inside of a scorer. */
#ifndef KEEL_RUNS_METRICS_H
#define KEEL_RUNS_METRICS_H

#include "base/array.h"
#include "tensor/object.h"

#include <keel/metrics.h>

struct keel_scorer {
    keel_object object;
    keel_memory *memory;
    double *prior; /* or NULL */
    KEEL_ARRAY(int64_t) classes, answers;
    KEEL_ARRAY(double) confidences, likelihoods, positives, targets, predictions;

    /* Its sizes are kept up to date. The rest is worked out when it is asked for. */
    keel_scores scores;
    keel_figures model, baseline;
    KEEL_ARRAY(int64_t) tallies;
    KEEL_ARRAY(double) ratios;
};

/* Forgets all the rows. */
void keel_empty_scorer(keel_scorer *scorer);

/* The rows as f64 [rows, width], while the CPU is the default device; and adding so many of those
 * to a scorer of the same options. */
keel_tensor *keel_pack_scored_rows(const keel_scorer *scorer);
bool keel_add_packed_rows(keel_scorer *scorer, const double *packed, int64_t rows);

/* figures.c. Each fills in the scores of its kind of target, whose figures start as NaN. */
bool keel_score_classes(keel_scorer *scorer);
bool keel_score_values(keel_scorer *scorer);

#endif
