/* The vector header for AVX-512 F, BW, DQ and VL. vector_scalar.h describes it. */
#ifndef KEEL_DEVICES_CPU_KERNELS_VECTOR_AVX512_H
#define KEEL_DEVICES_CPU_KERNELS_VECTOR_AVX512_H

#include <immintrin.h>
#include <stdbool.h>
#include <stdint.h>

typedef float real;
typedef __m512 vec;
typedef __mmask16 mask;

#define REAL_DTYPE KEEL_F32
#define INLINE static inline __attribute__((always_inline))

/* 24 sums, 4 loaded vectors and a broadcast fit the 32 registers, at 10 loads to 24 FMAs. */
enum {
    LANES = 16,
    TILE_ROWS = 6,
    TILE_VECTORS = 4
};

INLINE mask first_lanes(int64_t count) {
    return (mask)((1u << count) - 1);
}

INLINE vec vec_splat(real value) {
    return _mm512_set1_ps(value);
}
INLINE vec vec_load(const real *source) {
    return _mm512_loadu_ps(source);
}
INLINE void vec_store(real *destination, vec x) {
    _mm512_storeu_ps(destination, x);
}
INLINE vec vec_load_first(const real *source, int64_t count) {
    return _mm512_maskz_loadu_ps(first_lanes(count), source);
}
INLINE void vec_store_first(real *destination, vec x, int64_t count) {
    _mm512_mask_storeu_ps(destination, first_lanes(count), x);
}

INLINE vec vec_load_bf16(const uint16_t *source) {
    return (vec)_mm512_slli_epi32(_mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)source)),
                                  16);
}
INLINE vec vec_load_f16(const uint16_t *source) {
    return _mm512_cvtph_ps(_mm256_loadu_si256((const void *)source));
}
INLINE vec vec_load_u8(const uint8_t *source) {
    return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)source)));
}

#ifdef __AVX512BF16__
INLINE vec vec_round_bf16(vec x) {
    return (vec)_mm512_slli_epi32(_mm512_cvtepu16_epi32((__m256i)_mm512_cvtneps_pbh(x)), 16);
}
INLINE void vec_store_bf16(uint16_t *destination, vec x) {
    _mm256_storeu_si256((void *)destination, (__m256i)_mm512_cvtneps_pbh(x));
}
#else
INLINE vec vec_round_bf16(vec x) {
    __m512i bits = (__m512i)x, odd = _mm512_srli_epi32(_mm512_slli_epi32(bits, 15), 31);
    __m512i rounded = _mm512_add_epi32(_mm512_add_epi32(bits, _mm512_set1_epi32(0x7FFF)), odd);
    rounded = _mm512_mask_or_epi32(rounded, _mm512_cmp_ps_mask(x, x, _CMP_UNORD_Q), bits,
                                   _mm512_set1_epi32(0x400000));
    return (vec)_mm512_and_si512(rounded, _mm512_set1_epi32(-65536));
}
INLINE void vec_store_bf16(uint16_t *destination, vec x) {
    _mm256_storeu_si256((void *)destination,
                        _mm512_cvtepi32_epi16(_mm512_srli_epi32((__m512i)vec_round_bf16(x), 16)));
}
#endif

INLINE void vec_store_f16(uint16_t *destination, vec x) {
    _mm256_storeu_si256((void *)destination,
                        _mm512_maskz_cvtps_ph(0xFFFF, x, _MM_FROUND_TO_NEAREST_INT));
}
INLINE vec vec_round_f16(vec x) {
    return _mm512_cvtph_ps(_mm512_maskz_cvtps_ph(0xFFFF, x, _MM_FROUND_TO_NEAREST_INT));
}

INLINE vec vec_fma(vec a, vec b, vec c) {
    return _mm512_fmadd_ps(a, b, c);
}
#define vec_fma_into vec_fma_into
INLINE vec vec_fma_into(vec a, vec b, vec sum) {
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}
INLINE vec vec_sqrt(vec x) {
    return _mm512_sqrt_ps(x);
}
INLINE vec vec_abs(vec x) {
    return _mm512_abs_ps(x);
}
INLINE vec vec_floor(vec x) {
    return _mm512_floor_ps(x);
}
INLINE vec vec_ceil(vec x) {
    return _mm512_ceil_ps(x);
}
INLINE vec vec_round(vec x) {
    return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT);
}
INLINE vec vec_trunc(vec x) {
    return _mm512_roundscale_ps(x, _MM_FROUND_TO_ZERO);
}
INLINE vec vec_larger(vec a, vec b) {
    return _mm512_max_ps(a, b);
}
INLINE vec vec_smaller(vec a, vec b) {
    return _mm512_min_ps(a, b);
}

INLINE mask vec_less(vec a, vec b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ);
}
INLINE mask vec_less_equal(vec a, vec b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ);
}
INLINE mask vec_equal(vec a, vec b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ);
}
INLINE bool vec_any(mask condition) {
    return condition != 0;
}
INLINE vec vec_select(mask condition, vec a, vec b) {
    return _mm512_mask_blend_ps(condition, b, a);
}

INLINE real vec_sum(vec x) {
    return _mm512_reduce_add_ps(x);
}
INLINE real vec_largest(vec x) {
    return _mm512_reduce_max_ps(x);
}

/* The whole product of every other lane's bits, from the first, each in two lanes. */
#define KEEL_VECTOR_WIDE_PRODUCTS
INLINE vec vec_wide_products(vec x, uint32_t factor) {
    return (vec)_mm512_mul_epu32((__m512i)x, _mm512_set1_epi64(factor));
}

INLINE vec vec_exchange(vec x, int bits) {
    __m512i lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    return _mm512_permutexvar_ps(_mm512_xor_si512(lanes, _mm512_set1_epi32(bits)), x);
}

/* First 4 x 4 blocks within each quarter of a register, then the 4 x 4 grid of quarters. */
INLINE void vec_transpose(vec rows[LANES]) {
    vec blocks[LANES];
#pragma GCC unroll 4
    for (int i = 0; i < LANES; i += 4) {
        vec low01 = _mm512_unpacklo_ps(rows[i], rows[i + 1]),
            high01 = _mm512_unpackhi_ps(rows[i], rows[i + 1]);
        vec low23 = _mm512_unpacklo_ps(rows[i + 2], rows[i + 3]),
            high23 = _mm512_unpackhi_ps(rows[i + 2], rows[i + 3]);
        blocks[i] = _mm512_shuffle_ps(low01, low23, 0x44);
        blocks[i + 1] = _mm512_shuffle_ps(low01, low23, 0xEE);
        blocks[i + 2] = _mm512_shuffle_ps(high01, high23, 0x44);
        blocks[i + 3] = _mm512_shuffle_ps(high01, high23, 0xEE);
    }
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        vec even_top = _mm512_shuffle_f32x4(blocks[i], blocks[i + 4], 0x88),
            odd_top = _mm512_shuffle_f32x4(blocks[i], blocks[i + 4], 0xDD);
        vec even_bottom = _mm512_shuffle_f32x4(blocks[i + 8], blocks[i + 12], 0x88),
            odd_bottom = _mm512_shuffle_f32x4(blocks[i + 8], blocks[i + 12], 0xDD);
        rows[i] = _mm512_shuffle_f32x4(even_top, even_bottom, 0x88);
        rows[i + 4] = _mm512_shuffle_f32x4(odd_top, odd_bottom, 0x88);
        rows[i + 8] = _mm512_shuffle_f32x4(even_top, even_bottom, 0xDD);
        rows[i + 12] = _mm512_shuffle_f32x4(odd_top, odd_bottom, 0xDD);
    }
}

#ifdef __AVX512BF16__
/* Here a vec carries sixteen pairs of bf16, and the product of two pairs is the sum of two. */
#define KEEL_VECTOR_PAIRS

INLINE vec vec_fma_pairs(vec a, vec b, vec sum) {
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
}

/* The 32 values in order, two to a pair. */
INLINE vec vec_pair_neighbours(vec first, vec second) {
    return (vec)_mm512_cvtne2ps_pbh(second, first);
}

/* Reorders 32 bf16 so that value i pairs with value i + 16. */
INLINE vec vec_interleave_halves(vec halves) {
    static const uint16_t order[32] = {0,  16, 1,  17, 2,  18, 3,  19, 4,  20, 5,
                                       21, 6,  22, 7,  23, 8,  24, 9,  25, 10, 26,
                                       11, 27, 12, 28, 13, 29, 14, 30, 15, 31};
    return (vec)_mm512_permutexvar_epi16(_mm512_loadu_si512(order), (__m512i)halves);
}

/* Sixteen bf16 from each address. */
INLINE vec vec_load_halves(const uint16_t *first, const uint16_t *second) {
    return (vec)_mm512_inserti64x4(_mm512_castsi256_si512(_mm256_loadu_si256((const void *)first)),
                                   _mm256_loadu_si256((const void *)second), 1);
}
#endif

#endif
