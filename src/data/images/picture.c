#include "data/images/picture.h"

#include "base/integer.h"
#include "data/messages.h"

#include <inttypes.h>
#include <string.h>

bool keel_check_picture_size(const keel_picture *picture, int64_t most_pixels_a_byte) {
    int64_t pixels = picture->shape.height * picture->shape.width;
    bool fits_file = pixels / most_pixels_a_byte <= (int64_t)picture->file->size;
    return (fits_file && pixels <= KEEL_MOST_PIXELS) ||
           KEEL_BAD_DATA(picture->memory,
                         "%s: claims %" PRId64 " x %" PRId64 " pixels, more than %s", picture->path,
                         picture->shape.width, picture->shape.height,
                         fits_file ? "the limit of 2^27" : "the file can hold");
}

/* By the content, since a picture from the web often has the other format's ending. */
bool keel_open_picture(keel_memory *memory, const char *path, keel_picture *picture) {
    keel_contents *file = keel_contents_open(memory, path, (size_t)1 << 31);
    *picture = (keel_picture){memory, path, file,
                              file && file->size >= 4 && memcmp(file->data, "\x89PNG", 4) == 0};
    return file &&
           (picture->is_png || (file->size >= 3 && memcmp(file->data, "\xFF\xD8\xFF", 3) == 0) ||
            KEEL_BAD_DATA(memory, "%s: %s", path,
                          file->size ? "is neither PNG nor JPEG, whatever its name says"
                                     : "the file is empty"));
}

bool keel_close_picture(keel_picture *picture) {
    keel_contents_release(picture->file);
    keel_free(picture->memory, picture->pixels);
    keel_free(picture->memory, picture->exif.items);
    keel_free(picture->memory, picture->xmp.items);
    keel_error_blame_file(picture->memory->error, picture->path);
    return keel_sound(picture->memory);
}

static bool decode(keel_picture *picture, bool with_pixels) {
    return picture->is_png ? keel_decode_png(picture, with_pixels)
                           : keel_decode_jpeg(picture, with_pixels);
}

/* Of a picture of 16 bits, where it is not transparent. */
static int64_t find_brightest(const keel_picture *picture) {
    const uint16_t *pixel = picture->pixels;
    int64_t channels = picture->shape.channels, brightest = 0;
    for (int64_t i = 0; i < picture->shape.height * picture->shape.width;
         i++, pixel += channels + picture->has_alpha)
        for (int64_t channel = 0; channel < channels; channel++)
            if (!picture->has_alpha || pixel[channels] > 0)
                brightest = keel_larger(brightest, pixel[channel]);
    return brightest;
}

/* A PNG's orientation may follow its pixels, and matters here only if it might keep its size. */
static bool measuring_needs_pixels(const keel_picture *picture) {
    keel_picture_shape shape = picture->shape;
    return shape.white || (picture->is_png && shape.height != shape.width &&
                           keel_larger(shape.height, shape.width) <= KEEL_LARGEST_KEPT_SIDE);
}

bool keel_measure_picture(keel_memory *memory, const char *path, keel_picture_shape *shape) {
    keel_picture picture;
    if (keel_open_picture(memory, path, &picture) && decode(&picture, false) &&
        measuring_needs_pixels(&picture) && decode(&picture, true) && picture.shape.white)
        picture.shape.white = keel_larger(find_brightest(&picture), 1);
    *shape = keel_turn_shape(picture.shape, keel_find_orientation(&picture));
    return keel_close_picture(&picture);
}

/* From a pixel as its file has it to its grey or colours, in the wanted range. */
static void flatten_pixel(const keel_picture *picture, int64_t index, uint32_t wanted_white,
                          uint32_t values[4]) {
    int64_t channels = picture->shape.channels,
            count = channels + (picture->has_alpha || picture->has_inks);
    bool is_deep = picture->shape.white, stays_deep = is_deep && wanted_white;
    uint32_t full = stays_deep ? UINT16_MAX : UINT8_MAX,
             white = stays_deep ? wanted_white : UINT8_MAX;
    for (int64_t i = 0; i < count; i++)
        values[i] = keel_get_sample(picture->pixels, is_deep, index * count + i) >>
                    (is_deep && !stays_deep ? 8 : 0);
    for (int64_t i = 0; i < channels && count > channels; i++)
        values[i] = (values[i] * values[channels] +
                     (picture->has_alpha ? white * (full - values[channels]) : 0) + full / 2) /
                    full;
    for (int64_t i = 0; i < channels && !is_deep && wanted_white; i++)
        values[i] = (values[i] * wanted_white + UINT8_MAX / 2) / UINT8_MAX;
}

/* ITU-R 601's weights, in 65,536ths. */
static uint32_t grey_of(const uint32_t colours[3]) {
    return (19595 * colours[0] + 38470 * colours[1] + 7471 * colours[2] + (1 << 15)) >> 16;
}

bool keel_flatten_picture(keel_picture *picture, keel_picture_shape wanted) {
    keel_picture_shape flat = {picture->shape.height, picture->shape.width,
                               keel_smaller(picture->shape.channels, wanted.channels),
                               wanted.white};
    bool turns_grey = flat.channels < picture->shape.channels;
    if (!picture->has_alpha && !picture->has_inks && !turns_grey &&
        !picture->shape.white == !wanted.white)
        return true;
    void *pixels = keel_allocate(picture->memory, keel_picture_bytes(flat));
    if (!pixels)
        return false;
    for (int64_t i = 0; i < flat.height * flat.width; i++) {
        uint32_t values[4] = {0};
        flatten_pixel(picture, i, (uint32_t)wanted.white, values);
        for (int64_t channel = 0; channel < flat.channels; channel++)
            keel_set_sample(pixels, flat.white, i * flat.channels + channel,
                            turns_grey ? grey_of(values) : values[channel]);
    }
    keel_free(picture->memory, picture->pixels);
    picture->pixels = pixels;
    picture->shape = flat;
    return true;
}

static bool check_brightness(const keel_picture *picture, keel_picture_shape wanted) {
    int64_t brightest = picture->shape.white && !wanted.white ? find_brightest(picture) : 0;
    return brightest == 0 || brightest > UINT8_MAX ||
           KEEL_BAD_DATA(picture->memory,
                         "%s: has 16 bits and no value above %" PRId64
                         ", so it would be all black for a model that was trained on 8 bits. Save "
                         "it with 8 bits, or train on pictures like it.",
                         picture->path, brightest);
}

/* Each pass rounds, so their order counts: Pillow goes across the upright picture first. */
bool keel_load_picture(keel_memory *memory, const char *path, keel_picture_shape shape,
                       void *pixels) {
    keel_picture picture;
    if (keel_open_picture(memory, path, &picture) && decode(&picture, true) &&
        check_brightness(&picture, shape) && keel_flatten_picture(&picture, shape)) {
        int orientation = keel_find_orientation(&picture);
        bool lies_on_side = keel_swaps_axes(orientation);
        if (keel_resample(&picture, lies_on_side, shape.width) &&
            keel_resample(&picture, !lies_on_side, shape.height))
            keel_set_upright(picture.pixels, picture.shape, orientation, shape.channels, pixels);
    }
    return keel_close_picture(&picture);
}
