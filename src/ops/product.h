/* Matrix products, for other ops' gradients. */
#ifndef KEEL_OPS_PRODUCT_H
#define KEEL_OPS_PRODUCT_H

#include "tensor/tensor.h"

/* The product of two stacks of matrices that fit, each rounded to `precision`. */
keel_tensor *keel_multiply(keel_tensor *a, keel_tensor *b, keel_dtype precision, keel_dtype dtype);

#endif
