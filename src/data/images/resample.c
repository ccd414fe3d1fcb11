/* Pillow's bilinear filter, in its fixed point, so that 8 bits come out the same to the last. */
#include "base/integer.h"
#include "data/images/image.h"

#include <math.h>

enum {
    FRACTION_BITS = 22,
    SIDE_BY_SIDE = 3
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

static uint32_t to_sample(int64_t sum, bool deep) {
    return (uint32_t)keel_smaller((sum + (1 << (FRACTION_BITS - 1))) >> FRACTION_BITS,
                                  deep ? UINT16_MAX : UINT8_MAX);
}

/* `count` new values side by side, from lines of old ones that lie `stride` apart. */
__attribute__((always_inline)) static inline void
blend(const window *around, const void *old, int64_t stride, bool deep, int count, void *result) {
    int64_t sums[SIDE_BY_SIDE] = {0};
    for (int64_t i = 0; i < around->count; i++)
        for (int j = 0; j < count; j++)
            sums[j] += (int64_t)around->weights[i] * keel_get_sample(old, deep, i * stride + j);
    for (int j = 0; j < count; j++)
        keel_set_sample(result, deep, j, to_sample(sums[j], deep));
}

/* With constants for the depth and the count, the inner loops have no branch. */
static void blend_line(const window *around, const uint8_t *old, int64_t stride, bool deep,
                       uint8_t *result) {
    int64_t i = 0;
    for (; !deep && i + SIDE_BY_SIDE <= stride; i += SIDE_BY_SIDE)
        blend(around, old + i, stride, false, SIDE_BY_SIDE, result + i);
    for (; !deep && i < stride; i++)
        blend(around, old + i, stride, false, 1, result + i);
    for (; i < stride; i++)
        blend(around, old + 2 * i, stride, true, 1, result + 2 * i);
}

bool keel_resample(keel_image *image, bool changes_height, int64_t size) {
    keel_image_shape old = image->shape, *shape = &image->shape;
    int64_t old_size = changes_height ? old.height : old.width,
            lines = changes_height ? 1 : old.height,
            stride = old.channels * (changes_height ? old.width : 1),
            stride_bytes = stride * (old.white ? 2 : 1);
    if (size == old_size)
        return true;
    *(changes_height ? &shape->height : &shape->width) = size;
    double scale = (double)old_size / (double)size;
    window around = {
        .weights = keel_allocate(image->memory, (2 * (size_t)ceil(scale) + 1) * sizeof(int32_t))};
    uint8_t *pixels =
        around.weights ? keel_allocate(image->memory, keel_image_bytes(*shape)) : NULL;
    for (int64_t position = 0; pixels && position < size; position++) {
        place_window(&around, position, old_size, scale);
        for (int64_t line = 0; line < lines; line++)
            blend_line(&around,
                       (const uint8_t *)image->pixels +
                           (line * old_size + around.begin) * stride_bytes,
                       stride, old.white, pixels + (line * size + position) * stride_bytes);
    }
    keel_free(image->memory, around.weights);
    keel_free(image->memory, image->pixels);
    image->pixels = pixels;
    return pixels != NULL;
}
