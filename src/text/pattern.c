/* The parser of regular expressions. What it takes means what it means in PCRE2, or in ECMAScript.
 */
#include "text/pattern.h"

#include "base/ascii.h"
#include "base/escape.h"
#include "base/integer.h"

#include <stdlib.h>

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdefABCDEF"
#define NO_CHARACTER UINT32_MAX

enum {
    DEEPEST = 100,
    MOST_REPEATS = 10000
};

typedef struct parser {
    keel_memory *memory;
    keel_pattern *pattern;
    const char *text, *at;
    int depth;
    bool ignores_case, dot_takes_all;
    keel_text cased;
    bool is_ecma;
    bool is_negative;            /* inside (?!...), where it is safe to match more, and not less */
    const char *lookahead_place; /* where the next may begin */
    keel_characters shorthands[6]; /* ECMA's, once they are needed: each narrow, and then wide */
} parser;

static bool is_sound(const parser *self) {
    return self->memory->error->code == KEEL_OK;
}

static int32_t refuse(const parser *self, const char *place, const char *why) {
    int characters = 1, shown = 0;
    for (const char *at = self->text; at < place; at++)
        characters += (*at & 0xC0) != 0x80;
    while (place[shown] && shown < 12)
        shown += keel_character_length(place + shown);
    keel_error_set(self->memory->error, KEEL_ERROR_ARGUMENT,
                   "the pattern, at character %d (\"%.*s\"): %s", characters, shown, place, why);
    return -1;
}

static bool take(parser *self, const char *text) {
    bool found = strncmp(self->at, text, strlen(text)) == 0;
    self->at += found ? strlen(text) : 0;
    return found;
}

static int32_t add_term(parser *self, keel_term_kind kind, int32_t last_part, int64_t least,
                        int64_t most) {
    keel_term term = {kind, last_part, -1, (int32_t)least, (int32_t)most};
    return is_sound(self) && KEEL_PUSH(self->memory, &self->pattern->terms, term)
               ? (int32_t)self->pattern->terms.count - 1
               : -1;
}

/* Returns the list's new last part. */
static int32_t link_after(parser *self, int32_t last, int32_t part) {
    if (part >= 0)
        self->pattern->terms.items[part].previous = last;
    return part >= 0 ? part : last;
}

static void add_range(parser *self, uint32_t first, uint32_t last) {
    (void)KEEL_PUSH(self->memory, &self->pattern->ranges, (keel_character_range){first, last});
}

/* A bit for each of \d \D \s \S \w \W; 0 if the text does not go on with one. */
static unsigned take_shorthand(parser *self) {
    static const char *const names[] = {"\\d", "\\D", "\\s", "\\S", "\\w", "\\W"};
    for (int i = 0; i < KEEL_COUNT(names); i++)
        if (take(self, names[i]))
            return 1u << i;
    return 0;
}

/* Each negation around a shorthand flips which of its readings is the safe one. */
static void add_ecma_shorthand(parser *self, int kind, bool is_negated) {
    bool is_wide = is_negated != self->is_negative;
    keel_characters *set = &self->shorthands[2 * kind + is_wide];
    if (set->count == 0)
        keel_add_shorthand(self->memory, set, "dsw"[kind], is_wide);
    for (int64_t i = 0; i < set->count; i++)
        add_range(self, set->items[i].first, set->items[i].last);
}

/* Ends a set whose ranges begin at `start`. Case does not widen the shorthands, which are ASCII. */
static int32_t end_characters(parser *self, int64_t start, unsigned shorthands, bool negated) {
    static const char *const ends[] = {"09", "\t\r  ", "09AZ__az"};
    keel_characters *ranges = &self->pattern->ranges;
    if (self->ignores_case && is_sound(self))
        keel_add_other_cases(self->memory, ranges, start, &self->cased);
    for (int i = 0; i < 2 * KEEL_COUNT(ends); i++) {
        int64_t own_start = ranges->count;
        if (!(shorthands >> i & 1))
            continue;
        bool has_opposite = shorthands >> (i ^ 1) & 1; /* as in [\s\S], which is every character */
        if (self->is_ecma)
            add_ecma_shorthand(self, i / 2, !has_opposite && negated != i % 2);
        for (const char *pair = ends[i / 2]; !self->is_ecma && *pair; pair += 2)
            add_range(self, (uint32_t)pair[0], (uint32_t)pair[1]);
        keel_tidy_characters(self->memory, ranges, own_start, i % 2);
    }
    keel_tidy_characters(self->memory, ranges, start, negated);
    return add_term(self, KEEL_TERM_CHARACTERS, -1, start, ranges->count);
}

/* `count` digits, or with 0 some in braces. */
static uint32_t take_hex(parser *self, size_t count) {
    size_t found = strspn(self->at, HEX_DIGITS),
           length = count == 0 || found < count ? found : count;
    char digits[8] = "";
    memcpy(digits, self->at, length < sizeof digits ? length : 0);
    self->at += length;
    return !*digits || (count == 0 && !take(self, "}")) || (self->is_ecma && length < count)
               ? NO_CHARACTER
               : (uint32_t)strtoul(digits, NULL, 16);
}

/* PCRE2 has braces after \x, and ECMAScript after \u. */
static uint32_t read_hex(parser *self, const char *start) {
    bool is_unit = start[1] == 'u';
    uint32_t point = take_hex(self, is_unit == self->is_ecma && take(self, "{") ? 0
                                    : is_unit                                   ? 4
                                                                                : 2);
    if (is_unit && point >> 10 == 0xD800 >> 10 && take(self, "\\u")) {
        uint32_t low = take_hex(self, 4);
        point =
            low >> 10 == 0xDC00 >> 10 ? 0x10000 + ((point & 0x3FF) << 10 | (low & 0x3FF)) : point;
    }
    if (point > KEEL_LAST_CHARACTER || (point >= 0xD800 && point <= 0xDFFF))
        return (uint32_t)refuse(self, start,
                                self->is_ecma
                                    ? "a character is written \\xE9, \\u00E9 or \\u{1F600}"
                                    : "a character is written \\xE9 or \\x{1F600}");
    return point;
}

static uint32_t read_character(parser *self) {
    const char *letters = self->is_ecma ? "nrtfv" : "nrtfea",
               *controls = self->is_ecma ? "\n\r\t\f\v" : "\n\r\t\f\033\a";
    const char *start = self->at;
    if (!take(self, "\\"))
        return keel_read_character(&self->at);
    if (!*self->at)
        return (uint32_t)refuse(self, start, "a backslash cannot end the pattern");
    if (take(self, "x") || (self->is_ecma && take(self, "u")))
        return read_hex(self, start);
    uint32_t point = keel_read_character(&self->at), lower = point | 0x20;
    const char *letter = point < 0x80 ? strchr(letters, (int)point) : NULL;
    if (letter)
        return (uint32_t)controls[letter - letters];
    if (point >= '0' && point <= '9')
        return (uint32_t)refuse(self, start, "back-references and octal escapes are not supported");
    if (lower >= 'a' && lower <= 'z')
        return (uint32_t)refuse(
            self, start,
            lower == 'p'   ? "Unicode properties are not supported; list the ranges in a class"
            : lower == 'b' ? "word boundaries are not supported"
                           : "this escape is not supported");
    return point;
}

static bool is_posix_class(const char *text) {
    return text[0] == '[' && text[1] == ':' &&
           strncmp(text + 2 + strspn(text + 2, "^abcdefghijklmnopqrstuvwxyz"), ":]", 2) == 0;
}

static int32_t parse_class(parser *self, const char *opening) {
    int64_t start = self->pattern->ranges.count;
    unsigned shorthands = 0;
    bool negated = take(self, "^");
    for (const char *first_item = self->at;
         is_sound(self) && ((self->at == first_item && !self->is_ecma) || !take(self, "]"));) {
        const char *item = self->at;
        if (!*item)
            return refuse(self, opening, "this class has no ]");
        if (is_posix_class(item) || is_posix_class(opening))
            return refuse(self, item,
                          "POSIX classes are not supported; list the ranges, as in [A-Za-z]");
        unsigned shorthand = take_shorthand(self);
        uint32_t first = shorthand ? NO_CHARACTER : read_character(self), last = first;
        if (self->at[0] == '-' && self->at[1] && self->at[1] != ']' &&
            !(shorthand && self->is_ecma)) {
            self->at++;
            if (shorthand || take_shorthand(self) || (last = read_character(self)) < first)
                return refuse(self, item, "a range must go from one character up to another");
        }
        shorthands |= shorthand;
        if (!shorthand)
            add_range(self, first, last);
    }
    return is_sound(self) ? end_characters(self, start, shorthands, negated) : -1;
}

static int32_t parse_choice(parser *self);

static int32_t parse_rest_of_group(parser *self, const char *opening) {
    if (++self->depth > DEEPEST)
        return refuse(self, opening, "groups may nest at most 100 deep");
    int32_t term = parse_choice(self);
    self->depth--;
    return take(self, ")") ? term : refuse(self, opening, "this group has no )");
}

static int32_t parse_ecma_group(parser *self, const char *opening) {
    bool is_negative = take(self, "?!");
    if (is_negative || take(self, "?=")) {
        if (opening != self->lookahead_place)
            return refuse(self, opening,
                          "a lookahead is supported only straight after a leading ^");
        self->is_negative = is_negative;
        int32_t part = parse_rest_of_group(self, opening);
        self->is_negative = false;
        self->lookahead_place = self->at;
        return *self->at && strchr("*+?{", *self->at)
                   ? refuse(self, self->at, "a lookahead cannot be repeated")
                   : add_term(self, is_negative ? KEEL_TERM_NOT_AHEAD : KEEL_TERM_AHEAD, part, 0,
                              0);
    }
    bool is_named = take(self, "?<") || take(self, "?P<");
    while (is_named && (keel_is_letter(*self->at) || keel_is_digit(*self->at) || *self->at == '_'))
        self->at++;
    if (is_named ? !take(self, ">") : take(self, "?") && !take(self, ":"))
        return refuse(self, opening, "lookbehinds and flags are not supported");
    return parse_rest_of_group(self, opening);
}

/* Flags alone hold to the end of the group around them, and give no term. */
static int32_t parse_group(parser *self, const char *opening) {
    bool ignored_case = self->ignores_case, dot_took_all = self->dot_takes_all;
    if (take(self, "?")) {
        for (bool on = true; *self->at && strchr("is-", *self->at); self->at++) {
            on &= *self->at != '-';
            self->ignores_case = *self->at == 'i' ? on : self->ignores_case;
            self->dot_takes_all = *self->at == 's' ? on : self->dot_takes_all;
        }
        if (take(self, ")"))
            return -1;
        if (!take(self, ":"))
            return refuse(
                self, opening,
                "look-arounds, named groups and flags other than i and s are not supported");
    }
    int32_t term = parse_rest_of_group(self, opening);
    self->ignores_case = ignored_case;
    self->dot_takes_all = dot_took_all;
    return term;
}

/* A brace that begins no count is a character. */
static bool take_repeat(parser *self, int64_t *least, int64_t *most) {
    const char *start = self->at;
    *least = *start == '+';
    *most = *start == '?' ? 1 : KEEL_UNBOUNDED;
    if (take(self, "*") || take(self, "+") || take(self, "?"))
        return true;
    const char *end = *start == '{' ? start + 1 + strspn(start + 1, DIGITS ", ") : start;
    if (*end != '}' || start + strcspn(start, DIGITS) > end)
        return false;
    const char *comma = start + 1 + strspn(start + 1, DIGITS);
    *least = strtoll(start + 1, NULL, 10);
    *most = comma == end       ? *least
            : comma + 1 == end ? KEEL_UNBOUNDED
                               : strtoll(comma + 1, NULL, 10);
    if (comma == start + 1 ||
        (comma < end && (*comma != ',' || comma + 1 + strspn(comma + 1, DIGITS) != end)))
        refuse(self, start, "a count is written {2}, {2,} or {0,5}");
    else if (keel_larger(*least, *most) > MOST_REPEATS ||
             (*most != KEEL_UNBOUNDED && *most < *least))
        refuse(self, start, "a count may be at most 10000, and its least comes first");
    self->at = end + 1;
    return true;
}

static int32_t parse_atom(parser *self) {
    const char *start = self->at;
    int64_t ranges = self->pattern->ranges.count, least, most;
    if (take_repeat(self, &least, &most))
        return refuse(
            self, start,
            "there is nothing to repeat; for the character itself, put a backslash before it");
    if (take(self, "("))
        return self->is_ecma ? parse_ecma_group(self, start) : parse_group(self, start);
    if (take(self, "["))
        return parse_class(self, start);
    if (self->is_ecma && (take(self, "^") || take(self, "$")))
        return add_term(self, *start == '^' ? KEEL_TERM_START : KEEL_TERM_END, -1, 0, 0);
    if (*start == '^' || *start == '$')
        return refuse(self, start,
                      "an anchor may only begin or end the pattern; for the character itself, put "
                      "a backslash before it");
    bool is_dot = take(self, ".");
    unsigned shorthand = is_dot ? 0 : take_shorthand(self);
    uint32_t point = is_dot ? '\n' : shorthand ? NO_CHARACTER : read_character(self);
    if (point != NO_CHARACTER && !(is_dot && self->dot_takes_all))
        add_range(self, point, point);
    if (is_dot && self->is_ecma && !self->is_negative) {
        add_range(self, '\r', '\r');
        add_range(self, 0x2028, 0x2029);
    }
    return end_characters(self, ranges, shorthand, is_dot);
}

/* Lazy repeats change nothing, nor do anchors at the ends where the whole text must match. */
static int32_t parse_sequence(parser *self) {
    int32_t last = -1;
    while (is_sound(self) && *self->at && *self->at != '|' && *self->at != ')') {
        if (self->depth == 0 && !self->is_ecma &&
            ((last < 0 && take(self, "^")) ||
             (*self->at == '$' && strchr("|", self->at[1]) && take(self, "$"))))
            continue;
        int32_t term = parse_atom(self);
        int64_t least, most;
        if (term >= 0 && take_repeat(self, &least, &most)) {
            if (!take(self, "?") && *self->at == '+')
                return refuse(self, self->at, "possessive repeats are not supported");
            term = add_term(self, KEEL_TERM_REPEAT, term, least, most);
        }
        last = link_after(self, last, term);
    }
    return add_term(self, KEEL_TERM_SEQUENCE, last, 0, 0);
}

static int32_t parse_choice(parser *self) {
    int32_t last = -1;
    do
        last = link_after(self, last, parse_sequence(self));
    while (is_sound(self) && take(self, "|"));
    return add_term(self, KEEL_TERM_CHOICE, last, 0, 0);
}

bool keel_parse_pattern(keel_memory *memory, const char *text, keel_dialect dialect,
                        keel_pattern *pattern) {
    parser self = {memory,
                   pattern,
                   text,
                   text,
                   .is_ecma = dialect == KEEL_DIALECT_ECMA,
                   .lookahead_place = *text == '^' ? text + 1 : NULL};
    pattern->root = parse_choice(&self);
    if (*self.at)
        refuse(&self, self.at, "this ) has no (");
    const keel_term *terms = pattern->terms.items;
    if (is_sound(&self) && *text == '^' && self.lookahead_place != text + 1 &&
        terms[terms[pattern->root].last_part].previous >= 0)
        refuse(&self, text + 1,
               "a lookahead is not supported in a pattern with a | outside its groups");
    for (int i = 0; i < KEEL_COUNT(self.shorthands); i++)
        keel_free(memory, self.shorthands[i].items);
    keel_free(memory, self.cased.items);
    return is_sound(&self);
}

void keel_pattern_clear(keel_memory *memory, keel_pattern *pattern) {
    keel_free(memory, pattern->terms.items);
    keel_free(memory, pattern->ranges.items);
}
