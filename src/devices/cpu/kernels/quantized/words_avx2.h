/* Integer vectors for AVX2. words_scalar.h describes them. */
#ifndef KEEL_DEVICES_CPU_KERNELS_QUANTIZED_WORDS_AVX2_H
#define KEEL_DEVICES_CPU_KERNELS_QUANTIZED_WORDS_AVX2_H

#include "devices/cpu/kernels/vector_avx2.h"

typedef uint32_t words __attribute__((vector_size(32)));

#define KEEL_SIGNED_WEIGHTS

/* The 8 integer sums have registers. Those in floats change once in a run, and wait in memory. */
enum {
    WORD_TILE_ROWS = 4,
    WORD_TILE_VECTORS = 2,
    HAS_NARROW_SUMS = true
};

INLINE words words_splat(uint32_t word) {
    return (words)_mm256_set1_epi32((int)word);
}

INLINE vec vec_from_words(words x) {
    return _mm256_cvtepi32_ps((__m256i)x);
}
INLINE words words_from_vec(vec x) {
    return (words)_mm256_cvttps_epi32(x);
}
INLINE words words_of_bits(vec x) {
    return (words)x;
}

INLINE __m128i low_half(words x) {
    return _mm256_castsi256_si128((__m256i)x);
}
INLINE __m128i high_half(words x) {
    return _mm256_extracti128_si256((__m256i)x, 1);
}

INLINE words words_larger(words a, words b) {
    return (words)_mm256_max_epu32((__m256i)a, (__m256i)b);
}
INLINE uint32_t words_largest(words x) {
    __m128i four = _mm_max_epu32(low_half(x), high_half(x));
    __m128i two = _mm_max_epu32(four, _mm_unpackhi_epi64(four, four));
    return (uint32_t)_mm_cvtsi128_si32(_mm_max_epu32(two, _mm_srli_epi64(two, 32)));
}
INLINE uint32_t words_sum(words x) {
    __m128i four = _mm_add_epi32(low_half(x), high_half(x));
    __m128i two = _mm_add_epi32(four, _mm_unpackhi_epi64(four, four));
    return (uint32_t)_mm_cvtsi128_si32(_mm_add_epi32(two, _mm_srli_epi64(two, 32)));
}

INLINE void words_store_bytes(int8_t *destination, words x) {
    __m128i narrow = _mm_packs_epi32(low_half(x), high_half(x));
    _mm_storel_epi64((void *)destination, _mm_packs_epi16(narrow, narrow));
}

/* Compilers would regroup a chain of integer sums, and spill all its terms. */
INLINE words in_order(words sum) {
    __asm__("" : "+x"(sum));
    return sum;
}

INLINE words dot_small(words sum, words weights, words x) {
    return in_order(
        (words)_mm256_add_epi16((__m256i)sum, _mm256_maddubs_epi16((__m256i)weights, (__m256i)x)));
}
INLINE words dot_widen(words sum) {
    return (words)_mm256_madd_epi16((__m256i)sum, _mm256_set1_epi16(1));
}

/* The instruction takes one unsigned operand, so the weights' signs move over to x. */
INLINE words dot_signed(words sum, words weights, words x) {
    __m256i pairs = _mm256_maddubs_epi16(_mm256_abs_epi8((__m256i)weights),
                                         _mm256_sign_epi8((__m256i)x, (__m256i)weights));
    return in_order(sum + dot_widen((words)pairs));
}

#endif
