/* Regular expressions, as trees. */
#ifndef KEEL_TEXT_PATTERN_H
#define KEEL_TEXT_PATTERN_H

#include "text/characters.h"

enum {
    KEEL_UNBOUNDED = -1
};

typedef enum keel_dialect {
    KEEL_DIALECT_PCRE, /* for the whole of a text */
    /* JSON Schema's, for a part of a text. Lookaheads come only straight after a leading ^, in a
     * pattern of one branch. Validators disagree on \d, \s and \w beyond ASCII, and the tree
     * matches only where ECMAScript, Python and Rust all would. */
    KEEL_DIALECT_ECMA
} keel_dialect;

typedef enum keel_term_kind {
    KEEL_TERM_CHARACTERS,
    KEEL_TERM_SEQUENCE,
    KEEL_TERM_CHOICE,
    KEEL_TERM_REPEAT,
    /* Only in ECMA's dialect: ^ and $, and (?=...) and (?!...), which have one part. */
    KEEL_TERM_START,
    KEEL_TERM_END,
    KEEL_TERM_AHEAD,
    KEEL_TERM_NOT_AHEAD
} keel_term_kind;

/* Terms refer to each other by number, with -1 for none. A term's parts are listed from the last.
 */
typedef struct keel_term {
    keel_term_kind kind;
    int32_t last_part, previous;
    int32_t least, most; /* of a repeat; or for characters, where their ranges begin and end */
} keel_term;

typedef struct keel_pattern {
    KEEL_ARRAY(keel_term) terms;
    keel_characters ranges;
    int32_t root;
} keel_pattern;

/* From valid UTF-8. The pattern starts zeroed, and must be cleared even after a failure. */
bool keel_parse_pattern(keel_memory *memory, const char *text, keel_dialect dialect,
                        keel_pattern *pattern);
void keel_pattern_clear(keel_memory *memory, keel_pattern *pattern);

#endif
