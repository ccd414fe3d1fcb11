/* The vector header with one lane: the reference, in f32, or in f64 with KEEL_VECTOR_F64.
 *
 * Every vector header offers what this one does. The operators + - * / work on a vec, also with a
 * real on one side. vec_larger and vec_smaller return their second operand if either is NaN, except
 * on NEON, where they return NaN. */
#ifndef KEEL_DEVICES_CPU_KERNELS_VECTOR_SCALAR_H
#define KEEL_DEVICES_CPU_KERNELS_VECTOR_SCALAR_H

#include "base/half.h"

#include <stdbool.h>
#include <tgmath.h>

#ifdef KEEL_VECTOR_F64
typedef double real;
#define REAL_DTYPE KEEL_F64
#else
typedef float real;
#define REAL_DTYPE KEEL_F32
#endif

typedef real vec;
typedef bool mask;

enum {
    LANES = 1,
    TILE_ROWS = 4,
    TILE_VECTORS = 4
};

#define INLINE static inline __attribute__((always_inline))

INLINE vec vec_splat(real value) {
    return value;
}
INLINE vec vec_load(const real *source) {
    return *source;
}
INLINE void vec_store(real *destination, vec x) {
    *destination = x;
}

/* The first `count` lanes, from 0 to LANES. The other lanes load as zero. */
INLINE vec vec_load_first(const real *source, int64_t count) {
    return count > 0 ? *source : 0;
}
INLINE void vec_store_first(real *destination, vec x, int64_t count) {
    if (count > 0)
        *destination = x;
}

INLINE vec vec_load_bf16(const uint16_t *source) {
    return keel_from_bf16(*source);
}
INLINE vec vec_load_f16(const uint16_t *source) {
    return keel_from_f16(*source);
}
INLINE vec vec_load_u8(const uint8_t *source) {
    return *source;
}
INLINE void vec_store_bf16(uint16_t *destination, vec x) {
    *destination = keel_to_bf16((float)x);
}
INLINE void vec_store_f16(uint16_t *destination, vec x) {
    *destination = keel_to_f16((float)x);
}
INLINE vec vec_round_bf16(vec x) {
    return keel_from_bf16(keel_to_bf16((float)x));
}
INLINE vec vec_round_f16(vec x) {
    return keel_from_f16(keel_to_f16((float)x));
}

/* a * b + c */
INLINE vec vec_fma(vec a, vec b, vec c) {
    return a * b + c;
}
INLINE vec vec_sqrt(vec x) {
    return sqrt(x);
}
INLINE vec vec_abs(vec x) {
    return fabs(x);
}
INLINE vec vec_floor(vec x) {
    return floor(x);
}
INLINE vec vec_ceil(vec x) {
    return ceil(x);
}
INLINE vec vec_round(vec x) {
    return nearbyint(x);
}
INLINE vec vec_trunc(vec x) {
    return trunc(x);
}
INLINE vec vec_larger(vec a, vec b) {
    return a > b ? a : b;
}
INLINE vec vec_smaller(vec a, vec b) {
    return a < b ? a : b;
}

INLINE mask vec_less(vec a, vec b) {
    return a < b;
}
INLINE mask vec_less_equal(vec a, vec b) {
    return a <= b;
}
INLINE mask vec_equal(vec a, vec b) {
    return a == b;
}
INLINE bool vec_any(mask condition) {
    return condition;
}
INLINE vec vec_select(mask condition, vec a, vec b) {
    return condition ? a : b;
}

INLINE real vec_sum(vec x) {
    return x;
}

/* It may pass over a NaN. */
INLINE real vec_largest(vec x) {
    return x;
}

/* Lane i takes lane i ^ `bits`, which is below LANES. */
INLINE vec vec_exchange(vec x, int bits) {
    return x;
}

/* Transposes LANES vectors as a square matrix. */
INLINE void vec_transpose(vec rows[LANES]) {
    (void)rows;
}

/* The vector sets get these from approximations.h. Here they are the C library's. */
INLINE vec vec_exp(vec x) {
    return exp(x);
}
INLINE vec vec_expm1(vec x) {
    return expm1(x);
}
INLINE vec vec_log(vec x) {
    return log(x);
}
INLINE vec vec_log1p(vec x) {
    return log1p(x);
}
INLINE vec vec_sin(vec x) {
    return sin(x);
}
INLINE vec vec_cos(vec x) {
    return cos(x);
}
INLINE vec vec_tanh(vec x) {
    return tanh(x);
}
INLINE vec vec_erf(vec x) {
    return erf(x);
}

#endif
