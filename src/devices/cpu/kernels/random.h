/* The words of a random stream, as base/philox.h defines them. */
#ifndef KEEL_DEVICES_CPU_KERNELS_RANDOM_H
#define KEEL_DEVICES_CPU_KERNELS_RANDOM_H

#include "base/philox.h"
#include "devices/cpu/kernels/lanes.h"

#ifdef KEEL_VECTOR_WIDE_PRODUCTS
typedef uint64_t wide __attribute__((vector_size(sizeof(vec))));

#define FOR_BOTH(...) _Pragma("GCC unroll 2") for (int odd = 0; odd < 2; odd++) __VA_ARGS__

/* Compilers turn the plain loop into products of 64 bits, which take four times as long. Here each
 * word lies in the low half of a wide lane, and the high half does not matter. The even and the odd
 * counters go through the rounds together, so that neither waits for its own products. */
INLINE void run_philox(const wide *keys, uint64_t stream, wide evens, uint32_t *words) {
    const wide zero = {0};
    wide a[2] = {evens, evens + 1}, b[2] = {evens >> 32, evens >> 32},
         c[2] = {zero + stream, zero + stream}, d[2] = {c[0] >> 32, c[0] >> 32};
#pragma GCC unroll 10
    for (int64_t round = 0; round < KEEL_PHILOX_ROUNDS; round++) {
        wide of_a[2], of_c[2];
        FOR_BOTH(of_a[odd] = (wide)vec_wide_products((vec)a[odd], KEEL_PHILOX_FIRST_FACTOR),
                 of_c[odd] = (wide)vec_wide_products((vec)c[odd], KEEL_PHILOX_SECOND_FACTOR));
        FOR_BOTH(a[odd] = of_c[odd] >> 32 ^ (b[odd] ^ keys[2 * round]), b[odd] = of_c[odd],
                 c[odd] = of_a[odd] >> 32 ^ (d[odd] ^ keys[2 * round + 1]), d[odd] = of_a[odd]);
    }
    const wide *state[] = {a, b, c, d};
#pragma GCC unroll 4
    for (int64_t i = 0; i < 4; i++) {
        wide both = (state[i][0] & UINT32_MAX) | state[i][1] << 32;
        memcpy(words + i * KEEL_PHILOX_LANES, &both, sizeof both);
    }
}

/* `groups` groups of words, whose numbers are `step` apart. */
static __attribute__((noinline)) void draw_groups(uint32_t *words, uint64_t seed, uint64_t stream,
                                                  uint64_t first, uint64_t step, int64_t groups) {
    static const uint64_t offsets[KEEL_MAX_LANES / 2] = {0, 2, 4, 6, 8, 10, 12, 14};
    wide keys[2 * KEEL_PHILOX_ROUNDS], evens;
    memcpy(&evens, offsets, sizeof evens);
    keys[0] = (wide){0} + seed;
    keys[1] = keys[0] >> 32;
    for (int i = 2; i < 2 * KEEL_PHILOX_ROUNDS; i += 2) {
        keys[i] = keys[i - 2] + KEEL_PHILOX_LOW_STEP;
        keys[i + 1] = keys[i - 1] + KEEL_PHILOX_HIGH_STEP;
    }
    for (; groups > 0; groups--, first += step, words += KEEL_PHILOX_WORDS)
#pragma GCC unroll 1
        for (uint64_t lane = 0; lane < KEEL_PHILOX_LANES; lane += LANES)
            run_philox(keys, stream, evens + (first * KEEL_PHILOX_LANES + lane), words + lane);
}
#else
static __attribute__((noinline)) void draw_groups(uint32_t *words, uint64_t seed, uint64_t stream,
                                                  uint64_t first, uint64_t step, int64_t groups) {
    for (; groups > 0; groups--, first += step, words += KEEL_PHILOX_WORDS)
        keel_philox(seed, stream, first * KEEL_PHILOX_LANES, words);
}
#endif

static void random_words(uint32_t *words, uint64_t seed, uint64_t stream, uint64_t first,
                         int64_t groups) {
    draw_groups(words, seed, stream, first, 1, groups);
}

#endif
