/* The matmul microkernel. A tile of sums stays in registers while k runs; each step loads a row of
 * the packed right operand and broadcasts a word from each row of the left. */
#ifndef KEEL_DEVICES_CPU_KERNELS_TILE_H
#define KEEL_DEVICES_CPU_KERNELS_TILE_H

#include "devices/cpu/kernels/fold.h"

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

INLINE void look_ahead(keel_lookahead *next) {
    int64_t offset = next->offset;
    for (int64_t line = 0; line < next->lines_at_once && next->runs_left > 0; line++) {
        __builtin_prefetch(next->run + offset, 0, 2);
        offset += KEEL_CACHE_LINE;
        if (offset >= next->run_bytes) {
            offset = 0;
            next->run += --next->runs_left > 0 ? next->run_step : 0;
        }
    }
    next->offset = offset;
}

enum {
    FETCHED_WORDS_AHEAD = 8
};

/* The widest vectors take the right operand from the second-level cache faster than Intel's
 * processors fetch it unasked. */
INLINE void fetch_ahead(const real *row, int vectors) {
    if (sizeof(vec) < KEEL_CACHE_LINE)
        return;
#pragma GCC unroll 4
    for (int64_t column = 0; column < vectors; column++)
        __builtin_prefetch(row + column * LANES);
}

/* Unrolled whole, so that every sum has a register of its own. */
#define EACH_SUM(...)                                                                              \
    _Pragma("GCC unroll 8") for (int64_t row = 0; row < rows; row++)                               \
        _Pragma("GCC unroll 4") for (int64_t column = 0; column < vectors; column++) __VA_ARGS__

/* `last` is the count of columns in the last vector. For a check, the sums are added to `total`. */
INLINE void multiply_tile(bool paired, int rows, int vectors, const keel_strip *strip,
                          const real *b, real *c, int64_t last, vec *total) {
    const real *a = strip->a;
    const int64_t a_stride = strip->a_stride, words = strip->words,
                  a_step = strip->a_step ? strip->a_step : 1;
    vec sums[TILE_ROWS][TILE_VECTORS];
    EACH_SUM(sums[row][column] = vec_splat(0),
             __builtin_prefetch(c + row * strip->c_stride + column * LANES, 1));
    const int64_t b_stride = strip->b_stride ? strip->b_stride : (int64_t)vectors * LANES;
    const int64_t stretch = strip->lookahead ? KEEL_LOOKAHEAD_WORDS : words;
    for (int64_t word = 0; word < words;) {
        if (strip->lookahead)
            look_ahead(strip->lookahead);
        const int64_t end = keel_smaller(word + stretch, words);
#pragma GCC unroll 2
        for (; word < end; word++, a += a_step, b += b_stride) {
            fetch_ahead(b + FETCHED_WORDS_AHEAD * b_stride, vectors);
            EACH_SUM(sums[row][column] =
                         multiply_add(paired, splat_word(a + row * a_stride),
                                      vec_load(b + column * LANES), sums[row][column]));
        }
    }
    const int64_t c_stride = strip->c_stride;
    if (strip->accumulate)
        EACH_SUM(sums[row][column] +=
                 load(c + row * c_stride + column * LANES, column == vectors - 1 ? last : LANES));
    EACH_SUM(store(c + row * c_stride + column * LANES, sums[row][column],
                   column == vectors - 1 ? last : LANES));
    if (strip->nonfinite) {
        vec chains[TILE_VECTORS] = {0};
        EACH_SUM(chains[column] += sums[row][column]);
        for (int column = 0; column < vectors; column++)
            *total += chains[column];
    }
}

/* The chains of tests here and below make the tile's shape a constant in each inlined copy. */
INLINE void multiply_rows(bool paired, int rows, const keel_strip *strip) {
    const int64_t panel_columns = (int64_t)TILE_VECTORS * LANES;
    const real *b = strip->b;
    real *c = strip->c;
    vec total = vec_splat(0);
    for (int64_t left = strip->columns; left > 0; left -= panel_columns) {
        int64_t columns = keel_smaller(left, panel_columns),
                vectors = keel_divide_up(columns, LANES);
        int64_t last = columns - (vectors - 1) * LANES;
        if (vectors == TILE_VECTORS)
            multiply_tile(paired, rows, TILE_VECTORS, strip, b, c, last, &total);
        else if (TILE_VECTORS > 3 && vectors == 3)
            multiply_tile(paired, rows, 3, strip, b, c, last, &total);
        else if (TILE_VECTORS > 2 && vectors == 2)
            multiply_tile(paired, rows, 2, strip, b, c, last, &total);
        else
            multiply_tile(paired, rows, 1, strip, b, c, last, &total);
        b += strip->b_stride ? columns : strip->words * vectors * LANES;
        c += columns;
    }
    /* The total of finite sums can overflow, so it only says when to look closely. */
    if (strip->nonfinite && !isfinite(vec_sum(total)))
        check_strip(strip);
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

#ifndef KEEL_VECTOR_PAIRS
static void multiply(const keel_strip *strip) {
    multiply_strip(false, strip);
}
#else
/* The build for AVX-512 alone has the same code. */
static void multiply(const keel_strip *strip) {
    keel_kernels_avx512.gemm->multiply(strip);
}

static void multiply_pairs(const keel_strip *strip) {
    multiply_strip(true, strip);
}
#endif

#endif
