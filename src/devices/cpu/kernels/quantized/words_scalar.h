/* The header of integer vectors with one lane: the reference. Every other offers what it does.
 *
 * Each lane of `words` is 32 bits: an integer, or four bytes of one row of a weight. The operators
 * of C work on it as on uint32_t. */
#ifndef KEEL_DEVICES_CPU_KERNELS_QUANTIZED_WORDS_SCALAR_H
#define KEEL_DEVICES_CPU_KERNELS_QUANTIZED_WORDS_SCALAR_H

#include "devices/cpu/kernels/vector_scalar.h"

typedef uint32_t words;

/* Defined where dot_signed exists. Elsewhere signed weights are moved up by 128. */
#define KEEL_SIGNED_WEIGHTS

enum {
    WORD_TILE_ROWS = 2,
    WORD_TILE_VECTORS = 1,
    /* Whether dot_small keeps two sums of 16 bits in a lane, which dot_widen then adds. */
    HAS_NARROW_SUMS = false
};

INLINE words words_splat(uint32_t word) {
    return word;
}

/* Between floats and signed integers, by value; and the bits of floats. */
INLINE vec vec_from_words(words x) {
    return (float)(int32_t)x;
}
INLINE words words_from_vec(vec x) {
    return (uint32_t)(int32_t)x;
}
INLINE words words_of_bits(vec x) {
    return keel_float_bits(x);
}

/* The first is unsigned. */
INLINE words words_larger(words a, words b) {
    return a > b ? a : b;
}
INLINE uint32_t words_largest(words x) {
    return x;
}
INLINE uint32_t words_sum(words x) {
    return x;
}

/* Each lane, which is from -127 to 127, as a byte. */
INLINE void words_store_bytes(int8_t *destination, words x) {
    *destination = (int8_t)x;
}

/* Each adds the four products of a lane's bytes. Those of `x` are signed, and not -128. The second
 * takes weights from 0 to 63, or without KEEL_SIGNED_WEIGHTS to 255. */
INLINE words dot_signed(words sum, words weights, words x) {
    for (int shift = 0; shift < 32; shift += 8)
        sum += (uint32_t)((int8_t)(weights >> shift) * (int8_t)(x >> shift));
    return sum;
}
INLINE words dot_small(words sum, words weights, words x) {
    return dot_signed(sum, weights, x);
}
INLINE words dot_widen(words sum) {
    return sum;
}

#endif
