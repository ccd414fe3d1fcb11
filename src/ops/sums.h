/* Sums over each channel, and sums of squares that would not fit their dtype. */
#ifndef KEEL_OPS_SUMS_H
#define KEEL_OPS_SUMS_H

#include "ops/map.h"
#include "tensor/magnitude.h"

/* The inputs of KEEL_KERNEL_CHANNEL_SUMS, or with `units` of KEEL_KERNEL_RESCALED_SUMS. */
typedef struct keel_channel_terms {
    keel_tensor *a, *b, *a_centre, *b_centre, *units;
} keel_channel_terms;

/* Gives both sums, in the shape and dtype of b's centre; NULL after an error. */
void keel_sum_channels(keel_channel_terms terms, keel_tensor **sums);

/* `units`, with the shrinking unit of their dtype wherever the bool `fits` does not hold. */
keel_tensor *keel_shrunk_unless(keel_tensor *fits, keel_tensor *units);

/* KEEL_CODE_FOLLOW_SQUARE, with no gradient; and the root of a mean that it keeps. */
keel_tensor *keel_follow_square(keel_tensor *kept, keel_tensor *x, double rate);
keel_tensor *keel_root_of_kept(keel_tensor *kept);

#endif
