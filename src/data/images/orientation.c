/* Which way up an image is stored, and setting it upright. */
#include "data/images/image.h"

#include <string.h>

#define EXIF_LEAD "Exif\0"
#define XMP_KEY "tiff:Orientation"

enum {
    ORIENTATION_TAG = 0x112,
    HEADER_BYTES = 8,
    ENTRY_BYTES = 12,
    TYPE_U32 = 4,
    TYPE_I32 = 9,
    LAST_ORIENTATION = 8
};

static size_t read_unsigned(const uint8_t *bytes, int count, bool big_endian) {
    size_t value = 0;
    for (int i = 0; i < count; i++)
        value = value << 8 | bytes[big_endian ? i : count - 1 - i];
    return value;
}

/* It is an entry of the first directory. Some programs repeat the lead of a JPEG's marker. */
int64_t keel_exif_orientation(const keel_text *exif, bool is_lenient) {
    const uint8_t *tiff = (const uint8_t *)exif->items;
    size_t size = (size_t)exif->count;
    while (is_lenient && size >= sizeof EXIF_LEAD &&
           memcmp(tiff, EXIF_LEAD, sizeof EXIF_LEAD) == 0) {
        tiff += sizeof EXIF_LEAD;
        size -= sizeof EXIF_LEAD;
    }
    if (size < HEADER_BYTES)
        return -1;
    bool big_endian = *tiff == 'M';
    size_t at = read_unsigned(tiff + 4, 4, big_endian) + 2;
    for (size_t left = at <= size ? read_unsigned(tiff + at - 2, 2, big_endian) : 0;
         left > 0 && at + ENTRY_BYTES <= size; left--, at += ENTRY_BYTES) {
        size_t type = read_unsigned(tiff + at + 2, 2, big_endian);
        if (read_unsigned(tiff + at, 2, big_endian) == ORIENTATION_TAG)
            return (int64_t)read_unsigned(
                tiff + at + 8, is_lenient && (type == TYPE_U32 || type == TYPE_I32) ? 4 : 2,
                big_endian);
    }
    return -1;
}

/* As an attribute or as an element. */
static int64_t xmp_orientation(const keel_text *xmp) {
    static const char *const spellings[] = {XMP_KEY "=\"", XMP_KEY ">"};
    for (int i = 0; i < KEEL_COUNT(spellings) && xmp->count > 0; i++) {
        size_t length = strlen(spellings[i]);
        const char *found = memmem(xmp->items, (size_t)xmp->count - 1, spellings[i], length);
        if (found)
            return found[length] - '0';
    }
    return -1;
}

int keel_find_orientation(const keel_image *image) {
    int64_t found = keel_exif_orientation(&image->exif, true);
    found = found < 0 ? xmp_orientation(&image->xmp) : found;
    return found > 0 && found <= LAST_ORIENTATION ? (int)found : 0;
}

keel_image_shape keel_turn_shape(keel_image_shape shape, int orientation) {
    return keel_swaps_axes(orientation) ? (keel_image_shape){.height = shape.width,
                                                             .width = shape.height,
                                                             .channels = shape.channels,
                                                             .white = shape.white}
                                        : shape;
}

/* The pattern of mirrors follows from Exif's table. */
void keel_set_upright(const void *stored, keel_image_shape shape, int orientation, int64_t channels,
                      void *pixels) {
    static const bool mirrors_x[9] = {[2] = true, [3] = true, [6] = true, [7] = true},
                      mirrors_y[9] = {[3] = true, [4] = true, [7] = true, [8] = true};
    keel_image_shape shown = keel_turn_shape(shape, orientation);
    for (int64_t y = 0, next = 0; y < shown.height; y++) {
        for (int64_t x = 0; x < shown.width; x++) {
            int64_t across = mirrors_x[orientation] ? shown.width - 1 - x : x,
                    down = mirrors_y[orientation] ? shown.height - 1 - y : y,
                    first = shape.channels * (keel_swaps_axes(orientation)
                                                  ? across * shape.width + down
                                                  : down * shape.width + across);
            for (int64_t channel = 0; channel < channels; channel++)
                keel_set_sample(pixels, shape.white, next++,
                                keel_get_sample(stored, shape.white,
                                                first + (shape.channels > 1 ? channel : 0)));
        }
    }
}
