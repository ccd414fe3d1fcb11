/* The two thin products of a low-rank update. */
#ifndef KEEL_OPS_LOW_RANK_H
#define KEEL_OPS_LOW_RANK_H

#include "tensor/tensor.h"

/* x [..., inputs] times the transpose of weight [outputs, inputs], where one of those two sizes is
 * small. `kept` is NULL, or bool like x, and false where x counts as 0. */
keel_tensor *keel_low_rank_product(keel_tensor *x, keel_tensor *weight, keel_tensor *kept);

#endif
