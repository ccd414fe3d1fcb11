/* Pillow's bilinear filter, in its fixed point, so that 8 bits come out the same to the last. */
#include "base/integer.h"
#include "datasets/pictures/picture.h"

#include <math.h>

enum {
    FRACTION_BITS = 22
};

/* The pixels along one axis that make up a new one. */
typedef struct window {
    int64_t begin, count;
    int32_t *weights;
} window;

static double triangle(int64_t position, double centre, double reach) {
    return fmax(1 - fabs(((double)position - centre + 0.5) * (1 / reach)), 0);
}

static void place_window(window *around, int64_t position, int64_t old_size, double scale) {
    double centre = ((double)position + 0.5) * scale, reach = fmax(scale, 1), total = 0;
    around->begin = keel_larger((int64_t)(centre - reach + 0.5), 0);
    around->count = keel_smaller((int64_t)(centre + reach + 0.5), old_size) - around->begin;
    for (int64_t i = 0; i < around->count; i++)
        total += triangle(around->begin + i, centre, reach);
    for (int64_t i = 0; i < around->count; i++)
        around->weights[i] = (int32_t)lround(triangle(around->begin + i, centre, reach) / total *
                                             (1 << FRACTION_BITS));
}

static inline uint32_t blend(const window *around, const void *samples, bool deep, int64_t first,
                             int64_t stride) {
    int64_t sum = 1 << (FRACTION_BITS - 1);
    for (int64_t i = 0; i < around->count; i++)
        sum += (int64_t)around->weights[i] * keel_get_sample(samples, deep, first + i * stride);
    return (uint32_t)keel_smaller(sum >> FRACTION_BITS, deep ? UINT16_MAX : UINT8_MAX);
}

bool keel_resample(keel_picture *picture, bool changes_height, int64_t size) {
    keel_picture_shape old = picture->shape, *shape = &picture->shape;
    int64_t old_size = changes_height ? old.height : old.width,
            lines = changes_height ? 1 : old.height,
            stride = old.channels * (changes_height ? old.width : 1);
    if (size == old_size)
        return true;
    *(changes_height ? &shape->height : &shape->width) = size;
    double scale = (double)old_size / (double)size;
    window around = {
        .weights = keel_allocate(picture->memory, (2 * (size_t)ceil(scale) + 1) * sizeof(int32_t))};
    void *pixels =
        around.weights ? keel_allocate(picture->memory, keel_picture_bytes(*shape)) : NULL;
    for (int64_t position = 0; pixels && position < size; position++) {
        place_window(&around, position, old_size, scale);
        for (int64_t line = 0; line < lines; line++) {
            int64_t from = (line * old_size + around.begin) * stride,
                    to = (line * size + position) * stride;
            /* With the depth a constant, the inner loop has no branch. */
            for (int64_t i = 0; i < stride; i++)
                keel_set_sample(pixels, old.white, to + i,
                                old.white
                                    ? blend(&around, picture->pixels, true, from + i, stride)
                                    : blend(&around, picture->pixels, false, from + i, stride));
        }
    }
    keel_free(picture->memory, around.weights);
    keel_free(picture->memory, picture->pixels);
    picture->pixels = pixels;
    return pixels != NULL;
}
