#include "features/spelling.h"

#include "features/cell.h"

#include <utf8proc.h>

enum {
    /* Putting marks in order takes time that grows with the square of their count. */
    LONGEST_NAME = 1024,
    /* A character folds and decomposes into no more characters than this for each of its bytes. */
    MOST_GROWTH = 2,
    MOST_POINTS = MOST_GROWTH * LONGEST_NAME + 1,
    FIRST_WIDE = 0xFF01 /* of ASCII's characters, as East Asian keyboards type them */
};

static bool is_ascii(keel_span text) {
    unsigned char bits = 0;
    for (size_t i = 0; i < text.length; i++)
        bits |= (unsigned char)text.text[i];
    return bits < 0x80;
}

static bool is_plain(keel_span text) {
    return is_ascii(text) && !memchr(text.text, '\t', text.length) &&
           !memmem(text.text, text.length, "  ", 2);
}

/* Returns how many code points it gives, or -1. Joiners and variation selectors are invisible too,
 * but change what their neighbours mean, and are not of the class of controls. */
static int64_t decompose(keel_span text, bool folds, int32_t points[MOST_POINTS]) {
    int options = UTF8PROC_STABLE | UTF8PROC_DECOMPOSE | (folds ? UTF8PROC_CASEFOLD : 0);
    int64_t kept = 0, count = text.length > LONGEST_NAME
                                  ? -1
                                  : utf8proc_decompose((const uint8_t *)text.text,
                                                       (utf8proc_ssize_t)text.length, points,
                                                       MOST_POINTS, (utf8proc_option_t)options);
    if (count < 0 || count >= MOST_POINTS)
        return -1;
    for (int64_t i = 0; i < count; i++) {
        const utf8proc_property_t *property = utf8proc_get_property(points[i]);
        bool is_space = property->category == UTF8PROC_CATEGORY_ZS || points[i] == '\t';
        if (folds && points[i] >= FIRST_WIDE && points[i] <= FIRST_WIDE + '~' - '!')
            points[i] -= FIRST_WIDE - '!';
        if (is_space ? kept > 0 && points[kept - 1] != ' '
                     : !property->ignorable || property->boundclass != UTF8PROC_BOUNDCLASS_CONTROL)
            points[kept++] = is_space ? ' ' : points[i];
    }
    return kept;
}

static keel_span normalise(keel_memory *memory, keel_span text, bool folds, keel_text *scratch) {
    int32_t points[MOST_POINTS];
    int64_t count = decompose(text, folds, points),
            length = count < 0
                         ? -1
                         : utf8proc_reencode(points, count, UTF8PROC_STABLE | UTF8PROC_COMPOSE);
    scratch->count = 0;
    return length >= 0 && keel_text_add(memory, scratch, (const char *)points, (size_t)length)
               ? keel_trim((keel_span){scratch->items, (size_t)length})
               : text;
}

keel_span keel_tidy(keel_memory *memory, keel_span text, keel_text *scratch) {
    text = keel_trim(text);
    return is_plain(text) ? text : normalise(memory, text, false, scratch);
}

keel_span keel_fold_case(keel_memory *memory, keel_span text, keel_text *scratch) {
    text = keel_trim(text);
    if (!is_plain(text))
        return normalise(memory, text, true, scratch);
    scratch->count = 0;
    if (!keel_text_add(memory, scratch, text.text, text.length))
        return text;
    for (char *at = scratch->items; at < scratch->items + text.length; at++)
        *at = (char)(*at | ((unsigned)(*at - 'A') < 26 ? 0x20 : 0));
    return (keel_span){scratch->items, text.length};
}

static int64_t letters_of(const char *name, int32_t points[MOST_POINTS]) {
    int64_t count = decompose(keel_span_of(name), true, points), kept = 0;
    for (int64_t i = 0; i < count; i++)
        if (points[i] >= 0x80 || !strchr(" \r\n_-.", points[i]))
            points[kept++] = points[i];
    return kept;
}

bool keel_spelt_alike(const char *a, const char *b) {
    if (is_ascii(keel_span_of(a)) && is_ascii(keel_span_of(b)))
        return false;
    int32_t first[MOST_POINTS], second[MOST_POINTS];
    int64_t count = letters_of(a, first);
    return count > 0 && count == letters_of(b, second) &&
           memcmp(first, second, (size_t)count * sizeof *first) == 0;
}

int keel_display_width(const char *text) {
    int width = 0;
    while (*text) {
        int32_t point;
        utf8proc_ssize_t length = utf8proc_iterate((const uint8_t *)text, -1, &point);
        width += length > 0 && point >= 0xA0 ? utf8proc_charwidth(point) : 1;
        text += length > 0 ? length : 1;
    }
    return width;
}
