/* The vector header for AVX2 with FMA and F16C. vector_scalar.h describes it. */
#ifndef KEEL_DEVICES_CPU_KERNELS_VECTOR_AVX2_H
#define KEEL_DEVICES_CPU_KERNELS_VECTOR_AVX2_H

#include <immintrin.h>
#include <stdbool.h>
#include <stdint.h>

typedef float real;
typedef __m256 vec;
typedef __m256 mask;

#define REAL_DTYPE KEEL_F32
#define INLINE static inline __attribute__((always_inline))

/* 12 sums, 2 loaded vectors and a broadcast fit the 16 registers. */
enum {
    LANES = 8,
    TILE_ROWS = 6,
    TILE_VECTORS = 2
};

INLINE __m256i first_lanes(int64_t count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)count),
                              _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

INLINE vec vec_splat(real value) {
    return _mm256_set1_ps(value);
}
INLINE vec vec_load(const real *source) {
    return _mm256_loadu_ps(source);
}
INLINE void vec_store(real *destination, vec x) {
    _mm256_storeu_ps(destination, x);
}
INLINE vec vec_load_first(const real *source, int64_t count) {
    return _mm256_maskload_ps(source, first_lanes(count));
}
INLINE void vec_store_first(real *destination, vec x, int64_t count) {
    _mm256_maskstore_ps(destination, first_lanes(count), x);
}

INLINE vec vec_load_bf16(const uint16_t *source) {
    return (vec)_mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)source)), 16);
}
INLINE vec vec_load_f16(const uint16_t *source) {
    return _mm256_cvtph_ps(_mm_loadu_si128((const void *)source));
}
INLINE vec vec_load_u8(const uint8_t *source) {
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)source)));
}

INLINE vec vec_round_bf16(vec x) {
    __m256i bits = (__m256i)x, odd = _mm256_srli_epi32(_mm256_slli_epi32(bits, 15), 31);
    vec rounded = (vec)_mm256_add_epi32(_mm256_add_epi32(bits, _mm256_set1_epi32(0x7FFF)), odd);
    vec quiet = (vec)_mm256_or_si256(bits, _mm256_set1_epi32(0x400000));
    return _mm256_and_ps(_mm256_blendv_ps(rounded, quiet, _mm256_cmp_ps(x, x, _CMP_UNORD_Q)),
                         (vec)_mm256_set1_epi32(-65536));
}
INLINE void vec_store_bf16(uint16_t *destination, vec x) {
    __m256i bits = _mm256_srli_epi32((__m256i)vec_round_bf16(x), 16);
    _mm_storeu_si128((void *)destination, _mm_packus_epi32(_mm256_castsi256_si128(bits),
                                                           _mm256_extracti128_si256(bits, 1)));
}
INLINE void vec_store_f16(uint16_t *destination, vec x) {
    _mm_storeu_si128((void *)destination, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}
INLINE vec vec_round_f16(vec x) {
    return _mm256_cvtph_ps(_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

INLINE vec vec_fma(vec a, vec b, vec c) {
    return _mm256_fmadd_ps(a, b, c);
}
#define vec_fma_into vec_fma_into
INLINE vec vec_fma_into(vec a, vec b, vec sum) {
    __asm__("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
}
INLINE vec vec_sqrt(vec x) {
    return _mm256_sqrt_ps(x);
}
INLINE vec vec_abs(vec x) {
    return _mm256_andnot_ps(_mm256_set1_ps(-0.0f), x);
}
INLINE vec vec_floor(vec x) {
    return _mm256_floor_ps(x);
}
INLINE vec vec_ceil(vec x) {
    return _mm256_ceil_ps(x);
}
INLINE vec vec_round(vec x) {
    return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT);
}
INLINE vec vec_trunc(vec x) {
    return _mm256_round_ps(x, _MM_FROUND_TO_ZERO);
}
INLINE vec vec_larger(vec a, vec b) {
    return _mm256_max_ps(a, b);
}
INLINE vec vec_smaller(vec a, vec b) {
    return _mm256_min_ps(a, b);
}

INLINE mask vec_less(vec a, vec b) {
    return _mm256_cmp_ps(a, b, _CMP_LT_OQ);
}
INLINE mask vec_less_equal(vec a, vec b) {
    return _mm256_cmp_ps(a, b, _CMP_LE_OQ);
}
INLINE mask vec_equal(vec a, vec b) {
    return _mm256_cmp_ps(a, b, _CMP_EQ_OQ);
}
INLINE bool vec_any(mask condition) {
    return _mm256_movemask_ps(condition) != 0;
}
INLINE vec vec_select(mask condition, vec a, vec b) {
    return _mm256_blendv_ps(b, a, condition);
}

INLINE real vec_sum(vec x) {
    __m128 four = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
    __m128 two = four + _mm_movehl_ps(four, four);
    return two[0] + two[1];
}
INLINE real vec_largest(vec x) {
    __m128 four = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
    return two[0] > two[1] ? two[0] : two[1];
}

/* The whole product of every other lane's bits, from the first, each in two lanes. */
#define KEEL_VECTOR_WIDE_PRODUCTS
INLINE vec vec_wide_products(vec x, uint32_t factor) {
    return (vec)_mm256_mul_epu32((__m256i)x, _mm256_set1_epi64x(factor));
}

INLINE vec vec_exchange(vec x, int bits) {
    if (__builtin_constant_p(bits) && (bits == 1 || bits == 2))
        return bits == 1 ? _mm256_permute_ps(x, 0xB1) : _mm256_permute_ps(x, 0x4E);
    return _mm256_permutevar8x32_ps(
        x, _mm256_xor_si256(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7), _mm256_set1_epi32(bits)));
}

/* First 4 x 4 blocks within each half of a register, then the 2 x 2 grid of halves. */
INLINE void vec_transpose(vec rows[LANES]) {
    vec blocks[LANES];
#pragma GCC unroll 2
    for (int i = 0; i < LANES; i += 4) {
        vec low01 = _mm256_unpacklo_ps(rows[i], rows[i + 1]),
            high01 = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
        vec low23 = _mm256_unpacklo_ps(rows[i + 2], rows[i + 3]),
            high23 = _mm256_unpackhi_ps(rows[i + 2], rows[i + 3]);
        blocks[i] = _mm256_shuffle_ps(low01, low23, 0x44);
        blocks[i + 1] = _mm256_shuffle_ps(low01, low23, 0xEE);
        blocks[i + 2] = _mm256_shuffle_ps(high01, high23, 0x44);
        blocks[i + 3] = _mm256_shuffle_ps(high01, high23, 0xEE);
    }
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        rows[i] = _mm256_permute2f128_ps(blocks[i], blocks[i + 4], 0x20);
        rows[i + 4] = _mm256_permute2f128_ps(blocks[i], blocks[i + 4], 0x31);
    }
}

#endif
