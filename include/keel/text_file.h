/* libkeel-data: a text file as UTF-8, however it was saved. */
#ifndef KEEL_TEXT_FILE_H
#define KEEL_TEXT_FILE_H

#include <keel/types.h>

KEEL_BEGIN_DECLARATIONS

typedef struct keel_text_options {
    uint32_t size, marker; /* set by the init function */
    /* A name that iconv knows, such as "gbk"; or NULL, the default, to detect it. A note names any
     * encoding but UTF-8. */
    const char *encoding;
    int64_t max_bytes; /* of UTF-8, past which the file is refused; 0, the default, for no limit */
} keel_text_options;

KEEL_API void keel_text_options_init(keel_text_options *options, size_t size);

/* The whole of a file or a pipe, plain or gzipped, as valid UTF-8 in a u8 tensor with one axis on
 * the CPU. A zero follows its last byte, so its keel_data is a C string. Line ends stay as they
 * are, and a byte order mark at the start is dropped.
 *
 * It is a KEEL_ERROR_FORMAT if the file is binary or damaged, or has a line of over 128 MiB. */
KEEL_API keel_tensor *keel_load_text(keel_context *context, const char *path,
                                     const keel_text_options *options);

KEEL_END_DECLARATIONS

#endif
