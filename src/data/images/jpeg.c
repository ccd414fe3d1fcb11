#include "data/images/image.h"
#include "data/messages.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jerror.h>
#include <jpeglib.h>

#define EXIF_LEAD "Exif\0"
#define XMP_LEAD "http://ns.adobe.com/xap/1.0/"

enum {
    MOST_PIXELS_A_BYTE = 8 * 64, /* in Huffman's coding, a block of 64 takes at least a bit */
    MOST_SCANS = 500,            /* each passes over the whole image, and may take a dozen bytes */
    NOTES_MARKER = JPEG_APP0 + 1
};

typedef struct decoding {
    struct jpeg_decompress_struct info; /* first, since callbacks get its address */
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf way_out;
    keel_image *image;
} decoding;

static void on_error(j_common_ptr info) {
    decoding *self = (decoding *)info;
    char message[JMSG_LENGTH_MAX];
    info->err->format_message(info, message);
    int code = info->err->msg_code;
    (void)KEEL_BAD_DATA(self->image->memory, "%s: the JPEG %s: %s", self->image->path,
                        code == JERR_BAD_PRECISION || code == JERR_SOF_UNSUPPORTED ||
                                code == JERR_IMAGE_TOO_BIG || code == JERR_OUT_OF_MEMORY
                            ? "cannot be read"
                            : "is cut off or damaged",
                        message);
    longjmp(self->way_out, 1);
}

/* Most warnings are about stray bytes that every viewer passes over. These mean lost pixels. */
static void on_message(j_common_ptr info, int level) {
    if (level < 0 &&
        (info->err->msg_code == JWRN_JPEG_EOF || info->err->msg_code == JWRN_HIT_MARKER))
        on_error(info);
}

static void on_progress(j_common_ptr info) {
    decoding *self = (decoding *)info;
    if (self->info.input_scan_number <= MOST_SCANS)
        return;
    (void)KEEL_BAD_DATA(self->image->memory, "%s: the JPEG has more than the limit of %d scans",
                        self->image->path, MOST_SCANS);
    longjmp(self->way_out, 1);
}

/* Keeps what follows the lead, with its NUL, in the first marker that starts with it. */
static void keep_note(decoding *self, const char *lead, size_t length, keel_text *note) {
    for (jpeg_saved_marker_ptr marker = self->info.marker_list; marker && note->count == 0;
         marker = marker->next)
        if (marker->data_length > length && memcmp(marker->data, lead, length) == 0)
            keel_text_add(self->image->memory, note, (const char *)marker->data + length,
                          marker->data_length - length);
}

static void read_pixels(decoding *self, int coarseness) {
    struct jpeg_decompress_struct *info = &self->info;
    keel_image *image = self->image;
    info->scale_denom = (unsigned)coarseness;
    jpeg_start_decompress(info);
    image->shape.height = info->output_height;
    image->shape.width = info->output_width;
    size_t stride = (size_t)info->output_width * (size_t)info->output_components;
    uint8_t *pixels = image->pixels = keel_allocate(image->memory, stride * info->output_height);
    while (pixels && info->output_scanline < info->output_height)
        jpeg_read_scanlines(info, &(JSAMPROW){pixels + stride * info->output_scanline}, 1);
}

static void read_file(decoding *self, int coarseness) {
    struct jpeg_decompress_struct *info = &self->info;
    keel_image *image = self->image;
    jpeg_create_decompress(info);
    self->progress.progress_monitor = on_progress;
    info->progress = &self->progress;
    jpeg_mem_src(info, image->file->data, image->file->size);
    jpeg_save_markers(info, NOTES_MARKER, 0xFFFF);
    jpeg_read_header(info, TRUE);
    image->shape = (keel_image_shape){.height = info->image_height,
                                      .width = info->image_width,
                                      .channels = info->num_components == 1 ? 1 : 3};
    image->has_inks = info->num_components == 4;
    image->is_adobes = info->saw_Adobe_marker;
    info->out_color_space = info->num_components == 1 ? JCS_GRAYSCALE
                            : image->has_inks         ? JCS_CMYK
                                                      : JCS_RGB;
    keep_note(self, EXIF_LEAD, sizeof EXIF_LEAD, &image->exif);
    keep_note(self, XMP_LEAD, sizeof XMP_LEAD, &image->xmp);
    if (keel_check_image_size(image, info->arith_code ? INT64_MAX : MOST_PIXELS_A_BYTE) &&
        coarseness > 0)
        read_pixels(self, coarseness);
}

/* The state lies in the caller's frame, so the jump leaves its values defined. */
static void guard(decoding *self, int coarseness) {
    if (setjmp(self->way_out) == 0)
        read_file(self, coarseness);
}

bool keel_decode_jpeg(keel_image *image, int coarseness) {
    decoding self = {.image = image};
    self.info.err = jpeg_std_error(&self.errors);
    self.errors.error_exit = on_error;
    self.errors.emit_message = on_message;
    guard(&self, coarseness);
    jpeg_destroy_decompress(&self.info);
    return keel_sound(image->memory);
}
