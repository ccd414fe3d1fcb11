#include "features/cell.h"

#include "base/ascii.h"
#include "base/escape.h"
#include "features/spelling.h"

#include <math.h>
#include <string.h>

#define NO_BREAK_SPACE "\xC2\xA0"
#define NARROW_SPACE "\xE2\x80\xAF"
#define MINUS_SIGN "\xE2\x88\x92"

enum {
    MOST_DIGITS = 18,
    LARGEST_EXPONENT = 9999
};

/* Each list ends with NULL. */
static const char *const spaces[] = {" ", "\t", "\r", "\n", NO_BREAK_SPACE, NARROW_SPACE, NULL};
static const char *const currencies[] = {"$",        "\xE2\x82\xAC", "\xC2\xA3",
                                         "\xC2\xA5", "\xE2\x82\xB9", NULL};
static const char *const minuses[] = {"-", MINUS_SIGN, NULL};
static const char *const group_marks[] = {" ",          "'", "\xE2\x80\x99", NO_BREAK_SPACE,
                                          NARROW_SPACE, NULL};

/* Drops one of the words from the start or the end, if one is there. */
static bool drop(keel_span *cell, const char *const *words, bool from_end) {
    for (; *words; words++) {
        size_t length = strlen(*words);
        if (length <= cell->length &&
            memcmp(cell->text + (from_end ? cell->length - length : 0), *words, length) == 0) {
            cell->text += from_end ? 0 : length;
            cell->length -= length;
            return true;
        }
    }
    return false;
}

static bool may_be_space(char character) {
    return (unsigned char)character <= ' ' || (unsigned char)character >= 0x80;
}

keel_span keel_trim(keel_span cell) {
    while (cell.length > 0 && may_be_space(*cell.text) && drop(&cell, spaces, false))
        continue;
    while (cell.length > 0 && may_be_space(cell.text[cell.length - 1]) && drop(&cell, spaces, true))
        continue;
    return cell;
}

typedef struct reading {
    const char *at, *end;
    uint64_t digits;
    int kept;         /* of the significant digits */
    int64_t exponent; /* of ten */
} reading;

static inline bool takes(reading *self, char character) {
    bool there = self->at < self->end && *self->at == character;
    self->at += there;
    return there;
}

static inline bool at_digit(const reading *self) {
    return self->at < self->end && (unsigned)(*self->at - '0') < 10;
}

static inline int64_t read_digits(reading *self, bool in_fraction) {
    const char *start = self->at;
    for (; at_digit(self); self->at++) {
        if (self->kept == MOST_DIGITS) {
            self->exponent += !in_fraction;
            continue;
        }
        self->digits = 10 * self->digits + (uint64_t)(*self->at - '0');
        self->kept += self->digits != 0;
        self->exponent -= in_fraction;
    }
    return self->at - start;
}

/* The groups after the first. All have three digits, or as in India all but the last have two. */
static bool read_groups(reading *self, char mark) {
    int64_t length = 3;
    for (;;) {
        keel_span rest = {self->at, (size_t)(self->end - self->at)};
        if (drop(&rest, group_marks, false))
            self->at = rest.text;
        else if (!takes(self, keel_other_mark(mark)))
            return length == 3;
        length = read_digits(self, false);
        if (length != 2 && length != 3)
            return false;
    }
}

static bool read_exponent(reading *self) {
    bool negative = takes(self, '-');
    if (!negative)
        takes(self, '+');
    int64_t exponent = 0;
    bool any = at_digit(self);
    for (; at_digit(self); self->at++)
        exponent = exponent > LARGEST_EXPONENT ? exponent : 10 * exponent + (*self->at - '0');
    self->exponent += negative ? -exponent : exponent;
    return any;
}

static double scale(uint64_t digits, int64_t exponent) {
    static const double powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                    1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                    1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    double value = (double)(int64_t)digits;
    if (exponent <= 0 && -exponent < KEEL_COUNT(powers))
        return value / powers[-exponent];
    if (exponent > 0 && exponent < KEEL_COUNT(powers))
        return value * powers[exponent];
    return digits == 0 ? 0 : value * pow(10, (double)exponent);
}

static inline bool read_plain(keel_span cell, char mark, int exponent, double *value) {
    reading self = {.at = cell.text, .end = cell.text + cell.length, .exponent = exponent};
    bool negative = takes(&self, '-');
    if (!negative)
        takes(&self, '+');
    const char *start = self.at;
    int64_t digits = read_digits(&self, false);
    if (self.at < self.end && *self.at != mark && digits >= 1 && digits <= 3 && *start != '0' &&
        !read_groups(&self, mark))
        return false;
    if (takes(&self, mark))
        digits += read_digits(&self, true);
    if (digits == 0 || (self.at < self.end && !((takes(&self, 'e') || takes(&self, 'E')) &&
                                                read_exponent(&self) && self.at == self.end)))
        return false;
    *value = copysign(scale(self.digits, self.exponent), 0.5 - negative) + 0.0;
    return true;
}

static bool read_adorned(keel_span cell, char mark, double *value) {
    size_t length = cell.length;
    bool is_money = drop(&cell, currencies, false) || drop(&cell, currencies, true);
    cell = keel_trim(cell);
    /* A spreadsheet's accounting format writes 0 as a dash. */
    if (is_money && keel_span_equal(cell, keel_span_of("-")))
        cell = keel_span_of("0");
    bool negative = cell.length > 2 && cell.text[0] == '(' && cell.text[cell.length - 1] == ')';
    if (negative)
        cell = (keel_span){cell.text + 1, cell.length - 2};
    else
        negative = drop(&cell, minuses, false);
    bool percent = !is_money && drop(&cell, (const char *const[]){"%", NULL}, true);
    if (!percent && !is_money && !drop(&cell, currencies, false))
        drop(&cell, currencies, true);
    cell = keel_trim(cell);
    if (cell.length == length || (negative && cell.length > 0 && strchr("+-", *cell.text)) ||
        !read_plain(cell, mark, percent ? -2 : 0, value))
        return false;
    *value = negative ? 0 - *value : *value;
    return true;
}

bool keel_read_number(keel_span cell, char mark, double *value) {
    if (cell.length == 0 || (unsigned)((*cell.text | 0x20) - 'a') < 26)
        return false;
    return read_plain(cell, mark, 0, value) || read_adorned(cell, mark, value);
}

double keel_number_under(keel_span cell, char mark, char likely) {
    double value;
    if (mark == '.' || mark == ',')
        return keel_read_number(cell, mark, &value) ? value : NAN;
    mark = likely == ',' ? ',' : '.';
    return keel_read_number(cell, mark, &value) ||
                   keel_read_number(cell, keel_other_mark(mark), &value)
               ? value
               : NAN;
}

double keel_any_number(keel_span cell) {
    return keel_number_under(cell, 0, '.');
}

bool keel_is_code(keel_span cell) {
    bool is_code = cell.length > 1 && cell.text[0] == '0' && (unsigned)(cell.text[1] - '0') < 10;
    for (size_t i = 2; is_code && i < cell.length; i++)
        is_code = (unsigned)(cell.text[i] - '0') < 10 || cell.text[i] == '.' || cell.text[i] == ',';
    return is_code;
}

keel_absence keel_cell_absence(keel_span trimmed) {
    /* Each is between bars. The infinities have no place on a scale, so they count too. */
    static const char *const spellings[] = {
        [KEEL_MISSING] = "|na|n/a|n.a.|nan|-nan|null|?|<na>|nat|\\n|#n/"
                         "a|#na|#nv|inf|-inf|+inf|infinity|-infinity|(null)|",
        [KEEL_MAYBE_MISSING] =
            "|none|nil|missing|unknown|-|--|---|.|..|\xE2\x80\x93|\xE2\x80\x94|"};
    char word[16] = "|";
    if (trimmed.length == 0)
        return KEEL_MISSING;
    if (trimmed.length + 3 > sizeof word || memchr(trimmed.text, '|', trimmed.length))
        return KEEL_PRESENT;
    /* A spreadsheet's errors, in any language. */
    if (trimmed.length > 3 && trimmed.text[0] == '#' &&
        strchr("!?", trimmed.text[trimmed.length - 1]))
        return KEEL_MISSING;
    for (size_t i = 0; i < trimmed.length; i++)
        word[i + 1] = (char)(trimmed.text[i] | ((unsigned)(trimmed.text[i] - 'A') < 26 ? 0x20 : 0));
    word[trimmed.length + 1] = '|';
    return strstr(spellings[KEEL_MISSING], word)         ? KEEL_MISSING
           : strstr(spellings[KEEL_MAYBE_MISSING], word) ? KEEL_MAYBE_MISSING
                                                         : KEEL_PRESENT;
}

bool keel_is_awaited(keel_span trimmed) {
    static const char *const words[] = {"tbd", "tba", "tbc", "pending", NULL};
    for (const char *const *word = words; *word; word++)
        if (strlen(*word) == trimmed.length &&
            keel_strncasecmp(trimmed.text, *word, trimmed.length) == 0)
            return true;
    return false;
}

bool keel_is_always_gap(keel_span trimmed) {
    if (trimmed.length == 0)
        return true;
    /* A spreadsheet's errors are in capitals, and a tag such as #yes! is a word. */
    for (size_t i = 0; *trimmed.text == '#' && i < trimmed.length; i++)
        if ((unsigned)(trimmed.text[i] - 'a') < 26)
            return false;
    return strchr("#\\<(", *trimmed.text) && keel_cell_absence(trimmed) == KEEL_MISSING;
}

/* Lower case, for the Latin, Greek and Cyrillic alphabets, without asking the host's locale. */
static uint32_t fold_case(uint32_t code) {
    if ((code >= 'A' && code <= 'Z') || (code >= 0xC0 && code <= 0xDE && code != 0xD7) ||
        (code >= 0x391 && code <= 0x3AB) || (code >= 0x410 && code <= 0x42F))
        return code + 0x20;
    if ((code >= 0x139 && code <= 0x148) || (code >= 0x179 && code <= 0x17E))
        return code + (code & 1);
    if (code >= 0x100 && code <= 0x177)
        return code | 1;
    return code >= 0x400 && code <= 0x40F ? code + 0x50 : code == 0x3C2 ? 0x3C3 : code;
}

/* 0 at the end. Only characters of one and two bytes are decoded, since no others are folded. */
static uint32_t next_folded(keel_span *name, bool loosely) {
    while (loosely && name->length > 0 && strchr(" \t\r\n_-.", *name->text))
        *name = (keel_span){name->text + 1, name->length - 1};
    if (name->length == 0)
        return 0;
    const unsigned char *bytes = (const unsigned char *)name->text;
    bool pair = name->length > 1 && keel_character_length(name->text) == 2;
    *name = (keel_span){name->text + 1 + pair, name->length - 1 - pair};
    return pair              ? fold_case((bytes[0] & 0x1Fu) << 6 | (bytes[1] & 0x3Fu))
           : bytes[0] < 0x80 ? fold_case(bytes[0])
                             : 0x10000u + bytes[0];
}

void keel_lower_case(char *text) {
    for (keel_span rest = keel_span_of(text); rest.length > 0; text += rest.text - text) {
        uint32_t code = next_folded(&rest, false);
        if (code < 0x80) {
            text[0] = (char)code;
        } else if (code < 0x800) {
            text[0] = (char)(0xC0 | code >> 6);
            text[1] = (char)(0x80 | (code & 0x3F));
        }
    }
}

bool keel_same_name(const char *a, const char *b, bool loosely) {
    keel_span first = keel_trim(keel_span_of(a)), second = keel_trim(keel_span_of(b));
    for (uint32_t code = 1; code != 0;) {
        code = next_folded(&first, loosely);
        if (code != next_folded(&second, loosely))
            return false;
    }
    return true;
}

int64_t keel_find_name(const char *const *names, int64_t count, const char *wanted) {
    for (int leniency = 0; leniency < 4; leniency++)
        for (int64_t i = 0; i < count; i++)
            if (leniency == 0  ? strcmp(names[i], wanted) == 0
                : leniency < 3 ? keel_same_name(names[i], wanted, leniency == 2)
                               : keel_spelt_alike(names[i], wanted))
                return i;
    return -1;
}
