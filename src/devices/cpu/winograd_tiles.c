/* Between an image and the terms of its tiles, and the products of those terms. */
#include "devices/cpu/winograd.h"

enum {
    WIDEST_SLAB = 64,
    TRANSFORM_COST = 200 /* of one channel of a tile, in multiply-adds */
};

bool keel_winograd_pays(const keel_launch *launch) {
    const keel_convolution_settings *settings = &launch->attributes.convolution;
    const keel_window *window = &settings->window;
    bool fits = settings->groups == 1 && settings->precision != KEEL_F64;
    for (int axis = 0; axis < 2; axis++)
        fits &=
            window->kernel[axis] == 3 && window->stride[axis] == 1 && window->dilation[axis] == 1;
    keel_convolution_operands operands = keel_sort_convolution(launch);
    const int64_t *small = operands.small->shape.sizes, *large = operands.large->shape.sizes;
    double inputs = (double)keel_round_up(large[3], KEEL_MAX_LANES),
           outputs = (double)keel_round_up(small[3], KEEL_MAX_LANES),
           tiles = (double)(keel_divide_up(small[1], KEEL_WINOGRAD_RESULTS) *
                            keel_divide_up(small[2], KEEL_WINOGRAD_RESULTS));
    double direct = 9 * (double)(small[1] * small[2]) * (double)(large[3] * small[3]);
    return fits &&
           tiles * (KEEL_WINOGRAD_TERMS * inputs * outputs + TRANSFORM_COST * (inputs + outputs)) <
               0.6 * direct;
}

keel_tiled_image keel_tile_image(const keel_cpu *cpu, const keel_launch *launch,
                                 const keel_view *view, const keel_view *results,
                                 const int64_t *padding) {
    int64_t channels = view->shape.sizes[3], slabs = keel_divide_up(channels, WIDEST_SLAB);
    return (keel_tiled_image){
        .cpu = cpu,
        .view = view,
        .precision = launch->attributes.convolution.precision,
        .down = keel_divide_up(results->shape.sizes[1], KEEL_WINOGRAD_RESULTS),
        .across = keel_divide_up(results->shape.sizes[2], KEEL_WINOGRAD_RESULTS),
        .side = padding ? KEEL_WINOGRAD_SIDE : KEEL_WINOGRAD_RESULTS,
        .lead = {padding ? padding[0] : 0, padding ? padding[1] : 0},
        .channels = channels,
        .slab = keel_round_up(keel_divide_up(channels, slabs), KEEL_MAX_LANES),
        .slabs = slabs};
}

/* The part of a tile that lies within its image. */
typedef struct overlap {
    keel_range rows, columns;
    char *first; /* of those pixels */
    int64_t pixel_bytes, row_bytes;
} overlap;

static overlap find_overlap(const keel_tiled_image *image, int64_t tile) {
    const int64_t *sizes = image->view->shape.sizes, line = tile / image->across;
    int64_t top = line % image->down * KEEL_WINOGRAD_RESULTS - image->lead[0],
            left = tile % image->across * KEEL_WINOGRAD_RESULTS - image->lead[1];
    overlap part = {.rows = {keel_larger(-top, 0), keel_smaller(sizes[1] - top, image->side)},
                    .columns = {keel_larger(-left, 0), keel_smaller(sizes[2] - left, image->side)},
                    .pixel_bytes = sizes[3] * keel_element_bytes(image->view->dtype)};
    part.row_bytes = sizes[2] * part.pixel_bytes;
    if (part.rows.begin >= part.rows.end || part.columns.begin >= part.columns.end)
        return (overlap){0};
    part.first = keel_cpu_address(image->view) +
                 (line / image->down * sizes[1] + top + part.rows.begin) * part.row_bytes +
                 (left + part.columns.begin) * part.pixel_bytes;
    return part;
}

static char *pixel_of(const overlap *part, int64_t y, int64_t x) {
    return part->first + (y - part->rows.begin) * part->row_bytes +
           (x - part->columns.begin) * part->pixel_bytes;
}

static bool has_whole_vectors(const keel_tiled_image *image) {
    return image->view->dtype == KEEL_F32 &&
           image->channels % image->cpu->kernels->gemm->lanes == 0;
}

static void point_at(keel_winograd_tile *tile, int64_t side, const overlap *part, void *outside) {
    for (int64_t i = 0; i < side * side; i++)
        tile->pixels[i] = outside;
    for (int64_t y = part->rows.begin; y < part->rows.end; y++)
        for (int64_t x = part->columns.begin; x < part->columns.end; x++)
            tile->pixels[y * side + x] = pixel_of(part, y, x);
}

/* Makes it a copy of those pixels as rounded reals, in whole vectors. */
static void stage_overlap(const keel_tiled_image *image, overlap *part, float *stage) {
    int64_t stride = image->slabs * image->slab, width = part->columns.end - part->columns.begin;
    for (int64_t y = 0; y < part->rows.end - part->rows.begin; y++)
        image->cpu->kernels->gemm->pack_left(
            stage + y * width * stride, stride,
            &(keel_panel){.data = part->first + y * part->row_bytes,
                          .dtype = image->view->dtype,
                          .precision = image->precision,
                          .width = width,
                          .depth = image->channels,
                          .width_stride = image->channels,
                          .depth_stride = 1});
    part->first = (char *)stage;
    part->pixel_bytes = stride * (int64_t)sizeof *stage;
    part->row_bytes = width * part->pixel_bytes;
}

void keel_spread_tiles(const keel_tiled_image *image, keel_range tiles, keel_kept_terms kept,
                       float *stage) {
    const keel_kernels *kernels = image->cpu->kernels;
    keel_winograd_tile tile;
    for (int64_t number = tiles.begin; number < tiles.end; number++) {
        overlap part = find_overlap(image, number);
        if (!has_whole_vectors(image) || image->precision != KEEL_F32)
            stage_overlap(image, &part, stage);
        point_at(&tile, image->side, &part, (void *)image->zeros);
        for (int64_t slab = 0; slab < image->slabs; slab++) {
            keel_range channels = keel_slab_channels(image, slab);
            tile.first = channels.begin;
            tile.channels = keel_round_up(channels.end - channels.begin, kernels->gemm->lanes);
            tile.terms = keel_terms_at(image, kept, slab, number);
            if (image->side == KEEL_WINOGRAD_SIDE)
                kernels->winograd->spread_inputs(&tile);
            else
                kernels->winograd->spread_gradients(&tile);
        }
    }
}

bool keel_collect_tiles(const keel_tiled_image *image, keel_range tiles, keel_range channels,
                        keel_winograd_terms terms, int64_t stride, const float *biases,
                        float *stage) {
    const keel_kernels *kernels = image->cpu->kernels;
    const int64_t side = KEEL_WINOGRAD_RESULTS, count = channels.end - channels.begin;
    keel_dtype dtype = image->view->dtype;
    keel_winograd_tile tile = {.channels = keel_round_up(count, kernels->gemm->lanes),
                               .terms = terms};
    bool is_finite = true, is_staged = !has_whole_vectors(image);
    for (int64_t number = tiles.begin; number < tiles.end; number++) {
        overlap part = find_overlap(image, number);
        part.first += channels.begin * keel_element_bytes(dtype);
        point_at(&tile, side, &part, stage);
        for (int64_t i = 0; is_staged && i < side * side; i++)
            tile.pixels[i] = stage + i * tile.channels;
        tile.terms.data = (float *)terms.data + (number - tiles.begin) * stride;
        is_finite &= kernels->winograd->collect_results(&tile, biases);
        for (int64_t y = 0; is_staged && y < part.rows.end; y++)
            for (int64_t x = 0; x < part.columns.end; x++)
                keel_cpu_convert(image->cpu, pixel_of(&part, y, x), dtype, 1,
                                 tile.pixels[y * side + x], KEEL_F32, 1, count);
    }
    return is_finite;
}

keel_lookahead keel_filters_ahead(const keel_view *weight, keel_range outputs, keel_range inputs) {
    int64_t bytes = 9 * keel_element_bytes(weight->dtype), step = weight->shape.sizes[1] * bytes;
    if (outputs.begin >= outputs.end || inputs.begin >= inputs.end)
        return (keel_lookahead){0};
    return (keel_lookahead){.run = keel_cpu_address(weight) + outputs.begin * step +
                                   inputs.begin * bytes,
                            .run_bytes = (inputs.end - inputs.begin) * bytes,
                            .run_step = step,
                            .runs_left = outputs.end - outputs.begin};
}

void keel_multiply_terms(const keel_cpu *cpu, keel_strip strip, int64_t rows, int64_t a_plane,
                         int64_t b_plane, int64_t c_plane, keel_lookahead next) {
    const keel_gemm_kernels *kernels = cpu->kernels->gemm;
    const float *a = strip.a, *b = strip.b;
    float *c = strip.c;
    int64_t strips = keel_divide_up(rows, kernels->rows), each = rows / strips,
            taller = rows % strips;
    next.lines_at_once = keel_divide_up(
        next.runs_left * keel_divide_up(next.run_bytes, KEEL_CACHE_LINE),
        KEEL_WINOGRAD_TERMS * strips * keel_divide_up(strip.columns, kernels->columns) *
            keel_divide_up(strip.words, kernels->lookahead_words));
    for (int64_t term = 0; term < KEEL_WINOGRAD_TERMS; term++) {
        strip.b = b + term * b_plane;
        for (int64_t row = 0, i = 0; i < strips; i++, row += strip.rows) {
            strip.rows = each + (i < taller);
            strip.rows_below = strip.a_step ? 0 : strip.rows;
            strip.a = a + term * a_plane + row * strip.a_stride;
            strip.c = c + term * c_plane + row * strip.c_stride;
            strip.lookahead = next.runs_left > 0 ? &next : NULL;
            kernels->multiply(&strip);
        }
    }
}
