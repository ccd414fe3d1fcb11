/* A text file in one piece, with its line ends as they are. */
#ifndef KEEL_DATA_TEXT_WHOLE_TEXT_H
#define KEEL_DATA_TEXT_WHOLE_TEXT_H

#include "data/text_file.h"

/* Fills an empty text with the file, unless it has more than `max_bytes` and that is not 0. The
 * text is a C string afterwards. */
bool keel_read_whole_text(keel_memory *memory, const char *path, keel_decoding *decoding,
                          int64_t max_bytes, keel_text *text);

#endif
