/* Packing the operands of a product, a square of LANES x LANES words at a time.
 *
 * A square is loaded along whichever axis is contiguous in the source, and transposed in registers
 * if the destination wants the other. With `paired`, a word is two bf16 along k. */
#ifndef KEEL_DEVICES_CPU_KERNELS_PACK_H
#define KEEL_DEVICES_CPU_KERNELS_PACK_H

#include "devices/cpu/kernels/panel.h"

/* Words along k, at one position of the width. `left` is the depth that remains. */
INLINE vec words_along(reading how, bool paired, bool whole, const keel_panel *panel,
                       const char *source, int64_t left) {
    int64_t stride = how == READ_ANY ? panel->depth_stride : 1;
#ifdef KEEL_VECTOR_PAIRS
    const char *next = source + LANES * stride * reading_bytes(how, panel);
    if (paired && whole && how == READ_BF16)
        return vec_load((const real *)source);
    if (paired && whole && how == READ_REAL_AS_BF16)
        return vec_pair_neighbours(load_as(source, REAL_DTYPE), load_as(next, REAL_DTYPE));
    if (paired)
        return vec_pair_neighbours(read_some(panel, source, stride, left),
                                   read_some(panel, next, stride, left - LANES));
#endif
    return whole ? read_vector(how, panel, source, stride) : read_some(panel, source, stride, left);
}

/* Words across the width, at one position of k. `count` is the width that remains. */
INLINE vec words_across(reading how, bool paired, bool whole, const keel_panel *panel,
                        const char *source, int64_t count, int64_t left) {
    int64_t stride = how == READ_ANY ? panel->width_stride : 1;
#ifdef KEEL_VECTOR_PAIRS
    const char *next = source + panel->depth_stride * reading_bytes(how, panel);
    if (paired && whole && how == READ_BF16)
        return vec_interleave_halves(
            vec_load_halves((const uint16_t *)source, (const uint16_t *)next));
    if (paired && whole && how == READ_REAL_AS_BF16)
        return vec_interleave_halves(
            vec_pair_neighbours(load_as(source, REAL_DTYPE), load_as(next, REAL_DTYPE)));
    if (paired)
        return vec_interleave_halves(
            vec_pair_neighbours(read_some(panel, source, stride, count),
                                read_some(panel, next, stride, left > 1 ? count : 0)));
#endif
    return whole ? read_vector(how, panel, source, stride)
                 : read_some(panel, source, stride, count);
}

typedef struct square {
    const char *source;
    int64_t width, depth; /* what remains of the panel from this corner */
    real *packed;
    int64_t stride; /* between the packed vectors */
    int64_t count;  /* of them to store */
} square;

INLINE vec square_row(reading how, bool paired, bool whole, bool along, const keel_panel *panel,
                      const square *at, int64_t row) {
    int64_t bytes = reading_bytes(how, panel), k = row * (paired ? 2 : 1);
    if (along)
        return row < at->width
                   ? words_along(how, paired, whole, panel,
                                 at->source + row * panel->width_stride * bytes, at->depth)
                   : vec_splat(0);
    if (k >= at->depth)
        return vec_splat(0);
    return words_across(how, paired, whole && (!paired || k + 1 < at->depth), panel,
                        at->source + k * panel->depth_stride * bytes, at->width, at->depth - k);
}

INLINE void pack_whole_square(reading how, bool paired, bool along, bool transpose,
                              const keel_panel *panel, square at) {
    at.width = LANES;
    at.depth = (int64_t)LANES * (paired ? 2 : 1);
    vec rows[LANES];
#pragma GCC unroll 16
    for (int row = 0; row < LANES; row++)
        rows[row] = square_row(how, paired, true, along, panel, &at, row);
    if (transpose)
        vec_transpose(rows);
#pragma GCC unroll 16
    for (int row = 0; row < LANES; row++)
        vec_store(at.packed + row * at.stride, rows[row]);
}

INLINE void pack_edge_square(reading how, bool paired, bool along, bool transpose,
                             const keel_panel *panel, const square *at) {
    bool whole = along ? at->depth >= (int64_t)LANES * (paired ? 2 : 1) : at->width >= LANES;
    vec rows[LANES];
#pragma GCC unroll 1
    for (int row = 0; row < LANES; row++)
        rows[row] = square_row(how, paired, whole, along, panel, at, row);
    if (transpose)
        vec_transpose(rows);
#pragma GCC unroll 1
    for (int row = 0; row < at->count; row++)
        vec_store(at->packed + row * at->stride, rows[row]);
}

/* `stride` is that of the left operand's packed rows, or 0 for the right operand. */
INLINE void pack_square(reading how, bool paired, bool along, const keel_panel *panel, real *packed,
                        int64_t stride, int64_t position, int64_t word) {
    const int64_t per_word = paired ? 2 : 1, panel_columns = (int64_t)TILE_VECTORS * LANES;
    int64_t k = word * per_word, words = keel_divide_up(panel->depth, per_word);
    square at = {panel->data + (position * panel->width_stride + k * panel->depth_stride) *
                                   reading_bytes(how, panel),
                 panel->width - position,
                 panel->depth - k,
                 packed + position * stride + word,
                 stride,
                 LANES};
    if (stride == 0) {
        int64_t first = position / panel_columns * panel_columns;
        at.stride = keel_smaller(panel_columns, keel_round_up(panel->width - first, LANES));
        at.packed = packed + first * words + word * at.stride + position - first;
        at.count = keel_smaller(LANES, words - word);
    }
    bool transpose = along == (stride == 0);
    if (how == READ_ANY || at.width < LANES || at.depth < LANES * per_word)
        pack_edge_square(how, paired, along, transpose, panel, &at);
    else if (transpose)
        pack_whole_square(how, paired, along, true, panel, at);
    else
        pack_whole_square(how, paired, along, false, panel, at);
}

/* A right operand that is contiguous along n needs no squares: each row is copied from end to end.
 * Returns the columns that it has done. */
INLINE int64_t copy_whole_panels(reading how, bool paired, real *packed, const keel_panel *panel) {
    const int64_t per_word = paired ? 2 : 1, panel_columns = (int64_t)TILE_VECTORS * LANES,
                  bytes = reading_bytes(how, panel);
    const int64_t words = panel->depth / per_word,
                  columns =
                      panel->depth % per_word ? 0 : panel->width / panel_columns * panel_columns;
    for (int64_t word = 0; word < words; word++) {
        const char *row = panel->data + word * per_word * panel->depth_stride * bytes;
        for (int64_t first = 0; first < columns; first += panel_columns) {
#pragma GCC unroll 4
            for (int64_t position = 0; position < panel_columns; position += LANES)
                vec_store(packed + first * words + word * panel_columns + position,
                          words_across(how, paired, true, panel, row + (first + position) * bytes,
                                       LANES, per_word));
        }
    }
    return columns;
}

/* Nor does a left operand that is contiguous along k. */
INLINE void copy_rows(reading how, bool paired, real *packed, int64_t stride,
                      const keel_panel *panel) {
    const int64_t per_vector = (int64_t)LANES * (paired ? 2 : 1), bytes = reading_bytes(how, panel);
    const int64_t step = per_vector * (how == READ_ANY ? panel->depth_stride : 1) * bytes;
    for (int64_t row = 0; row < panel->width; row++) {
        const char *source = panel->data + row * panel->width_stride * bytes;
        real *words = packed + row * stride;
        int64_t left = panel->depth;
        for (; left >= per_vector; left -= per_vector, source += step, words += LANES)
            vec_store(words, words_along(how, paired, true, panel, source, left));
        if (left > 0)
            vec_store(words, words_along(how, paired, false, panel, source, left));
    }
}

/* The inner loop follows the source's contiguous axis, which the hardware prefetcher then does too.
 */
INLINE void pack(reading how, bool paired, real *packed, int64_t stride, const keel_panel *source) {
    const keel_panel panel = *source;
    int64_t words = keel_divide_up(panel.depth, paired ? 2 : 1);
    bool along = panel.depth_stride == 1 || how == READ_ANY;
    if (along && stride > 0) {
        copy_rows(how, paired, packed, stride, &panel);
    } else if (along) {
        for (int64_t position = 0; position < panel.width; position += LANES)
            for (int64_t word = 0; word < words; word += LANES)
                pack_square(how, paired, true, &panel, packed, 0, position, word);
    } else {
        int64_t copied = stride == 0 ? copy_whole_panels(how, paired, packed, &panel) : 0;
        for (int64_t word = 0; word < words; word += LANES)
            for (int64_t position = copied; position < panel.width; position += LANES)
                pack_square(how, paired, false, &panel, packed, stride, position, word);
    }
}

static __attribute__((noinline)) void pack_left(void *packed, int64_t stride,
                                                const keel_panel *panel) {
    WITH_READING(reading_for(panel), pack, false, packed, stride, panel)
}

static void pack_right(void *packed, const keel_panel *panel) {
    pack_left(packed, 0, panel);
}

#ifdef KEEL_VECTOR_PAIRS
static __attribute__((noinline)) void pack_left_pairs(void *packed, int64_t stride,
                                                      const keel_panel *panel) {
    reading how = reading_for(panel);
    if (how == READ_BF16)
        pack(READ_BF16, true, packed, stride, panel);
    else if (how == READ_REAL_AS_BF16)
        pack(READ_REAL_AS_BF16, true, packed, stride, panel);
    else
        pack(READ_ANY, true, packed, stride, panel);
}

static void pack_right_pairs(void *packed, const keel_panel *panel) {
    pack_left_pairs(packed, 0, panel);
}
#endif

#endif
