/* The two dialects share most of their syntax and differ in its meaning: \h, $, {1,3}+, (?m), &&
 * and more. So nothing is passed on unread. Every literal is written by its number, every class by
 * its members, and no option is set in PCRE2. */
#include "text/oniguruma.h"

#include "base/ascii.h"
#include "base/escape.h"
#include "base/number.h"
#include "text/properties.h"

#include <stdlib.h>

#define ANY "(?s:.)"
/* Outside a class, Oniguruma looks Latin-1 up in a table by which these are \w too. */
#define LATIN_1_FIGURES "\\x{B2}\\x{B3}\\x{B9}\\x{BC}-\\x{BE}"
#define DIGITS "0123456789"

enum {
    DEEPEST = 50,
    LONGEST = 1 << 14,
    KELVIN_SIGN = 0x212A,
    LONG_S = 0x17F
};

typedef struct options {
    bool ignores_case, dot_takes_newline;
} options;

typedef struct reading {
    keel_memory *memory;
    const char *source, *at;
    keel_text *out;
    int depth;
    uint32_t last_letter; /* that was read with case ignored, in lower case */
} reading;

/* Those of a class: the members of one that PCRE2 can take, and other patterns, each after a bar.
 */
typedef struct items {
    keel_text members, others;
} items;

static bool is_sound(const reading *self) {
    return self->memory->error->code == KEEL_OK;
}

static bool refuse(const reading *self, const char *start) {
    char quoted[48];
    int length = 0;
    while (start[length] && length < 16)
        length += keel_character_length(start + length);
    keel_format(quoted, sizeof quoted, "%.*s", length, start);
    return keel_error_set_lack(self->memory->error, self->source,
                               "in a Split pattern, the syntax at", *quoted ? quoted : "its end");
}

static bool take(reading *self, const char *text) {
    bool is_next = strncmp(self->at, text, strlen(text)) == 0;
    self->at += is_next ? strlen(text) : 0;
    return is_next;
}

static const char *text_of(const keel_text *text) {
    return text->count > 0 ? text->items : "";
}

static void put(const reading *self, keel_text *out, const char *text) {
    keel_text_add(self->memory, out, text, strlen(text));
}

/* Writes a pattern for one character, and empties the items. */
static void close_items(const reading *self, items *set, bool negated, keel_text *out) {
    const char *members = text_of(&set->members), *others = text_of(&set->others);
    if (!*others)
        keel_text_append(self->memory, out, "[%s%s]", negated ? "^" : "", members);
    else
        keel_text_append(self->memory, out, "%s%s%s%s%s%s", negated ? "(?:(?!" : "(?>",
                         *members ? "[" : "", members, *members ? "]" : "", others + !*members,
                         negated ? ")" ANY ")" : ")");
    keel_free(self->memory, set->members.items);
    keel_free(self->memory, set->others.items);
    *set = (items){0};
}

/* \d, \h, \s, \w, \p{NAME} and their opposites. False, with nothing read, at anything else. */
static bool read_property(reading *self, items *set, bool in_class, bool *negated) {
    static const char *const names[] = {"Nd", "XDigit", "Space", "\\w", ""}, kinds[] = "dhswp";
    const char *start = self->at, *kind = *start == '\\' ? strchr(kinds, start[1] | 0x20) : NULL;
    if (!kind)
        return false;
    *negated = start[1] != *kind;
    self->at += 2;
    char name[32];
    keel_format(name, sizeof name, "%s", names[kind - kinds]);
    if (*kind == 'p' && take(self, "{")) {
        *negated ^= take(self, "^");
        size_t length = strcspn(self->at, "}\\");
        keel_format(name, sizeof name, "%.*s", (int)length, self->at);
        self->at += length;
        if (!take(self, "}"))
            refuse(self, start);
    }
    if (!keel_append_property(self->memory, &set->members, name))
        refuse(self, start);
    if (*kind == 'w' && !in_class)
        put(self, &set->members, LATIN_1_FIGURES);
    if (keel_strcasecmp(name, "Mn") == 0) { /* the one character that has left a category */
        keel_text_append(self->memory, &set->others, "|(?!\\x{1171E})[%s]", text_of(&set->members));
        set->members.count = 0;
    }
    return true;
}

static bool take_hexadecimal(reading *self, size_t fewest, size_t most, uint32_t *point) {
    char digits[8];
    size_t length = strspn(self->at, DIGITS "abcdefABCDEF");
    length = length < most ? length : most;
    keel_format(digits, sizeof digits, "%.*s", (int)length, self->at);
    *point = (uint32_t)strtoul(digits, NULL, 16);
    self->at += length;
    return length >= fewest;
}

/* \xHH is a byte there, so above ASCII it is only a part of a character. */
static uint32_t read_literal(reading *self) {
    static const char letters[] = "tnrfvae", controls[] = "\t\n\r\f\v\a\x1B";
    const char *start = self->at;
    bool escaped = take(self, "\\"), known = *self->at != '\0';
    const char *control = escaped && known ? strchr(letters, *self->at) : NULL;
    uint32_t point = 0;
    if (escaped && take(self, "x{")) {
        known = take_hexadecimal(self, 1, 6, &point) && take(self, "}");
    } else if (escaped && take(self, "x")) {
        known = take_hexadecimal(self, 1, 2, &point) && point < 0x80;
    } else if (escaped && take(self, "u")) {
        known = take_hexadecimal(self, 4, 4, &point);
    } else if (known) {
        point = keel_read_character(&self->at);
        known = !escaped || control || ((point | 0x20) - 'a' >= 26 && point - '0' >= 10);
    }
    if (!known)
        refuse(self, start);
    return control ? (uint32_t)controls[control - letters] : point;
}

/* Outside ASCII, a letter's other case can be several letters, so those are refused. */
static bool add_range(const reading *self, items *set, uint32_t first, uint32_t last,
                      options given) {
    keel_text_append(self->memory, &set->members, "\\x{%X}-\\x{%X}", first, last);
    if (!given.ignores_case || (first >= 0x2010 && last <= 0x205E))
        return first <= last;
    for (uint32_t point = first; point <= last && last < 0x80; point++) {
        uint32_t lower = point | 0x20;
        if (lower - 'a' < 26)
            keel_text_append(self->memory, &set->members, "%c", (int)(point ^ 0x20));
        if (lower == 'k' || lower == 's')
            keel_text_append(self->memory, &set->members, "\\x{%X}",
                             lower == 'k' ? KELVIN_SIGN : LONG_S);
    }
    return first <= last && last < 0x80;
}

static bool starts_range(const reading *self) {
    return self->at[0] == '-' && self->at[1] != ']' && strncmp(self->at + 1, "&&", 2) != 0;
}

static void read_class(reading *self, options given, keel_text *out);

static void read_item(reading *self, items *set, options given) {
    const char *start = self->at;
    items inner = {0};
    bool negated, plain;
    if (take(self, "[")) {
        put(self, &set->others, "|");
        plain = *self->at != ':' && !given.ignores_case;
        read_class(self, given, &set->others);
    } else if (read_property(self, &inner, true, &negated)) {
        plain = !given.ignores_case || strchr("sd", start[1]);
        bool joins = !negated && inner.others.count == 0;
        put(self, joins ? &set->members : &set->others, joins ? text_of(&inner.members) : "|");
        if (!joins)
            close_items(self, &inner, negated, &set->others);
        keel_free(self->memory, inner.members.items);
    } else {
        uint32_t first = read_literal(self), last = first;
        bool is_range = starts_range(self);
        if (is_range && take(self, "-"))
            last = *self->at == '[' ? 0 : read_literal(self);
        plain = add_range(self, set, first, last, given);
    }
    if (!plain ||
        (starts_range(self) && (*start == '[' || inner.members.items || self->at[1] == '[')))
        refuse(self, start);
}

/* After its bracket. Each side of && but the last becomes a look ahead. */
static void read_class(reading *self, options given, keel_text *out) {
    if (++self->depth > DEEPEST)
        refuse(self, self->at);
    bool negated = take(self, "^");
    items set = {0};
    keel_text sides = {0};
    for (bool is_first = true; is_sound(self); is_first = false) {
        const char *start = self->at;
        bool is_empty = set.members.count + set.others.count == 0;
        if (!is_first && !is_empty && take(self, "]"))
            break;
        if (!take(self, "&&")) {
            if (!is_first && *start == ']')
                refuse(self, start);
            read_item(self, &set, given);
        } else if (is_empty || given.ignores_case) {
            refuse(self, start);
        } else {
            put(self, &sides, "(?=");
            close_items(self, &set, false, &sides);
            put(self, &sides, ")");
        }
    }
    bool intersects = sides.count > 0;
    if (intersects)
        keel_text_append(self->memory, out, "%s%s", negated ? "(?:(?!" : "(?:", sides.items);
    close_items(self, &set, negated && !intersects, out);
    put(self, out, !intersects ? "" : negated ? ")" ANY ")" : ")");
    keel_free(self->memory, sides.items);
    self->depth--;
}

static void read_choices(reading *self, options given);

/* (?i) makes a group of all that follows it in its own, choices too. */
static void read_options(reading *self, options given, const char *start) {
    for (bool is_on = true; *self->at && strchr("im-", *self->at); self->at++) {
        is_on &= *self->at != '-';
        given.ignores_case = *self->at == 'i' ? is_on : given.ignores_case;
        given.dot_takes_newline = *self->at == 'm' ? is_on : given.dot_takes_newline;
    }
    bool is_alone = take(self, ")");
    if (!is_alone && !take(self, ":"))
        refuse(self, start);
    put(self, self->out, "(?:");
    read_choices(self, given);
    if (!is_alone && !take(self, ")"))
        refuse(self, start);
    put(self, self->out, ")");
}

/* These two return whether it can be repeated. */
static bool read_group(reading *self, options given) {
    static const char *const kinds[] = {"(?>", "(?=", "(?!", "(?<=", "(?<!"};
    const char *start = self->at;
    int kind = 0;
    while (kind < KEEL_COUNT(kinds) && !take(self, kinds[kind]))
        kind++;
    bool is_plain = kind == KEEL_COUNT(kinds);
    if (is_plain && take(self, "(?")) {
        read_options(self, given, start);
        return true;
    }
    self->at += is_plain;
    put(self, self->out, is_plain ? "(?:" : kinds[kind]);
    read_choices(self, given);
    if (!take(self, ")"))
        refuse(self, start);
    put(self, self->out, ")");
    return is_plain || kind == 0;
}

static bool read_boundary(reading *self) {
    bool is_edge = take(self, "\\b");
    if (!is_edge && !take(self, "\\B"))
        return false;
    keel_text word = {0};
    if (keel_append_property(self->memory, &word, "\\w") &&
        keel_text_append(self->memory, &word, LATIN_1_FIGURES))
        keel_text_append(self->memory, self->out, "(?(?<=[%s])(?%c[%s])|(?%c[%s]))", word.items,
                         is_edge ? '!' : '=', word.items, is_edge ? '=' : '!', word.items);
    keel_free(self->memory, word.items);
    return true;
}

/* With case ignored, "ss", "st", "ff", "fi" and "fl" would each match a ligature too. */
static void read_letter(reading *self, items *set, options given, uint32_t before) {
    const char *start = self->at;
    uint32_t point = read_literal(self), lower = point | 0x20;
    self->last_letter = given.ignores_case ? lower : 0;
    const char *seconds = before == 's' ? "st" : before == 'f' ? "fil" : "";
    if (!add_range(self, set, point, point, given) ||
        (given.ignores_case && lower < 0x80 && strchr(seconds, (int)lower)))
        refuse(self, start);
}

static bool read_atom(reading *self, options given) {
    static const char *const anchors[][2] = {{"^", "(?:\\A|(?<=\\n)(?!\\z))"},
                                             {"$", "(?=\\n|\\z)"},
                                             {"\\A", "\\A"},
                                             {"\\z", "\\z"},
                                             {"\\Z", "(?=\\n?\\z)"}};
    if (*self->at == '(')
        return read_group(self, given);
    uint32_t before = self->last_letter;
    self->last_letter = 0;
    for (int i = 0; i < KEEL_COUNT(anchors); i++) {
        if (take(self, anchors[i][0])) {
            put(self, self->out, anchors[i][1]);
            return false;
        }
    }
    if (read_boundary(self))
        return false;
    items set = {0};
    bool negated = false;
    if (strchr("?*+{", *self->at)) {
        refuse(self, self->at);
    } else if (take(self, ".")) {
        put(self, self->out, given.dot_takes_newline ? ANY : "[^\\n]");
    } else if (take(self, "[")) {
        read_class(self, given, self->out);
    } else {
        if (!read_property(self, &set, false, &negated))
            read_letter(self, &set, given, before);
        close_items(self, &set, negated, self->out);
    }
    return true;
}

/* Only ?, * and + take a + that makes them possessive, and {N} takes no ? that makes it lazy. After
 * the others, such a mark repeats the repeat. */
static void read_repeat(reading *self) {
    const char *start = self->at;
    if (!take(self, "{")) {
        self->at += start[1] == '?' || start[1] == '+' ? 2 : 1;
        keel_text_add(self->memory, self->out, start, (size_t)(self->at - start));
        return;
    }
    int least = (int)strspn(self->at, DIGITS);
    self->at += least;
    bool is_range = take(self, ",");
    int most = (int)strspn(self->at, DIGITS);
    self->at += most;
    if (least + most == 0 || !take(self, "}"))
        refuse(self, start);
    if (is_range)
        take(self, "?");
    keel_text_append(self->memory, self->out, "{%s%.*s", least ? "" : "0",
                     (int)(self->at - start - 1), start + 1);
}

static void read_repeated_atom(reading *self, options given) {
    keel_text *out = self->out, atom = {0};
    self->out = &atom;
    bool can_repeat = read_atom(self, given);
    int repeats = 0;
    for (; is_sound(self) && *self->at && strchr("?*+{", *self->at); repeats++) {
        if (!can_repeat || repeats == DEEPEST)
            refuse(self, self->at);
        put(self, out, repeats > 0 ? "(?:" : "");
        put(self, &atom, repeats > 0 ? ")" : "");
        read_repeat(self);
    }
    put(self, self->out = out, text_of(&atom));
    keel_free(self->memory, atom.items);
}

static void read_choices(reading *self, options given) {
    if (++self->depth > DEEPEST)
        refuse(self, self->at);
    while (is_sound(self) && *self->at && *self->at != ')') {
        if (take(self, "|")) {
            self->last_letter = 0;
            put(self, self->out, "|");
        } else {
            read_repeated_atom(self, given);
        }
    }
    self->depth--;
}

bool keel_translate_oniguruma(keel_memory *memory, const char *source, const char *pattern,
                              keel_text *out) {
    if (strlen(pattern) > LONGEST)
        return keel_error_set(memory->error, KEEL_ERROR_FORMAT,
                              "%s: a Split pattern is longer than the limit of %d bytes", source,
                              LONGEST);
    reading self = {memory, source, pattern, out};
    put(&self, out, "");
    read_choices(&self, (options){0});
    return is_sound(&self) && (!*self.at || refuse(&self, self.at));
}
