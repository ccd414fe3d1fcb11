/* One form for the texts that Unicode can write in several ways. */
#ifndef KEEL_FEATURES_SPELLING_H
#define KEEL_FEATURES_SPELLING_H

#include "base/text.h"

/* The text in NFC and trimmed, with one plain space for each run of spaces of any kind, and with no
 * invisible marks such as a zero-width space. The result lies in `text` or in `scratch`. Of a text
 * that is too long to be a name, or is not UTF-8, only the ends are trimmed. */
keel_span keel_tidy(keel_memory *memory, keel_span text, keel_text *scratch);

/* The same without letter case or width. `text` must not lie in `scratch`. */
keel_span keel_fold_case(keel_memory *memory, keel_span text, keel_text *scratch);

/* Whether two names, of which one is not ASCII, fold alike but for spaces, dots, dashes and
 * underscores. */
bool keel_spelt_alike(const char *a, const char *b);

/* How many columns of a terminal the text takes. A byte that is not UTF-8 takes one. */
int keel_display_width(const char *text);

#endif
