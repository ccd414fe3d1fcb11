/* How a run of format 1 reads text: as UTF-16 or UTF-32 if it looks so, and else as UTF-8 in which
 * each other byte is Windows-1252. */
#ifndef KEEL_DATA_FORMAT_1_TEXT_H
#define KEEL_DATA_FORMAT_1_TEXT_H

#include "data/encoding.h"

#define KEEL_FORMAT_1_STRAY_BYTES "WINDOWS-1252"

/* With no mark, UTF-16 shows in the zero bytes of its digits and separators, all on one side. */
static inline keel_encoding keel_format_1_encoding(keel_span start) {
    size_t zeros[2] = {0}, count = start.length < 4096 ? start.length : 4096;
    for (size_t i = 0; i < count; i++)
        zeros[i % 2] += start.text[i] == 0;
    keel_encoding marked = keel_detect_encoding((keel_span){start.text, count < 4 ? count : 4});
    if (keel_is_unicode(&marked) && strcmp(marked.name, KEEL_UTF_8) != 0)
        return marked;
    return keel_encoding_named(zeros[1] > count / 8 + 8 * zeros[0]   ? "UTF-16LE"
                               : zeros[0] > count / 8 + 8 * zeros[1] ? "UTF-16BE"
                                                                     : KEEL_UTF_8);
}

#endif
