/* The F1 of spans that are tagged B-, I- and O, by the rules of conlleval. M-, E-, S-, L- and U-
 * count too, and a stray tag is outside any span. */
#ifndef KEEL_CLI_RECIPES_SPANS_H
#define KEEL_CLI_RECIPES_SPANS_H

#include <keel/keel.h>

/* Each is by a tag's number plus 2, so that it covers padding and unknown tags. */
typedef struct keel_span_tags {
    keel_tensor *kinds; /* i64; 0 outside any span. NULL if the tags mark no spans */
    keel_tensor *begins, *ends;
} keel_span_tags;

/* If the tags mark spans, it adds the metrics "f1", "precision" and "recall" to the trainer. */
keel_span_tags keel_score_spans(keel_trainer *trainer, const keel_predictor_info *tagger);

/* For the loss function. `tokens` is the count that it reports. */
void keel_report_spans(keel_trainer *trainer, const keel_span_tags *tags, keel_tensor *found,
                       keel_tensor *right, keel_tensor *tokens);

#endif
