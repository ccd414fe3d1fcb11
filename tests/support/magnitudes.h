/* Properties that hold over the whole range of a dtype, on the default device of `context`.
 *
 * Multiplying by a power of two is exact, so a result at any size follows from the one at size 1,
 * which other tests compare with PyTorch's. */
#ifndef KEEL_TESTS_SUPPORT_MAGNITUDES_H
#define KEEL_TESTS_SUPPORT_MAGNITUDES_H

#include "support/harness.h"

/* Each takes f32 or f64. */
void check_norms_at_every_size(keel_dtype dtype);
void check_norms_far_from_zero(keel_dtype dtype);
void check_clipping_at_every_size(keel_dtype dtype);
void check_optimizers_at_every_size(keel_dtype dtype);

#endif
