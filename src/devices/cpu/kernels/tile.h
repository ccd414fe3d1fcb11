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
    return vec_fma_into(a, b, sum);
}

INLINE vec splat_word(const real *word) {
    real value;
    memcpy(&value, word, sizeof value);
    return vec_splat(value);
}

INLINE void look_ahead(keel_lookahead *next) {
    for (int64_t bytes = next->lines_at_once * KEEL_CACHE_LINE; bytes > 0 && next->runs_left > 0;) {
        int64_t offset = next->offset, end = keel_smaller(offset + bytes, next->run_bytes);
        for (const char *run = next->run; offset < end; offset += KEEL_CACHE_LINE)
            __builtin_prefetch(run + offset, 0, 2);
        bytes -= offset - next->offset;
        next->offset = offset < next->run_bytes ? offset : 0;
        if (offset >= next->run_bytes && --next->runs_left > 0)
            next->run += next->run_step;
    }
}

/* AVX2's tile takes six cycles for a word, so each further instruction in its loop counts, and its
 * processors have the smallest caches. The blocks along k set the order of a sum, so they follow
 * from the instruction set, and not from the caches of the processor at hand. */
enum {
    IS_AVX2 = LANES == 8,
    FETCHED_WORDS_AHEAD = 8,
    WORDS_AT_ONCE = IS_AVX2 ? 16 : 4,
    BLOCK_WORDS = IS_AVX2 ? 384 : 512,
    UNPACKED_ROWS = IS_AVX2 ? 36 : 384,
    LOOKAHEAD_WORDS = IS_AVX2 ? 128 : 32
};

/* The widest vectors take the right operand from the second-level cache faster than Intel's
 * processors fetch it unasked. */
INLINE void fetch_ahead(const real *row, int64_t vectors) {
    if (sizeof(vec) < KEEL_CACHE_LINE)
        return;
#pragma GCC unroll 4
    for (int64_t column = 0; column < vectors; column++)
        __builtin_prefetch(row + column * LANES);
}

/* Unrolled whole, so that every sum has a register of its own. */
#define EACH_SUM(...)                                                                              \
    _Pragma("GCC unroll 8") for (int64_t row = 0; row < form.rows; row++)                          \
        _Pragma("GCC unroll 4") for (int64_t column = 0; column < form.vectors; column++)          \
            __VA_ARGS__

/* Hides a value's origin. A compiler would work out every address of a tile ahead of the loop, and
 * then lack the registers to keep them. */
#define FORGET(value) __asm__("" : "+r"(value))

/* What is constant in each inlined copy. */
typedef struct tile_form {
    bool paired;
    int64_t rows, vectors;
    bool is_whole;  /* it has all its columns, and its loop is unrolled */
    bool is_packed; /* its right operand is known to be */
    bool is_turned; /* the left one is known to have adjacent rows, and else adjacent words */
} tile_form;

typedef struct tile_place {
    const real *a, *b;
    int64_t a_stride, a_step, b_stride;
} tile_place;

INLINE void add_words(tile_form form, int64_t words, tile_place *at,
                      vec sums[TILE_ROWS][TILE_VECTORS]) {
    const real *rows[TILE_ROWS];
    FORGET(at->a);
    FORGET(at->b);
    EACH_BELOW(row, form.rows) {
        rows[row] = row == 0 ? at->a : rows[row - 1] + at->a_stride;
        if (words > 1 && !form.is_turned)
            FORGET(rows[row]);
    }
    EACH_BELOW(word, words) {
        fetch_ahead(at->b + FETCHED_WORDS_AHEAD * at->b_stride, form.vectors);
        EACH_SUM(sums[row][column] = multiply_add(
                     form.paired, splat_word(form.is_turned ? at->a + row : rows[row] + word),
                     vec_load(at->b + column * LANES), sums[row][column]));
        at->a += at->a_step;
        at->b += at->b_stride;
        if (form.is_turned)
            FORGET(at->a);
        if (!form.is_packed)
            FORGET(at->b);
    }
}

/* `last` is the count of columns in the last vector. For a check, the sums are added to `total`.
 * The words of `coming` are fetched. */
INLINE void multiply_tile(tile_form form, const keel_strip *strip, const real *b, real *c,
                          int64_t last, const real *coming, vec *total) {
    tile_place at = {
        .a = strip->a,
        .b = b,
        .a_stride = form.is_turned ? 1 : strip->a_stride,
        .a_step = (form.is_whole && !form.is_turned) || !strip->a_step ? 1 : strip->a_step,
        .b_stride = form.is_packed || !strip->b_stride ? form.vectors * LANES : strip->b_stride};
    vec sums[TILE_ROWS][TILE_VECTORS];
    real *line = c;
    EACH_SUM({
        sums[row][column] = vec_splat(0);
        if (column * (int64_t)sizeof(vec) % KEEL_CACHE_LINE == 0)
            __builtin_prefetch(line + column * LANES, 1);
        line += column == form.vectors - 1 ? strip->c_stride : 0;
        FORGET(line);
    });
    for (int64_t left = strip->words; left > 0;) {
        int64_t words = left;
        if (strip->lookahead && strip->lookahead->runs_left > 0) {
            look_ahead(strip->lookahead);
            words = keel_smaller(left, LOOKAHEAD_WORDS);
        }
        left -= words;
        for (; form.is_whole && words >= WORDS_AT_ONCE; words -= WORDS_AT_ONCE) {
            if (!form.is_turned)
                __builtin_prefetch(coming, 0, 2);
            coming += WORDS_AT_ONCE;
            add_words(form, WORDS_AT_ONCE, &at, sums);
        }
        for (; words > 0; words--)
            add_words(form, 1, &at, sums);
    }
    const bool accumulates = strip->accumulate;
    const int64_t c_stride = strip->c_stride;
    EACH_SUM({
        int64_t lanes = column == form.vectors - 1 ? last : LANES;
        if (accumulates)
            sums[row][column] += load(c + column * LANES, lanes);
        store(c + column * LANES, sums[row][column], lanes);
        c += column == form.vectors - 1 ? c_stride : 0;
        FORGET(c);
    });
    if (strip->nonfinite) {
        vec chains[TILE_VECTORS] = {0};
        EACH_SUM(chains[column] += sums[row][column]);
        for (int column = 0; column < form.vectors; column++)
            *total += chains[column];
    }
}

/* The total of finite sums can overflow, so it only says when to look closely. */
INLINE void check_total(const keel_strip *strip, int64_t columns, vec total) {
    if (strip->nonfinite && !isfinite(vec_sum(total)))
        check_strip(strip, columns);
}

/* Each panel fetches one row of the strip below. */
INLINE void multiply_panels(tile_form form, const keel_strip *strip) {
    vec total = vec_splat(0);
    const int64_t width = form.vectors * LANES;
    for (int64_t panel = 0; panel < strip->columns / width; panel++) {
        const real *b =
            (const real *)strip->b + panel * width * (strip->b_stride ? 1 : strip->words);
        int64_t row = panel < strip->rows_below ? form.rows + panel : 0;
        multiply_tile(form, strip, b, (real *)strip->c + panel * width, LANES,
                      (const real *)strip->a + row * strip->a_stride, &total);
    }
    check_total(strip, strip->columns / width * width, total);
}

/* The tiles that nearly all the time is spent in. Returns the columns that it has done. */
INLINE int64_t multiply_whole_panels(bool paired, int64_t rows, const keel_strip *strip) {
    if (strip->a_step == 0 && strip->b_stride == 0)
        multiply_panels((tile_form){paired, rows, TILE_VECTORS, true, .is_packed = true}, strip);
    else if (strip->a_step == 0 && !paired)
        multiply_panels((tile_form){paired, rows, TILE_VECTORS, true}, strip);
    else if (strip->a_stride == 1 && !paired)
        multiply_panels((tile_form){paired, rows, TILE_VECTORS, true, .is_turned = true}, strip);
    else
        return 0;
    return strip->columns - strip->columns % ((int64_t)TILE_VECTORS * LANES);
}

/* The chains of tests here and below make the tile's shape a constant in each inlined copy. */
INLINE void multiply_rows(bool paired, int64_t rows, const keel_strip *strip, int64_t first) {
    vec total = vec_splat(0);
    for (; first < strip->columns; first += (int64_t)TILE_VECTORS * LANES) {
        const real *b = (const real *)strip->b + first * (strip->b_stride ? 1 : strip->words);
        real *c = (real *)strip->c + first;
        int64_t columns = keel_smaller(strip->columns - first, (int64_t)TILE_VECTORS * LANES),
                vectors = keel_divide_up(columns, LANES), last = columns - (vectors - 1) * LANES;
        if (vectors == TILE_VECTORS)
            multiply_tile((tile_form){paired, rows, TILE_VECTORS}, strip, b, c, last, b, &total);
        else if (TILE_VECTORS > 3 && vectors == 3)
            multiply_tile((tile_form){paired, rows, 3}, strip, b, c, last, b, &total);
        else if (TILE_VECTORS > 2 && vectors == 2)
            multiply_tile((tile_form){paired, rows, 2}, strip, b, c, last, b, &total);
        else
            multiply_tile((tile_form){paired, rows, 1}, strip, b, c, last, b, &total);
    }
    check_total(strip, strip->columns, total);
}

INLINE void multiply_rest(bool paired, const keel_strip *strip, int64_t first) {
    if (strip->rows == TILE_ROWS)
        multiply_rows(paired, TILE_ROWS, strip, first);
    else if (TILE_ROWS > 5 && strip->rows == 5)
        multiply_rows(paired, 5, strip, first);
    else if (TILE_ROWS > 4 && strip->rows == 4)
        multiply_rows(paired, 4, strip, first);
    else if (strip->rows == 3)
        multiply_rows(paired, 3, strip, first);
    else if (strip->rows == 2)
        multiply_rows(paired, 2, strip, first);
    else
        multiply_rows(paired, 1, strip, first);
}

#ifdef KEEL_VECTOR_PAIRS
#define IS_PAIRED true
#else
#define IS_PAIRED false
#endif

/* Apart, so that its many copies take no registers from the whole panels. */
static __attribute__((noinline)) void multiply_edge(const keel_strip *strip, int64_t first) {
    multiply_rest(IS_PAIRED, strip, first);
}

static void multiply_words(const keel_strip *strip) {
    int64_t done = LANES == 1                 ? 0
                   : strip->rows == TILE_ROWS ? multiply_whole_panels(IS_PAIRED, TILE_ROWS, strip)
                   : strip->rows == TILE_ROWS - 1
                       ? multiply_whole_panels(IS_PAIRED, TILE_ROWS - 1, strip)
                       : 0;
    if (done < strip->columns)
        multiply_edge(strip, done);
}

#ifdef KEEL_VECTOR_PAIRS
/* The build for AVX-512 alone has that code. */
static void multiply_reals(const keel_strip *strip) {
    keel_kernels_avx512.gemm->multiply(strip);
}
#else
#define multiply_reals multiply_words
#endif

#endif
