/* Contiguous reals to and from the narrower dtypes. */
#ifndef KEEL_DEVICES_CPU_KERNELS_CONVERT_H
#define KEEL_DEVICES_CPU_KERNELS_CONVERT_H

#include "devices/cpu/kernels/lanes.h"

INLINE vec load_as(const void *source, keel_dtype dtype) {
    if (dtype == KEEL_BF16)
        return vec_load_bf16(source);
    if (dtype == KEEL_F16)
        return vec_load_f16(source);
    return dtype == REAL_DTYPE ? vec_load(source) : vec_load_u8(source);
}

/* Up to LANES of them. With `padded`, zeros fill the rest of the destination. */
INLINE void copy_halves(uint16_t *destination, const uint16_t *source, int64_t count, bool padded) {
#ifdef __AVX512BW__
    __m256i halves = _mm256_maskz_loadu_epi16(first_lanes(count), source);
    _mm256_mask_storeu_epi16(destination, first_lanes(padded ? LANES : count), halves);
#else
    for (int lane = 0; lane < (padded ? LANES : count); lane++)
        destination[lane] = lane < count ? source[lane] : 0;
#endif
}

INLINE vec load_few_halves(const void *source, keel_dtype dtype, int64_t count) {
    uint16_t halves[LANES];
    copy_halves(halves, source, count, true);
    return load_as(halves, dtype);
}

INLINE void store_few_halves(void *destination, keel_dtype dtype, vec x, int64_t count) {
    uint16_t halves[LANES];
    if (dtype == KEEL_BF16)
        vec_store_bf16(halves, x);
    else
        vec_store_f16(halves, x);
    copy_halves(destination, halves, count, false);
}

/* A last partial vector overlaps the one before it, so these two need at least LANES elements. */
INLINE void widen_from(keel_dtype dtype, real *reals, const char *source, int64_t count) {
    int64_t bytes = keel_element_bytes(dtype), last = count - LANES;
    for (int64_t i = 0; i < last; i += LANES)
        vec_store(reals + i, load_as(source + i * bytes, dtype));
    vec_store(reals + last, load_as(source + last * bytes, dtype));
}

INLINE void narrow_with(void (*store_half)(uint16_t *, vec), uint16_t *destination,
                        const real *reals, int64_t count) {
    int64_t last = count - LANES;
    for (int64_t i = 0; i < last; i += LANES)
        store_half(destination + i, vec_load(reals + i));
    store_half(destination + last, vec_load(reals + last));
}

static void widen(void *reals, const void *source, keel_dtype dtype, int64_t count) {
    if (count < LANES && (dtype == KEEL_BF16 || dtype == KEEL_F16))
        vec_store_first(reals, load_few_halves(source, dtype, count), count);
    else if (count < LANES)
        keel_convert(reals, REAL_DTYPE, 1, source, dtype, 1, count);
    else if (dtype == KEEL_BF16)
        widen_from(KEEL_BF16, reals, source, count);
    else if (dtype == KEEL_F16)
        widen_from(KEEL_F16, reals, source, count);
    else
        widen_from(KEEL_U8, reals, source, count);
}

static void narrow_to_bool(uint8_t *restrict destination, const real *restrict reals,
                           int64_t count) {
    for (int64_t i = 0; i < count; i++)
        destination[i] = reals[i] != 0;
}

static void narrow(void *destination, keel_dtype dtype, const void *reals, int64_t count) {
    if (dtype == KEEL_BOOL)
        narrow_to_bool(destination, reals, count);
    else if (count < LANES)
        store_few_halves(destination, dtype, vec_load_first(reals, count), count);
    else if (dtype == KEEL_BF16)
        narrow_with(vec_store_bf16, destination, reals, count);
    else
        narrow_with(vec_store_f16, destination, reals, count);
}

static void fill(void *reals, const void *value, int64_t count) {
    vec repeated = vec_splat(*(const real *)value);
    EACH_VECTOR(count, store((real *)reals + i, repeated, lanes));
}

#endif
