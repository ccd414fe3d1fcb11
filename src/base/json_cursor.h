/* Walks JSON that lies in memory and ends with a zero, and builds nothing. Unlike Jansson it takes
 * what programs really write: NaN and Infinity, and strings that were never escaped. */
#ifndef KEEL_BASE_JSON_CURSOR_H
#define KEEL_BASE_JSON_CURSOR_H

#include "base/text.h"

typedef struct keel_json_cursor {
    const char *at;
    bool guesses; /* whether a quote ends a string only if JSON could go on after it */
    bool mended;  /* set when it passes a control character, or a backslash that escapes nothing */
    bool failed;  /* after which nothing more is read */
} keel_json_cursor;

typedef struct keel_json_token {
    keel_span text; /* of a string, without its quotes and still escaped */
    bool is_string;
} keel_json_token;

static inline const char *keel_json_after_space(const char *at) {
    while (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t')
        at++;
    return at;
}

/* Passes white space, and then the character if it is next. */
static inline bool keel_json_take(keel_json_cursor *cursor, char character) {
    cursor->at = keel_json_after_space(cursor->at);
    bool there = *cursor->at == character;
    cursor->at += there;
    return there;
}

/* Inside an object, moves to the next member's value. False after the last, or on a failure. */
bool keel_json_next_key(keel_json_cursor *cursor, keel_span *key);

/* Passes a member's value of any kind. */
keel_json_token keel_json_pass_value(keel_json_cursor *cursor);

/* A string's characters, which lie in `room` if it has escapes. */
keel_span keel_json_unescape(keel_memory *memory, keel_span escaped, keel_text *room);

#endif
