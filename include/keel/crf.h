/* A linear-chain conditional random field.
 *
 * A path's score is the sum of its emissions, of "transitions" [from, to] between its tags, and of
 * "start_transitions" and "end_transitions" for its first and last. `emissions` is
 * [batch, time, tags]. `lengths` [batch] holds 0 to time, or is NULL for all; what lies past a
 * sequence's end has no effect. It computes in at least f32, and keeps no [tags, tags] matrix for
 * each token. */
#ifndef KEEL_CRF_H
#define KEEL_CRF_H

#include <keel/types.h>

KEEL_BEGIN_DECLARATIONS

/* A module with those three parameters. It is for the two calls below, not for keel_forward. */
KEEL_API keel_module *keel_crf(keel_context *context, int64_t tags);

/* For each sequence, minus the log of the probability of `tags` [batch, time]. Scores may have any
 * size, or be -inf. A sequence with scores past 64, or in which a tag falls 57 behind the best,
 * takes a slower method. */
KEEL_API keel_tensor *keel_crf_loss(keel_module *crf, keel_tensor *emissions, keel_tensor *tags,
                                    keel_tensor *lengths);

/* Each sequence's best path, by Viterbi's algorithm: i64 [batch, time], with -1 past the end. */
KEEL_API keel_tensor *keel_crf_decode(keel_module *crf, keel_tensor *emissions,
                                      keel_tensor *lengths);

KEEL_END_DECLARATIONS

#endif
