/* What keeps a sum of squares within f32 or f64, whose squares need twice their range. Multiplying
 * by a power of two is exact, so a sum that does not fit is taken again in another unit. */
#ifndef KEEL_TENSOR_MAGNITUDE_H
#define KEEL_TENSOR_MAGNITUDE_H

#include "tensor/dtype.h"

/* Values whose squares overflow are multiplied by this, and those whose squares underflow divided.
 */
static inline double keel_shrinking_unit(keel_dtype dtype) {
    return dtype == KEEL_F64 ? 0x1p-600 : 0x1p-80;
}

/* A mean of squares below this may have lost terms to underflow. */
static inline double keel_least_square(keel_dtype dtype) {
    return dtype == KEEL_F64 ? 0x1p-996 : 0x1p-100;
}

/* That bound for an optimizer, which adds `epsilon` to the root; or 0 if that hides the loss. */
static inline double keel_least_square_beside(keel_dtype dtype, double epsilon) {
    return epsilon * epsilon < keel_least_square(dtype) * 0x1p24 ? keel_least_square(dtype) : 0;
}

#endif
