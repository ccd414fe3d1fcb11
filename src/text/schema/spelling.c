#include "text/schema/spelling.h"

#include "base/ascii.h"

enum {
    BETWEEN,
    IN_UTF8,
    SETTLED,
    AFTER_BACKSLASH,
    IN_UNIT,
    AFTER_HIGH_UNIT,
    AFTER_SECOND_BACKSLASH,
    IN_LOW_UNIT
};

static void add_overlap(keel_spelled *spelled, keel_character_range a, keel_character_range b) {
    keel_character_range both = {a.first > b.first ? a.first : b.first,
                                 a.last < b.last ? a.last : b.last};
    if (both.first <= both.last)
        spelled->ranges[spelled->count++] = both;
}

static keel_character_range completions(uint32_t value, int bits) {
    return (keel_character_range){value << bits, ((value + 1) << bits) - 1};
}

static uint32_t pair_of(uint32_t high, uint32_t low) {
    return 0x10000 + ((high & 0x3FF) << 10 | (low & 0x3FF));
}

static void list_utf8(const keel_spelling *spelling, keel_spelled *spelled) {
    static const keel_character_range by_length[] = {
        [2] = {0x80, 0x7FF}, [3] = {0x800, 0xD7FF}, [4] = {0x10000, KEEL_LAST_CHARACTER}};
    keel_character_range range = completions(spelling->value, 6 * spelling->left);
    add_overlap(spelled, range, by_length[spelling->detail]);
    if (spelling->detail == 3)
        add_overlap(spelled, range, (keel_character_range){0xE000, 0xFFFF});
}

static void list_unit(const keel_spelling *spelling, keel_spelled *spelled) {
    static const keel_character_range escapable[] = {
        {0, 0x1F},  {'"', '"'},   {'&', '\''}, {'+', '+'},     {'/', '/'},
        {'<', '>'}, {'\\', '\\'}, {'`', '`'},  {0x7F, 0xD7FF}, {0xE000, 0xFFFF}};
    keel_character_range range = completions(spelling->value, 4 * spelling->left);
    for (int i = 0; i < KEEL_COUNT(escapable); i++)
        add_overlap(spelled, range, escapable[i]);
    int count = spelled->count;
    add_overlap(spelled, range, (keel_character_range){0xD800, 0xDBFF});
    keel_character_range *high = &spelled->ranges[count];
    if (spelled->count > count)
        *high = (keel_character_range){pair_of(high->first, 0), pair_of(high->last, 0x3FF)};
}

static void list_low_unit(const keel_spelling *spelling, keel_spelled *spelled) {
    add_overlap(spelled, completions(spelling->value, 4 * spelling->left),
                (keel_character_range){0xDC00, 0xDFFF});
    keel_character_range *low = &spelled->ranges[0];
    *low = (keel_character_range){pair_of(spelling->detail, low->first),
                                  pair_of(spelling->detail, low->last)};
}

static bool spell_whole(keel_spelling *spelling, uint32_t point, keel_spelled *spelled) {
    *spelling = (keel_spelling){0};
    spelled->ranges[spelled->count++] = (keel_character_range){point, point};
    return spelled->is_whole = true;
}

static bool add_digit(keel_spelling *spelling, uint8_t byte) {
    spelling->value =
        spelling->value << 4 | (uint32_t)(byte <= '9' ? byte - '0' : (byte | 0x20) - 'a' + 10);
    spelling->left--;
    return keel_is_hex_digit((char)byte);
}

/* For any byte but one that is a character, or ends a short escape. */
static bool advance(keel_spelling *spelling, uint8_t byte) {
    switch (spelling->stage) {
    case BETWEEN: {
        int length = byte >= 0xF0 ? 4 : byte >= 0xE0 ? 3 : 2;
        *spelling = byte == '\\' ? (keel_spelling){.stage = AFTER_BACKSLASH, .left = 4}
                                 : (keel_spelling){.value = byte & (0x7Fu >> length),
                                                   .stage = IN_UTF8,
                                                   .left = (uint8_t)(length - 1),
                                                   .detail = (uint16_t)length};
        return byte == '\\' || (byte >= 0xC0 && byte < 0xF8);
    }
    case IN_UTF8:
    case SETTLED:
        spelling->value = spelling->stage == SETTLED ? 0 : spelling->value << 6 | (byte & 0x3Fu);
        spelling->left--;
        return (byte & 0xC0) == 0x80;
    case IN_UNIT:
    case IN_LOW_UNIT:
        return add_digit(spelling, byte);
    default:
        return byte == (spelling->stage++ == AFTER_HIGH_UNIT ? '\\' : 'u');
    }
}

bool keel_spell(keel_spelling *spelling, uint8_t byte, keel_spelled *spelled) {
    static const char letters[] = "\"\\/bfnrt", characters[] = "\"\\/\b\f\n\r\t";
    *spelled = (keel_spelled){.is_settled = spelling->stage == SETTLED};
    if (spelling->stage == BETWEEN && byte >= ' ' && byte < 0x80 && byte != '"' && byte != '\\')
        return spell_whole(spelling, byte, spelled);
    const char *letter = spelling->stage == AFTER_BACKSLASH && byte ? strchr(letters, byte) : NULL;
    if (letter)
        return spell_whole(spelling, (uint32_t)characters[letter - letters], spelled);
    if (!advance(spelling, byte))
        return false;
    if (spelling->stage == IN_UNIT && spelling->left == 0 && spelling->value >> 10 == 0xD800 >> 10)
        *spelling = (keel_spelling){
            .stage = AFTER_HIGH_UNIT, .left = 4, .detail = (uint16_t)spelling->value};
    if (spelling->stage == IN_UTF8)
        list_utf8(spelling, spelled);
    else if (spelling->stage == AFTER_BACKSLASH || spelling->stage == IN_UNIT)
        list_unit(spelling, spelled);
    else if (spelling->stage != SETTLED)
        list_low_unit(spelling, spelled);
    spelled->is_whole = spelling->left == 0;
    if (spelled->is_whole)
        *spelling = (keel_spelling){0};
    return spelled->count > 0 || spelled->is_settled;
}

bool keel_settle_spelling(keel_spelling *spelling, const keel_spelled *spelled) {
    uint32_t size = spelled->ranges[0].last - spelled->ranges[0].first + 1;
    if (spelling->stage != IN_UTF8 || size != 1u << 6 * spelling->left)
        return false;
    *spelling = (keel_spelling){.stage = SETTLED, .left = spelling->left};
    return true;
}
