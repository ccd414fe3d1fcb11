/* Integer vectors for AVX-512 with VNNI. words_scalar.h describes them. */
#ifndef KEEL_DEVICES_CPU_KERNELS_QUANTIZED_WORDS_VNNI_H
#define KEEL_DEVICES_CPU_KERNELS_QUANTIZED_WORDS_VNNI_H

#include "devices/cpu/kernels/vector_avx512.h"

typedef uint32_t words __attribute__((vector_size(64)));

/* 12 sums in integers, 12 in floats, 2 loaded vectors and a broadcast fit the 32 registers. */
enum {
    WORD_TILE_ROWS = 6,
    WORD_TILE_VECTORS = 2,
    HAS_NARROW_SUMS = false
};

INLINE words words_splat(uint32_t word) {
    return (words)_mm512_set1_epi32((int)word);
}

INLINE vec vec_from_words(words x) {
    return _mm512_cvtepi32_ps((__m512i)x);
}
INLINE words words_from_vec(vec x) {
    return (words)_mm512_cvttps_epi32(x);
}
INLINE words words_of_bits(vec x) {
    return (words)x;
}

INLINE words words_larger(words a, words b) {
    return (words)_mm512_max_epu32((__m512i)a, (__m512i)b);
}
INLINE uint32_t words_largest(words x) {
    return _mm512_reduce_max_epu32((__m512i)x);
}
INLINE uint32_t words_sum(words x) {
    return (uint32_t)_mm512_reduce_add_epi32((__m512i)x);
}

INLINE void words_store_bytes(int8_t *destination, words x) {
    _mm_storeu_si128((void *)destination, _mm512_cvtepi32_epi8((__m512i)x));
}

INLINE words dot_small(words sum, words weights, words x) {
    return (words)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)weights, (__m512i)x);
}
INLINE words dot_widen(words sum) {
    return sum;
}

#endif
