/* Element types: their traits, promotion, and conversion on the host. */
#ifndef KEEL_TENSOR_DTYPE_H
#define KEEL_TENSOR_DTYPE_H

#include <keel/types.h>

/* A higher kind decides a promotion. */
enum {
    KEEL_KIND_BOOL,
    KEEL_KIND_INTEGER,
    KEEL_KIND_FLOAT
};

typedef struct keel_dtype_traits {
    char name[5];
    uint8_t bytes, kind;
    uint8_t compute;    /* the one of f32, f64 and i64 that stands in for it in kernels */
    uint8_t value_bits; /* of any but a float: those that are not its sign */
    bool is_signed;
} keel_dtype_traits;

/* It is here so that the traits of a constant are constants. */
/* clang-format off */
static const keel_dtype_traits keel_dtypes[] = {
    /*             name    bytes kind               compute   bits signed */
    [KEEL_F32]  = {"f32",  4,    KEEL_KIND_FLOAT,   KEEL_F32, 0,   true},
    [KEEL_BF16] = {"bf16", 2,    KEEL_KIND_FLOAT,   KEEL_F32, 0,   true},
    [KEEL_F16]  = {"f16",  2,    KEEL_KIND_FLOAT,   KEEL_F32, 0,   true},
    [KEEL_F64]  = {"f64",  8,    KEEL_KIND_FLOAT,   KEEL_F64, 0,   true},
    [KEEL_I64]  = {"i64",  8,    KEEL_KIND_INTEGER, KEEL_I64, 63,  true},
    [KEEL_I32]  = {"i32",  4,    KEEL_KIND_INTEGER, KEEL_I64, 31,  true},
    [KEEL_U8]   = {"u8",   1,    KEEL_KIND_INTEGER, KEEL_I64, 8,   false},
    [KEEL_BOOL] = {"bool", 1,    KEEL_KIND_BOOL,    KEEL_F32, 1,   false},
};
/* clang-format on */

enum {
    KEEL_DTYPE_COUNT = sizeof keel_dtypes / sizeof keel_dtypes[0]
};

/* These four take any number. The others need a dtype. */
static inline bool keel_is_dtype(keel_dtype dtype) {
    return (unsigned)dtype < KEEL_DTYPE_COUNT;
}

static inline bool keel_is_float(keel_dtype dtype) {
    return keel_is_dtype(dtype) && keel_dtypes[dtype].kind == KEEL_KIND_FLOAT;
}

static inline bool keel_is_half(keel_dtype dtype) {
    return keel_is_float(dtype) && keel_dtypes[dtype].bytes == 2;
}

static inline bool keel_is_integer(keel_dtype dtype) {
    return keel_is_dtype(dtype) && keel_dtypes[dtype].kind == KEEL_KIND_INTEGER;
}

static inline int keel_dtype_kind(keel_dtype dtype) {
    return keel_dtypes[dtype].kind;
}

static inline int64_t keel_element_bytes(keel_dtype dtype) {
    return keel_dtypes[dtype].bytes;
}

static inline keel_dtype keel_compute_dtype(keel_dtype dtype) {
    return (keel_dtype)keel_dtypes[dtype].compute;
}

/* The range of any but a float. */
static inline int64_t keel_dtype_max(keel_dtype dtype) {
    return INT64_MAX >> (63 - keel_dtypes[dtype].value_bits);
}

static inline int64_t keel_dtype_min(keel_dtype dtype) {
    return keel_dtypes[dtype].is_signed ? -keel_dtype_max(dtype) - 1 : 0;
}

/* PyTorch's rule for two tensors. */
keel_dtype keel_promote(keel_dtype a, keel_dtype b);

/* Converts `count` elements by the rules of keel_cast. Strides count elements. */
void keel_convert(void *destination, keel_dtype destination_dtype, int64_t destination_stride,
                  const void *source, keel_dtype source_dtype, int64_t source_stride,
                  int64_t count);

#endif
