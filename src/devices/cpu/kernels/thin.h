/* Products with very few rows. Each value of the right operand is used so seldom that packing it
 * would cost more than the product, so it is streamed once from where it lies. */
#ifndef KEEL_DEVICES_CPU_KERNELS_THIN_H
#define KEEL_DEVICES_CPU_KERNELS_THIN_H

#include "devices/cpu/kernels/fold.h"
#include "devices/cpu/kernels/panel.h"

/* Memory gives its whole bandwidth only to several long streams that lie far apart. So the operand
 * is cut into that many bands, which are read side by side. */
enum {
    THIN_STREAMS = 8,
    THIN_FETCH_BYTES = 1024 /* ahead of a stream that runs straight on */
};

/* A loop for KEEL_THIN_ROWS also serves fewer rows, by repeating the last. */
INLINE const real *thin_row(const keel_strip *strip, int64_t row) {
    return (const real *)strip->a + keel_smaller(row, strip->rows - 1) * strip->a_stride;
}

/* For a right operand that is contiguous along k: a dot product for each result. */
INLINE void thin_dots(reading how, int rows, int streams, const keel_strip *strip,
                      const keel_panel *b) {
    int64_t bytes = reading_bytes(how, b), step = (how == READ_ANY ? b->depth_stride : 1) * bytes;
    int64_t band = keel_divide_up(b->width, streams);
    for (int64_t first = 0; first < band; first++) {
        const char *columns[THIN_STREAMS];
        vec sums[KEEL_THIN_ROWS][THIN_STREAMS];
        for (int stream = 0; stream < streams; stream++) {
            columns[stream] = b->data + keel_smaller(first + stream * band, b->width - 1) *
                                            b->width_stride * bytes;
            for (int row = 0; row < rows; row++)
                sums[row][stream] = vec_splat(0);
        }
        EACH_VECTOR(
            b->depth, for (int stream = 0; stream < streams; stream++) {
                const char *source = columns[stream] + i * step;
                __builtin_prefetch(source + THIN_FETCH_BYTES);
                vec right = lanes == LANES ? read_vector(how, b, source, b->depth_stride)
                                           : read_some(b, source, b->depth_stride, lanes);
                for (int row = 0; row < rows; row++)
                    sums[row][stream] =
                        vec_fma(load(thin_row(strip, row) + i, lanes), right, sums[row][stream]);
            });
        for (int row = 0; row < rows; row++)
            for (int stream = 0; stream < streams; stream++)
                if (row < strip->rows && first + stream * band < b->width)
                    ((real *)strip->c)[row * strip->c_stride + first + stream * band] +=
                        vec_sum(sums[row][stream]);
    }
}

/* For one that is contiguous along n: `count` of its rows, `band` apart and scaled, are added to
 * the result. */
INLINE void thin_sums(reading how, int count, const keel_strip *strip, const keel_panel *b,
                      int64_t first, int64_t band) {
    int64_t bytes = reading_bytes(how, b);
    for (int64_t row = 0; row < strip->rows; row++) {
        real *c = (real *)strip->c + row * strip->c_stride;
        vec factors[THIN_STREAMS];
        for (int k = 0; k < count; k++)
            factors[k] = vec_splat(thin_row(strip, row)[first + k * band]);
        const char *corner = b->data + first * b->depth_stride * bytes;
        const int64_t step = b->depth_stride * bytes, width = b->width;
        EACH_VECTOR(width, {
            vec sum = load(c + i, lanes);
            for (int k = 0; k < count; k++) {
                const char *source = corner + k * band * step + i * bytes;
                __builtin_prefetch(source + step);
                sum = vec_fma(factors[k],
                              lanes == LANES ? read_vector(how, b, source, 1)
                                             : read_some(b, source, 1, lanes),
                              sum);
            }
            store(c + i, sum, lanes);
        });
    }
}

INLINE void thin_product(reading how, const keel_strip *strip, const keel_panel *b) {
    if (b->depth_stride == 1 || how == READ_ANY) {
        if (strip->rows == 1 && how != READ_ANY)
            thin_dots(how, 1, THIN_STREAMS, strip, b);
        else
            thin_dots(how, KEEL_THIN_ROWS, TILE_VECTORS, strip, b);
        return;
    }
    int64_t band = b->depth / THIN_STREAMS;
    for (int64_t first = 0; first < band; first++)
        thin_sums(how, THIN_STREAMS, strip, b, first, band);
    for (int64_t first = band * THIN_STREAMS; first < b->depth; first++)
        thin_sums(how, 1, strip, b, first, 0);
}

static void multiply_thin(const keel_strip *strip, const keel_panel *b) {
    for (int64_t row = 0; row < strip->rows && !strip->accumulate; row++)
        memset((real *)strip->c + row * strip->c_stride, 0, (size_t)strip->columns * sizeof(real));
    WITH_READING(reading_for(b), thin_product, strip, b)
    if (strip->nonfinite)
        check_strip(strip, strip->columns);
}

#endif
