/* Reading one character of a JSON string, byte by byte: UTF-8, a short escape, \uXXXX or a
 * surrogate pair. Half a pair is refused. So is \u for printable ASCII, but for the few signs that
 * writers escape for the sake of HTML: a model would fall into it where little else is allowed. */
#ifndef KEEL_TEXT_SCHEMA_SPELLING_H
#define KEEL_TEXT_SCHEMA_SPELLING_H

#include "text/characters.h"

enum {
    KEEL_MOST_SPELLED_RANGES = 11
};

/* A zeroed one stands between characters. It has no padding. */
typedef struct keel_spelling {
    uint32_t value;
    uint8_t stage, left; /* bytes or digits to come */
    uint16_t detail;     /* the length of UTF-8, or the high surrogate */
} keel_spelling;

/* The characters that a spelling can still become. */
typedef struct keel_spelled {
    keel_character_range ranges[KEEL_MOST_SPELLED_RANGES];
    int count;
    bool is_whole;   /* so there is one, and the spelling is zero again */
    bool is_settled; /* by keel_settle_spelling, and the ranges mean nothing */
} keel_spelled;

static inline bool keel_is_between_characters(const keel_spelling *spelling) {
    return spelling->stage == 0;
}

/* False if no character is spelled so. A bare quote is none. */
bool keel_spell(keel_spelling *spelling, uint8_t byte, keel_spelled *spelled);

/* For a caller to whom all of the ranges are alike: forgets the bytes so far, so that such states
 * are few. False, with no change, where the rest of the spelling depends on them. */
bool keel_settle_spelling(keel_spelling *spelling, const keel_spelled *spelled);

#endif
