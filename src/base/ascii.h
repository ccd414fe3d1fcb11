/* ctype.h and strcasecmp as the C locale has them, whatever locale the host program has set. In a
 * Turkish one "ID" is not "id", and in one of 8 bits the bytes of UTF-8 are letters and signs. */
#ifndef KEEL_BASE_ASCII_H
#define KEEL_BASE_ASCII_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static inline bool keel_is_digit(char character) {
    return (unsigned)(character - '0') < 10;
}

static inline bool keel_is_hex_digit(char character) {
    return keel_is_digit(character) || (unsigned)((character | 0x20) - 'a') < 6;
}

static inline bool keel_is_letter(char character) {
    return (unsigned)((character | 0x20) - 'a') < 26;
}

static inline bool keel_is_upper(char character) {
    return (unsigned)(character - 'A') < 26;
}

static inline bool keel_is_lower(char character) {
    return (unsigned)(character - 'a') < 26;
}

static inline bool keel_is_punctuation(char character) {
    return character > ' ' && character <= '~' && !keel_is_letter(character) &&
           !keel_is_digit(character);
}

static inline char keel_small_letter(char character) {
    return (char)(keel_is_letter(character) ? character | 0x20 : character);
}

static inline char keel_capital_letter(char character) {
    return (char)(keel_is_letter(character) ? character & ~0x20 : character);
}

static inline int keel_strncasecmp(const char *a, const char *b, size_t most) {
    for (size_t i = 0; i < most; i++) {
        int order = (uint8_t)keel_small_letter(a[i]) - (uint8_t)keel_small_letter(b[i]);
        if (order != 0 || !a[i])
            return order;
    }
    return 0;
}

static inline int keel_strcasecmp(const char *a, const char *b) {
    return keel_strncasecmp(a, b, SIZE_MAX);
}

static inline const char *keel_strcasestr(const char *text, const char *word) {
    for (size_t length = strlen(word); *text; text++)
        if (keel_strncasecmp(text, word, length) == 0)
            return text;
    return *word ? NULL : text;
}

#endif
