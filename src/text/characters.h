/* Sets of Unicode characters, as ranges. */
#ifndef KEEL_TEXT_CHARACTERS_H
#define KEEL_TEXT_CHARACTERS_H

#include "base/text.h"

#define KEEL_LAST_CHARACTER 0x10FFFFu

typedef struct keel_character_range {
    uint32_t first, last;
} keel_character_range;

typedef KEEL_ARRAY(keel_character_range) keel_characters;

/* Sorts the ranges from `start` on and joins those that touch; with `negated`, replaces them by the
 * rest. */
void keel_tidy_characters(keel_memory *memory, keel_characters *set, int64_t start, bool negated);

/* Fills an empty set with what \d, \s or \w, by its letter, matches in all of ECMAScript, Python
 * and Rust; or with `is_wide`, in any of them. */
void keel_add_shorthand(keel_memory *memory, keel_characters *set, char letter, bool is_wide);

/* Adds every character that differs only in case from one in the ranges from `start` on. `cased`
 * starts empty, and keeps what the calls have in common; the caller frees it. */
void keel_add_other_cases(keel_memory *memory, keel_characters *set, int64_t start,
                          keel_text *cased);

#endif
