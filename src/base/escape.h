/* UTF-8, and writing users' text into other languages so that it stays text. */
#ifndef KEEL_BASE_ESCAPE_H
#define KEEL_BASE_ESCAPE_H

#include "base/text.h"

#define KEEL_REPLACEMENT "\xEF\xBF\xBD"

/* The length of the well-formed character at `text`, or 0. It reads no further than a bad byte. */
int keel_character_length(const char *text);
bool keel_is_utf8(const char *text);

/* How many of `size` bytes, from 0 to 4, begin a well-formed character. `*whole` says whether they
 * end it. */
int keel_character_start(const char *text, size_t size, bool *whole);

/* Between a well-formed character and its code point. The first moves `*text` past it; the second
 * returns its length. */
uint32_t keel_read_character(const char **text);
int keel_write_character(uint32_t point, char text[4]);

/* By Unicode's White_Space. */
bool keel_is_white_space(uint32_t point);

/* The length of the white space or control character that `text` starts with, or 0. */
size_t keel_gap_length(keel_span text);

typedef enum keel_language {
    KEEL_IN_DOT,     /* inside a quoted label */
    KEEL_IN_XML,     /* as content or an attribute's value */
    KEEL_IN_JSON,    /* inside a string */
    KEEL_IN_TERMINAL /* on one line */
} keel_language;

/* Moves past one character, and gives what stands for it: a question mark for a control character,
 * or for a byte that is not UTF-8. */
keel_span keel_escape_next(const char **text, keel_language language);

/* Appends the whole text so. */
bool keel_append_escaped(keel_memory *memory, keel_text *out, const char *text,
                         keel_language language);

/* Appends a word to a command line, in quotes if a shell needs them. */
bool keel_append_for_shell(keel_memory *memory, keel_text *out, const char *word);

#endif
