/* Element types: their kinds, promotion, and conversion on the host. */
#ifndef KEEL_TENSOR_DTYPE_H
#define KEEL_TENSOR_DTYPE_H

#include <keel/types.h>

enum {
    KEEL_DTYPE_COUNT = KEEL_BOOL + 1
};

static inline bool keel_is_dtype(keel_dtype dtype) {
    return (unsigned)dtype < KEEL_DTYPE_COUNT;
}

static inline bool keel_is_half(keel_dtype dtype) {
    return dtype == KEEL_BF16 || dtype == KEEL_F16;
}

static inline bool keel_is_float(keel_dtype dtype) {
    return dtype == KEEL_F32 || dtype == KEEL_F64 || keel_is_half(dtype);
}

static inline bool keel_is_integer(keel_dtype dtype) {
    return dtype == KEEL_I64 || dtype == KEEL_I32 || dtype == KEEL_U8;
}

static inline int64_t keel_element_bytes(keel_dtype dtype) {
    static const int8_t bytes[KEEL_DTYPE_COUNT] = {
        [KEEL_F32] = 4, [KEEL_BF16] = 2, [KEEL_F16] = 2, [KEEL_F64] = 8,
        [KEEL_I64] = 8, [KEEL_I32] = 4,  [KEEL_U8] = 1,  [KEEL_BOOL] = 1};
    return bytes[dtype];
}

/* Kernels compute in f32, f64 or i64 only. This is the one of them that stands in for `dtype`. */
static inline keel_dtype keel_compute_dtype(keel_dtype dtype) {
    return dtype == KEEL_F64 ? KEEL_F64 : keel_is_integer(dtype) ? KEEL_I64 : KEEL_F32;
}

/* 0 for bool, 1 for integers, 2 for floats. */
static inline int keel_dtype_kind(keel_dtype dtype) {
    return keel_is_float(dtype) ? 2 : keel_is_integer(dtype);
}

/* PyTorch's rule for two tensors. */
keel_dtype keel_promote(keel_dtype a, keel_dtype b);

/* Converts `count` elements by the rules of keel_cast. Strides count elements. */
void keel_convert(void *destination, keel_dtype destination_dtype, int64_t destination_stride,
                  const void *source, keel_dtype source_dtype, int64_t source_stride,
                  int64_t count);

#endif
