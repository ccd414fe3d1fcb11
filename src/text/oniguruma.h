/* A tokenizer's patterns are Oniguruma's, in Ruby's syntax, and keel matches with PCRE2. */
#ifndef KEEL_TEXT_ONIGURUMA_H
#define KEEL_TEXT_ONIGURUMA_H

#include "base/text.h"

/* Appends the PCRE2 pattern that matches the same. Syntax that keel cannot render is an error that
 * names `source` and quotes it. */
bool keel_translate_oniguruma(keel_memory *memory, const char *source, const char *pattern,
                              keel_text *out);

#endif
