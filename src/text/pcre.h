/* PCRE2 over UTF-8, with its memory from a keel_memory. */
#ifndef KEEL_TEXT_PCRE_H
#define KEEL_TEXT_PCRE_H

#include "base/text.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

typedef struct keel_pcre {
    keel_memory *memory;
    pcre2_code *code;
    pcre2_match_data *found;
    pcre2_match_context *limits;
    bool takes_empty; /* matches */
} keel_pcre;

/* `source` is for the error. It must be cleared even after a failure. */
bool keel_pcre_compile(keel_pcre *self, keel_memory *memory, const char *source,
                       const char *pattern);
void keel_pcre_clear(keel_pcre *self);

/* The first match in valid UTF-8, from `start` on. False if there is none. */
bool keel_pcre_find(const keel_pcre *self, keel_span text, size_t start, keel_span *match);

#endif
