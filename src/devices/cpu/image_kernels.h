/* What the inner loops over images are given. kernels.h lists those loops. */
#ifndef KEEL_DEVICES_CPU_IMAGE_KERNELS_H
#define KEEL_DEVICES_CPU_IMAGE_KERNELS_H

#include "base/integer.h"
#include "tensor/launch.h"

/* One image of reals. `positions` is NULL for an average. */
typedef struct keel_pooling {
    const keel_pool_settings *settings;
    void *large, *small, *positions;
    int64_t height, width, small_height, small_width, channels;
    keel_range rows; /* of the result, which is the large image going backward */
} keel_pooling;

/* The patches of some positions of a small image, over some channels of a large one. */
typedef struct keel_patches {
    keel_window window;
    void *image, *patches;
    keel_range rows; /* of the image; any others count as padding */
    int64_t width, small_width;
    int64_t channels, pixel_stride, patch_stride;
    int64_t first, count;
} keel_patches;

enum {
    KEEL_MOST_PARTNERS = 4
};

typedef struct keel_tap {
    int64_t offset; /* in the source, from a position's corner */
    int64_t number; /* in the window */
} keel_tap;

/* Some positions of a convolution whose groups have `group` inputs and outputs, a power of two. The
 * channels are whole vectors, and the steps, down and across, count reals. The weight that takes
 * source channel i to result channel i ^ j is at [i / lanes, j / p, tap, j % p, i % lanes], where p
 * is the least of the group, the lanes and KEEL_MOST_PARTNERS. */
typedef struct keel_grouped {
    const void *source, *biases;
    void *result, *weights; /* the second loop reads the first, and adds to the second */
    int64_t rows, columns, channels, group;
    int64_t source_steps[2], result_steps[2];
    const keel_tap *taps;
    int64_t tap_count, window_taps;
} keel_grouped;

enum {
    KEEL_WINOGRAD_RESULTS = 4, /* on each side of a tile */
    KEEL_WINOGRAD_SIDE = 6,    /* of the pixels that those draw on, and of their terms */
    KEEL_WINOGRAD_TERMS = KEEL_WINOGRAD_SIDE * KEEL_WINOGRAD_SIDE
};

/* A matrix of reals for each of the 36 terms, `plane` apart. */
typedef struct keel_winograd_terms {
    void *data;
    int64_t plane;
} keel_winograd_terms;

/* One tile, and its row in the terms. The channels are whole vectors; those that are spread begin
 * at `first` of each pixel. */
typedef struct keel_winograd_tile {
    void *pixels[KEEL_WINOGRAD_TERMS]; /* 6 x 6 of an input, or else 4 x 4, by rows */
    int64_t first, channels;
    keel_winograd_terms terms;
} keel_winograd_tile;

/* A matrix of filters, each of 9 adjacent reals. The columns are whole vectors. Their terms are
 * spread as matmul packs its right operand, and collected from plain rows into adjacent columns. */
typedef struct keel_winograd_filters {
    void *data;
    int64_t rows, columns, row_stride, column_stride;
    bool is_flipped; /* its taps are taken in reverse */
    keel_winograd_terms terms;
} keel_winograd_filters;

/* The last two return whether all that they made is finite. */
typedef struct keel_winograd_kernels {
    void (*spread_inputs)(const keel_winograd_tile *tile);
    void (*spread_gradients)(const keel_winograd_tile *tile);
    void (*spread_filters)(const keel_winograd_filters *filters);
    bool (*collect_results)(const keel_winograd_tile *tile, const void *biases);
    bool (*collect_filters)(const keel_winograd_filters *filters);
} keel_winograd_kernels;

#endif
