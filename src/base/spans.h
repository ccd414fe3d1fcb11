/* Questions about pieces of a line. None depends on the locale. */
#ifndef KEEL_BASE_SPANS_H
#define KEEL_BASE_SPANS_H

#include "base/ascii.h"
#include "base/text.h"

static inline keel_span keel_span_between(const char *start, const char *end) {
    return (keel_span){start, (size_t)(end - start)};
}

static inline bool keel_span_is(keel_span span, const char *text) {
    return keel_span_equal(span, keel_span_of(text));
}

static inline bool keel_span_starts(keel_span span, const char *text) {
    return span.length >= strlen(text) && memcmp(span.text, text, strlen(text)) == 0;
}

static inline bool keel_span_holds(keel_span span, const char *text) {
    return memmem(span.text, span.length, text, strlen(text)) != NULL;
}

/* Whether the word, in any letter case, is in a list such as "|one|two|". */
static inline bool keel_span_among(keel_span word, const char *list) {
    char wanted[48] = "|";
    if (word.length == 0 || word.length + 3 > sizeof wanted || memchr(word.text, '|', word.length))
        return false;
    for (size_t i = 0; i < word.length; i++)
        wanted[i + 1] = keel_small_letter(word.text[i]);
    wanted[word.length + 1] = '|';
    return strstr(list, wanted) != NULL;
}

#endif
