/* Matrix products, for other ops. */
#ifndef KEEL_OPS_PRODUCT_H
#define KEEL_OPS_PRODUCT_H

#include "tensor/tensor.h"

/* The product of two stacks of matrices that fit, each rounded to `precision`. */
keel_tensor *keel_multiply(keel_tensor *a, keel_tensor *b, keel_dtype precision, keel_dtype dtype);

/* The ends of a linear layer: the check of its shapes, and its bias, which may be NULL. */
bool keel_check_linear(keel_tensor *x, const keel_shape *weight, keel_tensor *bias);
keel_tensor *keel_add_bias(keel_tensor *product, keel_tensor *bias);

#endif
