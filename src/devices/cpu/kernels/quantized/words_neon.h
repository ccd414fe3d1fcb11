/* Integer vectors for 64-bit Arm, with or without its dot product. words_scalar.h describes them.
 */
#ifndef KEEL_DEVICES_CPU_KERNELS_QUANTIZED_WORDS_NEON_H
#define KEEL_DEVICES_CPU_KERNELS_QUANTIZED_WORDS_NEON_H

#include "devices/cpu/kernels/vector_neon.h"

typedef uint32x4_t words;

#define KEEL_SIGNED_WEIGHTS

/* 12 sums in integers, 12 in floats, 4 loaded vectors and a broadcast fit the 32 registers. */
enum {
    WORD_TILE_ROWS = 3,
    WORD_TILE_VECTORS = 4,
    HAS_NARROW_SUMS = false
};

INLINE words words_splat(uint32_t word) {
    return vdupq_n_u32(word);
}

INLINE vec vec_from_words(words x) {
    return vcvtq_f32_s32(vreinterpretq_s32_u32(x));
}
INLINE words words_from_vec(vec x) {
    return vreinterpretq_u32_s32(vcvtq_s32_f32(x));
}
INLINE words words_of_bits(vec x) {
    return vreinterpretq_u32_f32(x);
}

INLINE words words_larger(words a, words b) {
    return vmaxq_u32(a, b);
}
INLINE uint32_t words_largest(words x) {
    return vmaxvq_u32(x);
}
INLINE uint32_t words_sum(words x) {
    return vaddvq_u32(x);
}

INLINE void words_store_bytes(int8_t *destination, words x) {
    uint16x4_t narrow = vmovn_u32(x);
    uint32_t four = vget_lane_u32(vreinterpret_u32_u8(vmovn_u16(vcombine_u16(narrow, narrow))), 0);
    memcpy(destination, &four, sizeof four);
}

INLINE words dot_signed(words sum, words weights, words x) {
    int8x16_t a = vreinterpretq_s8_u32(weights), b = vreinterpretq_s8_u32(x);
#ifdef __ARM_FEATURE_DOTPROD
    return vreinterpretq_u32_s32(vdotq_s32(vreinterpretq_s32_u32(sum), a, b));
#else
    int16x8_t pairs = vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b));
    return vreinterpretq_u32_s32(vpadalq_s16(vreinterpretq_s32_u32(sum), pairs));
#endif
}
INLINE words dot_small(words sum, words weights, words x) {
    return dot_signed(sum, weights, x);
}
INLINE words dot_widen(words sum) {
    return sum;
}

#endif
