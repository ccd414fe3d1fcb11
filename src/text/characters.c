#include "text/characters.h"

#include "base/ascii.h"
#include "base/escape.h"
#include "text/regex.h"

#include <stdlib.h>
#include <utf8proc.h>

static int by_first(const void *a, const void *b) {
    uint32_t first = ((const keel_character_range *)a)->first,
             second = ((const keel_character_range *)b)->first;
    return (first > second) - (first < second);
}

void keel_tidy_characters(keel_memory *memory, keel_characters *set, int64_t start, bool negated) {
    if (!KEEL_RESERVE(memory, set, set->count + 1))
        return;
    keel_character_range *ranges = set->items;
    qsort(ranges + start, (size_t)(set->count - start), sizeof *ranges, by_first);
    int64_t end = start;
    for (int64_t i = start; i < set->count; i++) {
        if (end == start || ranges[i].first > ranges[end - 1].last + 1)
            ranges[end++] = ranges[i];
        else if (ranges[i].last > ranges[end - 1].last)
            ranges[end - 1].last = ranges[i].last;
    }
    set->count = negated ? start : end;
    uint32_t next = 0;
    for (int64_t i = start; negated && i <= end; i++) {
        keel_character_range taken =
            i < end ? ranges[i] : (keel_character_range){KEEL_LAST_CHARACTER + 1};
        if (taken.first > next)
            ranges[set->count++] = (keel_character_range){next, taken.first - 1};
        next = taken.last + 1;
    }
}

static bool is_in_shorthand(uint32_t point, char letter, bool is_wide) {
    if (letter == 's')
        return point == 0x85 || point == 0xFEFF || (point >= 0x1C && point <= 0x1F)
                   ? is_wide
                   : keel_is_white_space(point);
    if (point < 0x80)
        return keel_is_digit((char)point) ||
               (letter == 'w' && (keel_is_letter((char)point) || point == '_'));
    utf8proc_category_t category = utf8proc_category((utf8proc_int32_t)point);
    /* Letters, marks, numbers and connectors come first, after what is not assigned yet. */
    return letter == 'd' ? category == UTF8PROC_CATEGORY_ND
                         : category <= UTF8PROC_CATEGORY_PC || point == 0x200C || point == 0x200D;
}

void keel_add_shorthand(keel_memory *memory, keel_characters *set, char letter, bool is_wide) {
    /* Past the second plane there are no digits, and there are mostly ideographs. */
    uint32_t end = letter == 's' ? 0xFF00 : is_wide ? 0x20000 : 0x80;
    for (uint32_t point = 0; point < end; point++) {
        if (!is_in_shorthand(point, letter, is_wide))
            continue;
        if (set->count > 0 && set->items[set->count - 1].last + 1 == point)
            set->items[set->count - 1].last = point;
        else if (!KEEL_PUSH(memory, set, (keel_character_range){point, point}))
            return;
    }
    if (letter == 'w' && is_wide)
        (void)KEEL_PUSH(memory, set, (keel_character_range){end, KEEL_LAST_CHARACTER});
}

/* The blocks of Unicode that have letters with case. */
static void list_cased(keel_memory *memory, keel_text *cased) {
    static const keel_character_range blocks[] = {
        {0x41, 0x58F},      {0x10A0, 0x10FF},   {0x13A0, 0x13FF},   {0x1C80, 0x24FF},
        {0x2C00, 0x2D2F},   {0xA640, 0xA7FF},   {0xAB30, 0xABBF},   {0xFB00, 0xFB06},
        {0xFF21, 0xFF5A},   {0x10400, 0x105BF}, {0x10C80, 0x10D8F}, {0x118A0, 0x118FF},
        {0x16E40, 0x16EDF}, {0x1E900, 0x1E95F}};
    char bytes[4];
    for (int i = 0; i < KEEL_COUNT(blocks); i++)
        for (uint32_t point = blocks[i].first; point <= blocks[i].last; point++)
            keel_text_add(memory, cased, bytes, (size_t)keel_write_character(point, bytes));
}

/* PCRE2 has Unicode's tables, so it is asked which of the cased letters a caseless class matches.
 */
void keel_add_other_cases(keel_memory *memory, keel_characters *set, int64_t start,
                          keel_text *cased) {
    if (set->count == start)
        return;
    if (cased->count == 0)
        list_cased(memory, cased);
    keel_text pattern = {0};
    keel_text_append(memory, &pattern, "(?i)[");
    for (int64_t i = start; i < set->count; i++)
        keel_text_append(memory, &pattern, "\\x{%X}-\\x{%X}", set->items[i].first,
                         set->items[i].last);
    keel_regex matcher = {0};
    if (keel_text_append(memory, &pattern, "]+") &&
        keel_regex_compile(&matcher, memory, KEEL_REGEX_UNICODE, pattern.items)) {
        keel_span all = {cased->items, (size_t)cased->count};
        for (const char *at = all.text;
             keel_regex_find_from(&matcher, all, (size_t)(at - all.text));) {
            keel_span run = keel_regex_group(&matcher, 0);
            for (at = run.text; at < run.text + run.length;) {
                uint32_t point = keel_read_character(&at);
                (void)KEEL_PUSH(memory, set, (keel_character_range){point, point});
            }
        }
    }
    if (*matcher.failure)
        keel_error_set(memory->error, KEEL_ERROR_FORMAT,
                       "the pattern: cannot find the other cases of its letters: %s",
                       matcher.failure);
    keel_regex_clear(&matcher);
    keel_free(memory, pattern.items);
}
