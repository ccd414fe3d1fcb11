/* Every kernel, gathered in the table that KEEL_KERNEL_TABLE names. A vector header comes first. */
#ifndef KEEL_DEVICES_CPU_KERNELS_TABLE_H
#define KEEL_DEVICES_CPU_KERNELS_TABLE_H

#include "devices/cpu/kernels/adam.h"
#include "devices/cpu/kernels/arithmetic.h"
#include "devices/cpu/kernels/attention.h"
#include "devices/cpu/kernels/cells.h"
#include "devices/cpu/kernels/channels.h"
#include "devices/cpu/kernels/grouped.h"
#include "devices/cpu/kernels/pack.h"
#include "devices/cpu/kernels/query_lanes.h"
#include "devices/cpu/kernels/random.h"
#include "devices/cpu/kernels/rows.h"
#include "devices/cpu/kernels/thin.h"
#include "devices/cpu/kernels/tile.h"
#ifndef KEEL_VECTOR_F64
#include "devices/cpu/kernels/winograd.h"
#endif

#define TILING                                                                                     \
    .rows = TILE_ROWS, .columns = TILE_VECTORS * LANES, .lanes = LANES,                            \
    .block_words = BLOCK_WORDS, .unpacked_rows = UNPACKED_ROWS, .lookahead_words = LOOKAHEAD_WORDS

static const keel_gemm_kernels gemm = {TILING,
                                       .depth_per_word = 1,
                                       .pack_left = pack_left,
                                       .pack_right = pack_right,
                                       .multiply = multiply_reals,
                                       .multiply_thin = multiply_thin};

#ifdef KEEL_VECTOR_PAIRS
static const keel_gemm_kernels gemm_pairs = {
    TILING, .depth_per_word = 2, .pack_left = pack_left_pairs, .pack_right = pack_right_pairs,
    .multiply = multiply_words};
#endif

#define LIST_LOOP(code, name, arity) [KEEL_CODE_##code] = arithmetic_##name,

const keel_kernels KEEL_KERNEL_TABLE = {
    .arithmetic = {KEEL_ARITHMETIC(LIST_LOOP)},
    .widen = widen,
    .narrow = narrow,
    .fill = fill,
    .fold = fold,
    .fold_each = fold_each,
    .rows =
        {
            [KEEL_KERNEL_SOFTMAX] = softmax,
            [KEEL_KERNEL_SOFTMAX_GRADIENT] = softmax_gradient,
            [KEEL_KERNEL_NORMALIZE] = normalize,
            [KEEL_KERNEL_NORMALIZE_GRADIENT] = normalize_gradient,
            [KEEL_KERNEL_ROTATE] = rotate,
            [KEEL_KERNEL_CROSS_ENTROPY] = cross_entropy,
            [KEEL_KERNEL_CROSS_ENTROPY_GRADIENT] = cross_entropy_gradient,
        },
    .cells = {gru_cell, lstm_cell},
    .cell_gradients = {gru_cell_gradient, lstm_cell_gradient},
    .attention = {attention, attention_gradient},
    .attend_by_lane = attend_by_lane,
    .pool = {pool, unpool},
    .move_patches = {gather_patches, scatter_patches},
    .grouped = {convolve_groups, sum_group_weights},
#ifndef KEEL_VECTOR_F64
    .winograd = &winograd,
#endif
    .channel_sums = channel_sums,
    .adam = adam,
    .random_words = random_words,
    .gemm = &gemm,
#ifdef KEEL_VECTOR_PAIRS
    .gemm_bf16 = &gemm_pairs,
#endif
};

#endif
