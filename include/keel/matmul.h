/* Matrix products. */
#ifndef KEEL_MATMUL_H
#define KEEL_MATMUL_H

#include <keel/types.h>

KEEL_BEGIN_DECLARATIONS

/* [..., m, k] x [..., k, n] gives [..., m, n], and the leading axes broadcast. An operand with one
 * axis is a row on the left and a column on the right, and that axis is dropped from the result.
 * The operands are floats. Any strides work, and a transposed view costs no copy. */
KEEL_API keel_tensor *keel_matmul(keel_tensor *a, keel_tensor *b);

/* x [..., in] times the transpose of weight [out, in], plus bias [out], which may be NULL. */
KEEL_API keel_tensor *keel_apply_linear(keel_tensor *x, keel_tensor *weight, keel_tensor *bias);

KEEL_END_DECLARATIONS

#endif
