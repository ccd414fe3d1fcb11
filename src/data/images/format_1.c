/* Pictures as a run of format 1 was trained on them, and so must still get them: with 8 bits, a
 * PNG's gamma applied and its orientation ignored, and roundings that are not Pillow's. */
#include "base/integer.h"
#include "data/images/picture.h"
#include "data/messages.h"

#include <math.h>
#include <png.h>
#include <string.h>

enum {
    SHRINKING_MARGIN = 4 /* a JPEG is decoded coarsely, down to this many times the wanted size */
};

static bool refuse(const keel_picture *picture, const png_image *image) {
    return KEEL_BAD_DATA(picture->memory, "%s: the PNG is cut off or damaged: %s", picture->path,
                         image->message);
}

static bool decode_png(keel_picture *picture, bool with_pixels) {
    png_image image = {.version = PNG_IMAGE_VERSION};
    if (!png_image_begin_read_from_memory(&image, picture->file->data, picture->file->size))
        return refuse(picture, &image);
    picture->shape = (keel_picture_shape){image.height, image.width,
                                          image.format & PNG_FORMAT_FLAG_COLOR ? 3 : 1};
    picture->has_alpha = image.format & PNG_FORMAT_FLAG_ALPHA;
    image.format &= PNG_FORMAT_FLAG_COLOR | PNG_FORMAT_FLAG_ALPHA;
    image.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
    if (keel_check_picture_size(picture, KEEL_MOST_PNG_PIXELS_A_BYTE) && with_pixels)
        picture->pixels = keel_allocate(picture->memory, PNG_IMAGE_SIZE(image));
    if (picture->pixels && !png_image_finish_read(&image, NULL, picture->pixels, 0, NULL))
        refuse(picture, &image);
    png_image_free(&image);
    return keel_sound(picture->memory);
}

/* With `side` 0, it reads the header alone. */
static bool decode(keel_picture *picture, int64_t side) {
    if (picture->is_png)
        return decode_png(picture, side > 0);
    if (!keel_decode_jpeg(picture, 0) || side == 0)
        return keel_sound(picture->memory);
    int coarseness = 1;
    while (coarseness < 8 &&
           keel_smaller(picture->shape.height, picture->shape.width) / coarseness >=
               side * 2 * SHRINKING_MARGIN)
        coarseness *= 2;
    if (!keel_decode_jpeg(picture, coarseness))
        return false;
    uint8_t *inks = picture->has_inks && !picture->is_adobes ? picture->pixels : NULL;
    for (int64_t i = 0; inks && i < 4 * picture->shape.height * picture->shape.width; i++)
        inks[i] = (uint8_t)~inks[i];
    return true;
}

static int orientation_of(const keel_picture *picture) {
    int64_t found = keel_exif_orientation(&picture->exif, false);
    return found > 0 && found <= 8 ? (int)found : 0;
}

/* The pixels along one axis that make up a new one. */
typedef struct window {
    int64_t begin, end;
    float centre, reach;
} window;

static window window_at(int64_t position, int64_t old_size, int64_t new_size) {
    double scale = (double)old_size / (double)new_size, centre = ((double)position + 0.5) * scale,
           reach = fmax(scale, 1);
    return (window){keel_larger((int64_t)(centre - reach + 0.5), 0),
                    keel_smaller((int64_t)(centre + reach + 0.5), old_size), (float)centre,
                    (float)reach};
}

static float weight_at(window around, int64_t position) {
    return fmaxf(1 - fabsf((float)position + 0.5f - around.centre) / around.reach, 0);
}

static void blend_rows(const keel_picture *picture, window rows, float *line) {
    int64_t length = picture->shape.width * picture->shape.channels;
    float total = 0;
    for (int64_t y = rows.begin; y < rows.end; y++)
        total += weight_at(rows, y);
    memset(line, 0, (size_t)length * sizeof *line);
    for (int64_t y = rows.begin; y < rows.end; y++) {
        const uint8_t *row = (const uint8_t *)picture->pixels + y * length;
        float weight = weight_at(rows, y) / total;
        for (int64_t i = 0; i < length; i++)
            line[i] += weight * (float)row[i];
    }
}

static bool resize(const keel_picture *picture, int64_t height, int64_t width, uint8_t *pixels) {
    keel_picture_shape old = picture->shape;
    if (old.height == height && old.width == width) {
        memcpy(pixels, picture->pixels, (size_t)(height * width * old.channels));
        return true;
    }
    float *line = keel_allocate(picture->memory, (size_t)(old.width * old.channels) * sizeof *line);
    if (!line)
        return false;
    for (int64_t y = 0; y < height; y++) {
        blend_rows(picture, window_at(y, old.height, height), line);
        for (int64_t x = 0; x < width; x++) {
            window columns = window_at(x, old.width, width);
            for (int64_t channel = 0; channel < old.channels; channel++) {
                float sum = 0, total = 0;
                for (int64_t i = columns.begin; i < columns.end; i++) {
                    sum += weight_at(columns, i) * line[i * old.channels + channel];
                    total += weight_at(columns, i);
                }
                *pixels++ = (uint8_t)fminf(sum / total + 0.5f, 255);
            }
        }
    }
    keel_free(picture->memory, line);
    return true;
}

/* In place. */
static void make_grey(uint8_t *pixels, int64_t count) {
    const uint8_t *from = pixels;
    for (int64_t i = 0; i < count; i++, from += 3)
        pixels[i] = (uint8_t)((299 * from[0] + 587 * from[1] + 114 * from[2] + 500) / 1000);
}

bool keel_measure_picture_of_format_1(keel_memory *memory, const char *path,
                                      keel_picture_shape *shape) {
    keel_picture picture;
    if (keel_open_picture(memory, path, &picture) && decode(&picture, 0))
        *shape = keel_turn_shape(picture.shape, orientation_of(&picture));
    return keel_close_picture(&picture);
}

bool keel_load_picture_of_format_1(keel_memory *memory, const char *path, keel_picture_shape shape,
                                   void *pixels) {
    keel_picture picture;
    if (!keel_open_picture(memory, path, &picture) ||
        !decode(&picture, keel_larger(shape.height, shape.width)) ||
        !keel_flatten_picture(&picture, picture.shape))
        return keel_close_picture(&picture);
    int orientation = orientation_of(&picture);
    keel_picture_shape stored = keel_turn_shape(
        (keel_picture_shape){shape.height, shape.width, picture.shape.channels}, orientation);
    uint8_t *resized = keel_allocate(memory, keel_picture_bytes(stored));
    if (resized && resize(&picture, stored.height, stored.width, resized)) {
        if (stored.channels > shape.channels) {
            make_grey(resized, stored.height * stored.width);
            stored.channels = 1;
        }
        keel_set_upright(resized, stored, orientation, shape.channels, pixels);
    }
    keel_free(memory, resized);
    return keel_close_picture(&picture);
}
