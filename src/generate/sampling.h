/* Choosing a token from its logits. */
#ifndef KEEL_GENERATE_SAMPLING_H
#define KEEL_GENERATE_SAMPLING_H

#include "base/array.h"

#include <keel/generate.h>

/* Scratch space. A zeroed one is empty; the caller frees its items. */
typedef KEEL_ARRAY(uint64_t) keel_candidates;

/* The token that `draw`, in [0, 1), falls on; or -1 if all are -inf. It overwrites the logits, of
 * which none may be NaN. After top-p go those with less than `min_p` of the likeliest's chance. */
int64_t keel_choose_token(keel_memory *memory, keel_candidates *candidates, float *logits,
                          int64_t count, const keel_generate_options *options, double min_p,
                          double draw);

#endif
