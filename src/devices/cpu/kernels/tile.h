/* The matmul microkernel. A tile of sums stays in registers while k runs; each step loads a row of
 * the packed right operand and broadcasts a word from each row of the left. */
#ifndef KEEL_DEVICES_CPU_KERNELS_TILE_H
#define KEEL_DEVICES_CPU_KERNELS_TILE_H

#include "devices/cpu/kernels/lanes.h"

INLINE vec multiply_add(bool paired, vec a, vec b, vec sum) {
#ifdef KEEL_VECTOR_PAIRS
    if (paired)
        return vec_fma_pairs(a, b, sum);
#endif
    return vec_fma(a, b, sum);
}

INLINE vec splat_word(const real *word) {
    real value;
    memcpy(&value, word, sizeof value);
    return vec_splat(value);
}

/* `last` is the count of columns in the last vector. */
INLINE void multiply_tile(bool paired, int rows, int vectors, const keel_strip *strip,
                          const real *b, real *c, int64_t last) {
    const real *a = strip->a;
    const int64_t a_stride = strip->a_stride, c_stride = strip->c_stride, words = strip->words;
    vec sums[TILE_ROWS][TILE_VECTORS];
#pragma GCC unroll 8
    for (int64_t row = 0; row < rows; row++) {
#pragma GCC unroll 4
        for (int64_t column = 0; column < vectors; column++) {
            sums[row][column] = vec_splat(0);
            __builtin_prefetch(c + row * c_stride + column * LANES, 1);
        }
    }
#pragma GCC unroll 2
    for (int64_t word = 0; word < words; word++, b += (int64_t)vectors * LANES) {
        vec right[TILE_VECTORS];
#pragma GCC unroll 4
        for (int64_t column = 0; column < vectors; column++)
            right[column] = vec_load(b + column * LANES);
#pragma GCC unroll 8
        for (int64_t row = 0; row < rows; row++) {
            vec left = splat_word(a + row * a_stride + word);
#pragma GCC unroll 4
            for (int64_t column = 0; column < vectors; column++)
                sums[row][column] = multiply_add(paired, left, right[column], sums[row][column]);
        }
    }
    const bool accumulate = strip->accumulate;
#pragma GCC unroll 8
    for (int64_t row = 0; row < rows; row++) {
#pragma GCC unroll 4
        for (int64_t column = 0; column < vectors; column++) {
            real *target = c + row * c_stride + column * LANES;
            int64_t lanes = column == vectors - 1 ? last : LANES;
            if (accumulate)
                sums[row][column] += load(target, lanes);
            store(target, sums[row][column], lanes);
        }
    }
}

/* The chains of tests here and below make the tile's shape a constant in each inlined copy. */
INLINE void multiply_rows(bool paired, int rows, const keel_strip *strip) {
    const int64_t panel_columns = (int64_t)TILE_VECTORS * LANES;
    const real *b = strip->b;
    real *c = strip->c;
    for (int64_t left = strip->columns; left > 0; left -= panel_columns) {
        int64_t columns = keel_smaller(left, panel_columns),
                vectors = keel_divide_up(columns, LANES);
        int64_t last = columns - (vectors - 1) * LANES;
        if (vectors == TILE_VECTORS)
            multiply_tile(paired, rows, TILE_VECTORS, strip, b, c, last);
        else if (TILE_VECTORS > 3 && vectors == 3)
            multiply_tile(paired, rows, 3, strip, b, c, last);
        else if (TILE_VECTORS > 2 && vectors == 2)
            multiply_tile(paired, rows, 2, strip, b, c, last);
        else
            multiply_tile(paired, rows, 1, strip, b, c, last);
        b += strip->words * vectors * LANES;
        c += columns;
    }
}

INLINE void multiply_strip(bool paired, const keel_strip *strip) {
    if (strip->rows == TILE_ROWS)
        multiply_rows(paired, TILE_ROWS, strip);
    else if (TILE_ROWS > 5 && strip->rows == 5)
        multiply_rows(paired, 5, strip);
    else if (TILE_ROWS > 4 && strip->rows == 4)
        multiply_rows(paired, 4, strip);
    else if (strip->rows == 3)
        multiply_rows(paired, 3, strip);
    else if (strip->rows == 2)
        multiply_rows(paired, 2, strip);
    else
        multiply_rows(paired, 1, strip);
}

static void multiply(const keel_strip *strip) {
    multiply_strip(false, strip);
}

#ifdef KEEL_VECTOR_PAIRS
static void multiply_pairs(const keel_strip *strip) {
    multiply_strip(true, strip);
}
#endif

#endif
