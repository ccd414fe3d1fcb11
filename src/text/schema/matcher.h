/* A deterministic automaton over characters, for the strings in which each of some patterns finds a
 * match. It is built whole, so that it can tell which lengths lie ahead of a state. */
#ifndef KEEL_TEXT_SCHEMA_MATCHER_H
#define KEEL_TEXT_SCHEMA_MATCHER_H

#include "text/characters.h"

enum {
    KEEL_MATCHER_DEAD = 0,
    KEEL_MATCHER_START = 1
};

typedef struct keel_matcher {
    KEEL_ARRAY(uint32_t) columns; /* the first character of each, rising from 0 */
    KEEL_ARRAY(int32_t) moves;    /* by state and column */
    int32_t state_count, least;
    /* By a count from 0 to `least`, and by state: the fewest characters, and no fewer than that
     * count, that lead to a match; or INT32_MAX. */
    int32_t *distances;
} keel_matcher;

/* From `patterns` of ECMA's dialect, each with its terminator, for strings of `least` characters or
 * more. It takes its work off `*steps`, and fails with KEEL_ERROR_ARGUMENT if they run out. The
 * matcher starts zeroed, and must be cleared even after a failure. */
bool keel_build_matcher(keel_memory *memory, keel_span patterns, int32_t least, int64_t *steps,
                        keel_matcher *matcher);
void keel_matcher_clear(keel_memory *memory, keel_matcher *matcher);

int32_t keel_matcher_column(const keel_matcher *matcher, uint32_t point);

static inline int32_t keel_matcher_move(const keel_matcher *matcher, int32_t state,
                                        int32_t column) {
    return matcher->moves.items[state * matcher->columns.count + column];
}

/* The fewest characters that complete a string which has `length` so far; or INT32_MAX. */
static inline int32_t keel_matcher_distance(const keel_matcher *matcher, int32_t state,
                                            int64_t length) {
    int64_t lacking = length < matcher->least ? matcher->least - length : 0;
    return matcher->distances[lacking * matcher->state_count + state];
}

#endif
