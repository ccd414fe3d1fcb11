/* The vector header for 64-bit Arm. vector_scalar.h describes it. */
#ifndef KEEL_DEVICES_CPU_KERNELS_VECTOR_NEON_H
#define KEEL_DEVICES_CPU_KERNELS_VECTOR_NEON_H

#include <arm_neon.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef float real;
typedef float32x4_t vec;
typedef uint32x4_t mask;

#define REAL_DTYPE KEEL_F32
#define INLINE static inline __attribute__((always_inline))

/* 24 sums, 4 loaded vectors and the values of the left operand fit the 32 registers. */
enum {
    LANES = 4,
    TILE_ROWS = 6,
    TILE_VECTORS = 4
};

INLINE vec vec_splat(real value) {
    return vdupq_n_f32(value);
}
INLINE vec vec_load(const real *source) {
    return vld1q_f32(source);
}
INLINE void vec_store(real *destination, vec x) {
    vst1q_f32(destination, x);
}
INLINE vec vec_load_first(const real *source, int64_t count) {
    return (vec){count > 0 ? source[0] : 0, count > 1 ? source[1] : 0, count > 2 ? source[2] : 0,
                 count > 3 ? source[3] : 0};
}
INLINE void vec_store_first(real *destination, vec x, int64_t count) {
    for (int lane = 0; lane < LANES; lane++)
        if (lane < count)
            destination[lane] = x[lane];
}

INLINE vec vec_load_bf16(const uint16_t *source) {
    return vreinterpretq_f32_u32(vshll_n_u16(vld1_u16(source), 16));
}
INLINE vec vec_load_f16(const uint16_t *source) {
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(source)));
}
INLINE vec vec_load_u8(const uint8_t *source) {
    uint32_t four;
    memcpy(&four, source, sizeof four);
    return vcvtq_f32_u32(vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(four)))));
}

INLINE vec vec_round_bf16(vec x) {
    uint32x4_t bits = vreinterpretq_u32_f32(x);
    uint32x4_t rounded =
        vbslq_u32(vceqq_f32(x, x), bits + 0x7FFF + (bits >> 16 & 1), bits | 0x400000);
    return vreinterpretq_f32_u32(rounded & 0xFFFF0000);
}
INLINE void vec_store_bf16(uint16_t *destination, vec x) {
    vst1_u16(destination, vshrn_n_u32(vreinterpretq_u32_f32(vec_round_bf16(x)), 16));
}
INLINE void vec_store_f16(uint16_t *destination, vec x) {
    vst1_u16(destination, vreinterpret_u16_f16(vcvt_f16_f32(x)));
}
INLINE vec vec_round_f16(vec x) {
    return vcvt_f32_f16(vcvt_f16_f32(x));
}

INLINE vec vec_fma(vec a, vec b, vec c) {
    return vfmaq_f32(c, a, b);
}
INLINE vec vec_sqrt(vec x) {
    return vsqrtq_f32(x);
}
INLINE vec vec_abs(vec x) {
    return vabsq_f32(x);
}
INLINE vec vec_floor(vec x) {
    return vrndmq_f32(x);
}
INLINE vec vec_ceil(vec x) {
    return vrndpq_f32(x);
}
INLINE vec vec_round(vec x) {
    return vrndnq_f32(x);
}
INLINE vec vec_trunc(vec x) {
    return vrndq_f32(x);
}
INLINE vec vec_larger(vec a, vec b) {
    return vmaxq_f32(a, b);
}
INLINE vec vec_smaller(vec a, vec b) {
    return vminq_f32(a, b);
}

INLINE mask vec_less(vec a, vec b) {
    return vcltq_f32(a, b);
}
INLINE mask vec_less_equal(vec a, vec b) {
    return vcleq_f32(a, b);
}
INLINE mask vec_equal(vec a, vec b) {
    return vceqq_f32(a, b);
}
INLINE bool vec_any(mask condition) {
    return vmaxvq_u32(condition) != 0;
}
INLINE vec vec_select(mask condition, vec a, vec b) {
    return vbslq_f32(condition, a, b);
}

INLINE real vec_sum(vec x) {
    return vaddvq_f32(x);
}
INLINE real vec_largest(vec x) {
    return vmaxvq_f32(x);
}

INLINE vec vec_exchange(vec x, int bits) {
    x = bits & 1 ? vrev64q_f32(x) : x;
    return bits & 2 ? vextq_f32(x, x, 2) : x;
}

INLINE void vec_transpose(vec rows[LANES]) {
    vec low02 = vzip1q_f32(rows[0], rows[2]), high02 = vzip2q_f32(rows[0], rows[2]);
    vec low13 = vzip1q_f32(rows[1], rows[3]), high13 = vzip2q_f32(rows[1], rows[3]);
    rows[0] = vzip1q_f32(low02, low13);
    rows[1] = vzip2q_f32(low02, low13);
    rows[2] = vzip1q_f32(high02, high13);
    rows[3] = vzip2q_f32(high02, high13);
}

#endif
