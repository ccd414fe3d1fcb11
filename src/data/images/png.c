/* The values of a PNG are taken as they are stored: no gamma or colour profile is applied. */
#include "base/ascii.h"
#include "data/images/image.h"
#include "data/messages.h"

#include <png.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum {
    LONGEST_NOTE = 1 << 20
};

typedef struct decoding {
    keel_image *image;
    png_structp png;
    png_infop info;
    size_t position;
    bool has_all_rows;
} decoding;

/* What follows the pixels may be missing, as it may for viewers. */
static void on_error(png_structp png, const char *message) {
    const decoding *self = png_get_error_ptr(png);
    if (!self->has_all_rows)
        (void)KEEL_BAD_DATA(self->image->memory, "%s: the PNG is cut off or damaged: %s",
                            self->image->path, message);
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, const char *message) {
}

static void read_bytes(png_structp png, png_bytep destination, size_t count) {
    decoding *self = png_get_io_ptr(png);
    if (count > self->image->file->size - self->position)
        png_error(png, "it ends too soon");
    memcpy(destination, self->image->file->data + self->position, count);
    self->position += count;
}

/* What follows the next such character, or nothing. */
static keel_span after(keel_span text, char mark) {
    const char *found = memchr(text.text, mark, text.length);
    size_t skipped = found ? (size_t)(found + 1 - text.text) : text.length;
    return (keel_span){text.text + skipped, text.length - skipped};
}

/* Adds the text of a chunk of any of the three kinds, if it has that keyword. */
static void take_text(keel_memory *memory, const png_unknown_chunk *chunk, const char *keyword,
                      keel_text *text) {
    size_t lead = strlen(keyword) + 1;
    if (memcmp(chunk->name + 2, "Xt", 2) != 0 || chunk->size < lead + 2 ||
        memcmp(chunk->data, keyword, lead) != 0)
        return;
    size_t flags = *chunk->name == 'i' ? 2 : *chunk->name == 'z';
    keel_span rest = {(const char *)chunk->data + lead + flags, chunk->size - lead - flags};
    if (*chunk->name == 'i')
        rest = after(after(rest, '\0'), '\0'); /* a language, and the keyword in it */
    if (*chunk->name == 'z' || (*chunk->name == 'i' && chunk->data[lead])) {
        uLongf size = LONGEST_NOTE;
        char *unpacked = keel_allocate(memory, size);
        if (unpacked &&
            uncompress((Bytef *)unpacked, &size, (const Bytef *)rest.text, rest.length) == Z_OK)
            keel_text_add(memory, text, unpacked, size);
        keel_free(memory, unpacked);
    } else {
        keel_text_add(memory, text, rest.text, rest.length);
    }
}

/* ImageMagick's way: three lines, and then the bytes in hexadecimal. */
static void take_raw_profile(keel_image *image, const png_unknown_chunk *chunk) {
    keel_text text = {0};
    take_text(image->memory, chunk, "Raw profile type exif", &text);
    keel_span digits = {text.items ? text.items : "", (size_t)text.count};
    digits = after(after(after(digits, '\n'), '\n'), '\n');
    for (size_t i = 0; i + 1 < digits.length; i++) {
        if (!keel_is_hex_digit(digits.text[i]))
            continue;
        char byte = (char)strtol((char[]){digits.text[i], digits.text[i + 1], '\0'}, NULL, 16);
        keel_text_add(image->memory, &image->exif, &byte, 1);
        i++;
    }
    keel_free(image->memory, text.items);
}

/* It gets every chunk that the pixels do not need, and leaves libpng those marked as critical. */
static int on_chunk(png_structp png, png_unknown_chunkp chunk) {
    keel_image *image = png_get_user_chunk_ptr(png);
    if (chunk->size > 0 && memcmp(chunk->name, "eXIf", 4) == 0) {
        image->exif.count = 0;
        keel_text_add(image->memory, &image->exif, (const char *)chunk->data, chunk->size);
    }
    if (image->exif.count == 0)
        take_raw_profile(image, chunk);
    if (image->xmp.count == 0)
        take_text(image->memory, chunk, "XML:com.adobe.xmp", &image->xmp);
    return keel_is_lower((char)*chunk->name);
}

static void read_pixels(decoding *self) {
    keel_image *image = self->image;
    png_set_expand(self->png);
    png_set_swap(self->png);
    int passes = png_set_interlace_handling(self->png);
    png_read_update_info(self->png, self->info);
    image->has_alpha = png_get_channels(self->png, self->info) > image->shape.channels;
    size_t stride = png_get_rowbytes(self->png, self->info), height = (size_t)image->shape.height;
    uint8_t *pixels = image->pixels = keel_allocate(image->memory, stride * height);
    if (!pixels)
        return;
    for (int pass = 0; pass < passes; pass++)
        for (size_t y = 0; y < height; y++)
            png_read_row(self->png, pixels + y * stride, NULL);
    self->has_all_rows = true;
    png_read_end(self->png, self->info);
}

static void read_file(decoding *self, bool with_pixels) {
    png_set_read_fn(self->png, self, read_bytes);
    png_set_user_limits(self->png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_set_keep_unknown_chunks(self->png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_read_user_chunk_fn(self->png, self->image, on_chunk);
    png_read_info(self->png, self->info);
    self->image->shape = (keel_image_shape){
        .height = png_get_image_height(self->png, self->info),
        .width = png_get_image_width(self->png, self->info),
        .channels = png_get_color_type(self->png, self->info) & PNG_COLOR_MASK_COLOR ? 3 : 1,
        .white = png_get_bit_depth(self->png, self->info) == 16 ? UINT16_MAX : 0};
    if (keel_check_image_size(self->image, KEEL_MOST_PNG_PIXELS_A_BYTE) && with_pixels)
        read_pixels(self);
}

/* The state lies in the caller's frame, so the jump leaves its values defined. */
static void guard(decoding *self, bool with_pixels) {
    if (setjmp(png_jmpbuf(self->png)) == 0)
        read_file(self, with_pixels);
}

bool keel_decode_png(keel_image *image, bool with_pixels) {
    decoding self = {.image = image};
    self.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &self, on_error, on_warning);
    self.info = png_create_info_struct(self.png);
    if (self.info)
        guard(&self, with_pixels);
    else
        keel_error_set(image->memory->error, KEEL_ERROR_MEMORY, "out of memory for libpng");
    png_destroy_read_struct(&self.png, &self.info, NULL);
    return keel_sound(image->memory);
}
