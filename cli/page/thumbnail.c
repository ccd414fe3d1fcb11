/* A small picture is kept exactly, as a PNG. A larger one is shrunk, and in colour becomes a WebP,
 * which takes a tenth of the room. */
#include "page/sections.h"

#include "base/compress.h"
#include "base/integer.h"
#include "features/resize.h"

#include <nettle/base64.h>
#include <webp/encode.h>

enum {
    LONGEST_EXACT_SIDE = 64,
    LONGEST_SIDE = 160,
    QUALITY = 75
};

static void add_image(keel_html *html, const char *format, keel_span bytes, bool is_coarse) {
    KEEL_HTML(html, "<img alt=\"The picture\"%s src=\"data:image/%s;base64,",
              is_coarse ? " class=\"coarse\"" : "", format);
    int64_t length = (int64_t)BASE64_ENCODE_RAW_LENGTH(bytes.length);
    if (!KEEL_RESERVE(html->memory, &html->text, html->text.count + length + 1))
        return;
    base64_encode_raw(html->text.items + html->text.count, bytes.length,
                      (const uint8_t *)bytes.text);
    html->text.count += length;
    KEEL_HTML(html, "\">");
}

static void add_png(keel_html *html, keel_pixels picture, bool is_coarse) {
    keel_text png = {0};
    if (keel_append_png(html->memory, &png, picture.values, picture.height, picture.width,
                        picture.channels))
        add_image(html, "png", (keel_span){png.items, (size_t)png.count}, is_coarse);
    keel_free(html->memory, png.items);
}

static void add_webp(keel_html *html, keel_pixels picture) {
    uint8_t *webp = NULL;
    size_t size = WebPEncodeRGB(picture.values, (int)picture.width, (int)picture.height,
                                3 * (int)picture.width, QUALITY, &webp);
    if (size > 0)
        add_image(html, "webp", (keel_span){(const char *)webp, size}, false);
    else
        keel_error_set(html->memory->error, KEEL_ERROR_MEMORY, "out of memory for a thumbnail");
    WebPFree(webp);
}

void keel_add_thumbnail(keel_html *html, const keel_mistake *mistake) {
    const keel_pixels whole = {.values = mistake->pixels,
                               .height = mistake->height,
                               .width = mistake->width,
                               .channels = mistake->channels};
    int64_t side = keel_larger(whole.height, whole.width), kept = keel_smaller(side, LONGEST_SIDE);
    if (side <= LONGEST_EXACT_SIDE) {
        add_png(html, whole, true);
        return;
    }
    uint8_t values[LONGEST_SIDE * LONGEST_SIDE * 3];
    const keel_pixels small = {.values = values,
                               .height = keel_divide_up(whole.height * kept, side),
                               .width = keel_divide_up(whole.width * kept, side),
                               .channels = whole.channels};
    if (!keel_resize_pixels(html->memory, whole, keel_whole_axis(whole.height, small.height),
                            keel_whole_axis(whole.width, small.width), KEEL_FILTER_BICUBIC, values))
        return;
    if (small.channels == 3)
        add_webp(html, small);
    else
        add_png(html, small, false);
}
