#include "base/escape.h"

#include <string.h>

int keel_character_start(const char *text, size_t size, bool *whole) {
    const unsigned char *bytes = (const unsigned char *)text, first = bytes[0];
    int length = first < 0x80   ? 1
                 : first < 0xC2 ? 0
                 : first < 0xE0 ? 2
                 : first < 0xF0 ? 3
                 : first < 0xF5 ? 4
                                : 0;
    /* The second byte's range rules out long forms, surrogates, and all past U+10FFFF. */
    unsigned low = first == 0xE0 ? 0xA0 : first == 0xF0 ? 0x90 : 0x80;
    unsigned high = first == 0xED ? 0x9F : first == 0xF4 ? 0x8F : 0xBF;
    *whole = false;
    for (int i = 1; i < length; i++, low = 0x80, high = 0xBF)
        if ((size_t)i == size || bytes[i] < low || bytes[i] > high)
            return i;
    *whole = length > 0;
    return length;
}

int keel_character_length(const char *text) {
    bool whole;
    int length = keel_character_start(text, 4, &whole);
    return whole ? length : 0;
}

uint32_t keel_read_character(const char **text) {
    int length = keel_character_length(*text);
    uint32_t point = (unsigned char)*(*text)++ & (length > 1 ? 0x7Fu >> length : 0xFF);
    for (int i = 1; i < length; i++)
        point = point << 6 | ((unsigned char)*(*text)++ & 0x3F);
    return point;
}

bool keel_is_white_space(uint32_t point) {
    return (point >= 9 && point <= 13) || point == ' ' || point == 0x85 || point == 0xA0 ||
           point == 0x1680 || (point >= 0x2000 && point <= 0x200A) || point == 0x2028 ||
           point == 0x2029 || point == 0x202F || point == 0x205F || point == 0x3000;
}

size_t keel_gap_length(keel_span text) {
    if (text.length == 0 || (unsigned char)*text.text < 0x80)
        return text.length > 0 && (unsigned char)*text.text <= ' ';
    bool whole;
    int length = keel_character_start(text.text, text.length, &whole);
    return whole && keel_is_white_space(keel_read_character(&text.text)) ? (size_t)length : 0;
}

int keel_write_character(uint32_t point, char text[4]) {
    int length = 1 + (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    for (int i = length - 1; i > 0; i--, point >>= 6)
        text[i] = (char)(0x80 | (point & 0x3F));
    text[0] = (char)(length > 1 ? (0xFF00u >> length | point) : point);
    return length;
}

bool keel_is_utf8(const char *text) {
    for (int length; *text; text += length) {
        length = keel_character_length(text);
        if (length == 0)
            return false;
    }
    return true;
}

/* The controls of C0 and C1, and the two characters that XML forbids. */
static bool is_unprintable(const char *text) {
    const unsigned char *bytes = (const unsigned char *)text;
    return bytes[0] < ' ' || bytes[0] == 0x7F || (bytes[0] == 0xC2 && bytes[1] < 0xA0) ||
           (bytes[0] == 0xEF && bytes[1] == 0xBF && bytes[2] >= 0xBE);
}

/* Inside a quoted label, Graphviz gives a meaning to entities as well as to backslashes. */
static const char *spelling(char character, keel_language language) {
    static const struct {
        char character;
        const char *in[KEEL_IN_TERMINAL + 1];
    } special[] = {{'&', {"&amp;", "&amp;"}},      {'"', {"\\\"", "&quot;", "\\\""}},
                   {'\\', {"\\\\", NULL, "\\\\"}}, {'<', {NULL, "&lt;"}},
                   {'>', {NULL, "&gt;"}},          {'\'', {NULL, "&#39;"}}};
    for (int i = 0; i < KEEL_COUNT(special); i++)
        if (special[i].character == character)
            return special[i].in[language];
    return NULL;
}

keel_span keel_escape_next(const char **text, keel_language language) {
    const char *at = *text;
    size_t length = (size_t)keel_character_length(at);
    const char *other = length == 0 || is_unprintable(at) ? "?" : spelling(*at, language);
    *text += length > 0 ? length : 1;
    return other ? keel_span_of(other) : (keel_span){at, length};
}

bool keel_append_escaped(keel_memory *memory, keel_text *out, const char *text,
                         keel_language language) {
    bool ok = keel_text_add(memory, out, "", 0);
    while (ok && *text) {
        keel_span piece = keel_escape_next(&text, language);
        ok = keel_text_add(memory, out, piece.text, piece.length);
    }
    return ok;
}

bool keel_append_for_shell(keel_memory *memory, keel_text *out, const char *word) {
    bool is_plain = *word;
    for (const char *at = word; *at; at++)
        is_plain &= (unsigned char)*at > ' ' && !strchr("\"'\\$`!*?[]{}()<>|&;#~", *at);
    bool ok = keel_text_append(memory, out, "%s%s", out->count > 0 ? " " : "", is_plain ? "" : "'");
    for (; ok && *word; word++)
        ok = keel_text_add(memory, out, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
    return ok && keel_text_append(memory, out, "%s", is_plain ? "" : "'");
}
