/* Winograd's convolution, for windows of 3 x 3: a quarter of the multiplications.
 *
 * The results are cut into tiles of 4 x 4 pixels. The input under a tile is *spread* into 36 terms,
 * and so is each filter. Each term then takes a matrix product of its own, of tiles by channels,
 * and the 36 products are *collected* into the tile. All of that is in f32: half precision only
 * rounds the operands first.
 *
 * Terms are kept by *slabs* of channels, as [slab, term, tile, channel], which is the order that
 * the products read them in. */
#ifndef KEEL_DEVICES_CPU_WINOGRAD_H
#define KEEL_DEVICES_CPU_WINOGRAD_H

#include "devices/cpu/convolution.h"

/* One of the two images of a launch, in tiles. Those are numbered through the whole batch. */
typedef struct keel_tiled_image {
    const keel_cpu *cpu;
    const keel_view *view;
    keel_dtype precision;
    int64_t down, across; /* the tiles of one image */
    int64_t side;         /* of a tile's pixels: 6 where they overlap, or else 4 */
    int64_t lead[2];      /* the first tile starts so far before the image */
    int64_t channels, slab, slabs;
    const float *zeros; /* a pixel's worth, with whole slabs */
} keel_tiled_image;

/* `results` has the size that the tiles cover. Without `padding`, they do not overlap. */
keel_tiled_image keel_tile_image(const keel_cpu *cpu, const keel_launch *launch,
                                 const keel_view *view, const keel_view *results,
                                 const int64_t *padding);

static inline int64_t keel_count_tiles(const keel_tiled_image *image) {
    return image->view->shape.sizes[0] * image->down * image->across;
}

static inline keel_range keel_slab_channels(const keel_tiled_image *image, int64_t slab) {
    return (keel_range){slab * image->slab,
                        keel_smaller((slab + 1) * image->slab, image->channels)};
}

/* The reals from one term's matrix to the next. It is an odd number of cache lines, so that the 36
 * fall in different sets. */
static inline int64_t keel_plane_for(int64_t rows, int64_t columns) {
    return keel_round_up(rows * columns, KEEL_MAX_LANES) | KEEL_MAX_LANES;
}

/* Where the terms of some tiles are kept. */
typedef struct keel_kept_terms {
    float *data;
    int64_t first, plane;
} keel_kept_terms;

static inline int64_t keel_spread_reals(const keel_tiled_image *image, int64_t tiles) {
    return image->slabs * KEEL_WINOGRAD_TERMS * keel_plane_for(tiles, image->slab);
}

static inline keel_winograd_terms keel_terms_at(const keel_tiled_image *image, keel_kept_terms kept,
                                                int64_t slab, int64_t tile) {
    return (keel_winograd_terms){kept.data + slab * KEEL_WINOGRAD_TERMS * kept.plane +
                                     (tile - kept.first) * image->slab,
                                 kept.plane};
}

/* The reals that the next two need for a `stage`. */
static inline int64_t keel_tile_stage_reals(const keel_tiled_image *image) {
    return image->side * image->side * image->slabs * image->slab;
}

void keel_spread_tiles(const keel_tiled_image *image, keel_range tiles, keel_kept_terms kept,
                       float *stage);

/* From terms whose rows are `stride` apart. The biases are those of the channels, with whole
 * vectors. Returns whether every result is finite. */
bool keel_collect_tiles(const keel_tiled_image *image, keel_range tiles, keel_range channels,
                        keel_winograd_terms terms, int64_t stride, const float *biases,
                        float *stage);

/* Runs the strip for `rows` rows and each term, whose operands are that many reals apart. It
 * fetches `next` meanwhile, if that has any runs. */
void keel_multiply_terms(const keel_cpu *cpu, keel_strip strip, int64_t rows, int64_t a_plane,
                         int64_t b_plane, int64_t c_plane, keel_lookahead next);

/* The filters of some outputs and inputs of a weight, as memory to fetch. */
keel_lookahead keel_filters_ahead(const keel_view *weight, keel_range outputs, keel_range inputs);

/* By the shape of one image and of the weight, and nothing else. */
bool keel_winograd_pays(const keel_launch *launch);

/* They return false if a result is not finite. The transforms mix the pixels of a tile, so that
 * may have spread further than in a direct convolution, or infinity have become NaN. */
bool keel_winograd_convolve(keel_cpu *cpu, const keel_launch *launch);
bool keel_winograd_weights(keel_cpu *cpu, const keel_launch *launch);

#endif
