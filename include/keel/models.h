/* The models of the recipes. */
#ifndef KEEL_MODELS_H
#define KEEL_MODELS_H

#include <keel/types.h>

KEEL_BEGIN_DECLARATIONS

/* A sequential module of linear layers with ReLU between them. `widths` lists the input width,
 * each hidden width and the output width, so `count` is at least 2. */
KEEL_API keel_module *keel_mlp(keel_context *context, int count, const int64_t *widths);

/* For the model of an lstm run: words [batch, time] to logits [batch, time, words], with the state
 * as in keel_recur. */
KEEL_API keel_tensor *keel_lstm_logits(keel_module *model, keel_tensor *words, keel_tensor **hidden,
                                       keel_tensor **cell);

/* The model of a table run is an ensemble of networks, and keel_forward gives their calibrated
 * mean. This gives what each says by itself: rows of features [batch, networks, features] to logits
 * or scaled values [batch, networks, outputs]. With 1 in place of `networks`, all take the same
 * rows. `dropout` is NULL, or to train a probability of shape []. */
KEEL_API keel_tensor *keel_table_outputs(keel_module *model, keel_tensor *rows,
                                         keel_tensor *dropout);

/* Readies a new such model for its training rows [count, features], with their classes [count] or
 * scaled values [count, 1], all on the CPU. Each id of a large category or a text gets a gain by
 * how much those rows can tell of it, and values are held within the range of those. */
KEEL_API bool keel_suit_table_model(keel_module *model, keel_tensor *rows, keel_tensor *targets);

KEEL_END_DECLARATIONS

#endif
