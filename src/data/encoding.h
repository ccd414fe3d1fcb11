/* Which encoding some bytes have. */
#ifndef KEEL_DATA_ENCODING_H
#define KEEL_DATA_ENCODING_H

#include "base/text.h"

#define KEEL_UTF_8 "UTF-8"

/* A name that iconv takes. */
typedef struct keel_encoding {
    char name[40];
} keel_encoding;

/* What people mean by the name: Shift-JIS as Windows writes it, for one. */
keel_encoding keel_encoding_named(const char *name);

/* uchardet's answer; or UTF-8 if it has none. */
keel_encoding keel_detect_encoding(keel_span bytes);

bool keel_is_unicode(const keel_encoding *encoding);

/* Each gives the length of a start of the bytes. */
size_t keel_count_ascii(keel_span bytes);
size_t keel_count_utf8(keel_span bytes);

/* Whether they are UTF-8 but for a stray byte. uchardet takes some such text for another. */
bool keel_looks_like_utf8(keel_span bytes);

#endif
