#include "features/date_fields.h"

#include "base/ascii.h"
#include "features/calendar.h"
#include "features/cell.h"
#include "features/date_words.h"

enum {
    MOST_DIGITS = 9,
    LONGEST_WORD = 23,
    LONGEST_ZONE = 5,
    LARGEST_OFFSET = 15 /* in hours */
};

typedef struct cursor {
    const char *at, *end;
    keel_date_fields *found;
    char joint; /* since the last field */
    char half;  /* of the day: 'a', 'p' or 0 */
    int hour;
    bool has_seconds;
} cursor;

/* Those outside ASCII. They need no space around them. */
static const struct {
    char text[7], joint, half;
} signs[] = {{"\xC2\xA0", ' ', 0}, {"\xE2\x80\xAF", ' ', 0}, {"\xE2\x80\x93", '-', 0},
             {"年", 'm', 0},       {"月", 'm', 0},           {"日", 'm', 0},
             {"년", 'm', 0},       {"월", 'm', 0},           {"일", 'm', 0},
             {"上午", ' ', 'a'},   {"下午", ' ', 'p'},       {"午前", ' ', 'a'},
             {"午後", ' ', 'p'},   {"오전", ' ', 'a'},       {"오후", ' ', 'p'}};

static inline char peek(const cursor *self, int ahead) {
    return (char)(self->end - self->at > ahead ? self->at[ahead] : 0);
}

static inline bool takes(cursor *self, char character) {
    bool there = peek(self, 0) == character;
    self->at += there;
    return there;
}

/* Returns how many digits it read. */
static inline int read_digits(cursor *self, int most, int *value) {
    int width = 0;
    for (*value = 0; width < most && keel_is_digit(peek(self, 0)); width++)
        *value = 10 * *value + (*self->at++ - '0');
    return width;
}

static inline bool takes_before_digit(cursor *self, char character) {
    return keel_is_digit(peek(self, 1)) && takes(self, character);
}

static void join(cursor *self, char joint) {
    if (!self->joint || self->joint == ' ')
        self->joint = joint;
}

static int find_sign(const cursor *self) {
    for (int i = 0; (unsigned char)peek(self, 0) >= 0x80 && i < KEEL_COUNT(signs); i++) {
        size_t length = strlen(signs[i].text);
        if ((size_t)(self->end - self->at) >= length && !memcmp(self->at, signs[i].text, length))
            return i;
    }
    return -1;
}

static bool add_field(cursor *self, int value, int width) {
    keel_date_fields *found = self->found;
    if (found->count == KEEL_COUNT(found->fields) ||
        (found->count == 0 && self->joint && width > 0 && !strchr(" .", self->joint)))
        return false;
    found->fields[found->count++] =
        (keel_date_field){.value = value, .width = width, .joint = self->joint};
    self->joint = 0;
    return true;
}

static double read_fraction(cursor *self) {
    static const double scales[] = {1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9};
    int digits, width = read_digits(self, MOST_DIGITS, &digits);
    while (keel_is_digit(peek(self, 0)))
        self->at++;
    return digits / scales[width];
}

/* Whether a clock may have that between its hours and minutes, or for 0 nothing. Anything but a
 * colon needs more to show that this is no address or phone number, as 06.12.14.10.30 is. */
static bool may_part_clock(const cursor *self, char mark) {
    const keel_date_fields *found = self->found;
    if (mark == ':' || mark == 'h')
        return self->joint != '.' || found->count < 3;
    if (found->count < 3)
        return false;
    bool is_spelt_out = found->fields[0].width == 4 || found->fields[2].width == 4 ||
                        found->fields[0].width == 0 || found->fields[1].width == 0;
    return self->joint == 'T' || (self->joint == ' ' && is_spelt_out) ||
           (mark && self->joint == '-' && found->fields[0].width == 4);
}

static bool read_clock(cursor *self) {
    int minute = 0, second = 0, width = read_digits(self, 2, &self->hour);
    char mark = peek(self, 0);
    if (!(mark == ':' || mark == '.' || mark == 'h' || (mark == '-' && self->joint != 'T')) ||
        !takes_before_digit(self, mark))
        mark = 0;
    if (self->found->has_clock || !may_part_clock(self, mark))
        return false;
    if (mark || (width == 2 && keel_is_digit(peek(self, 0)))) {
        if (read_digits(self, 2, &minute) != 2)
            return false;
        self->has_seconds = mark ? takes_before_digit(self, mark) : keel_is_digit(peek(self, 0));
    }
    if (self->has_seconds && read_digits(self, 2, &second) != 2)
        return false;
    self->found->clock = minute * 60 + second;
    if (self->has_seconds && (takes_before_digit(self, '.') || takes_before_digit(self, ',') ||
                              (self->found->count == 3 && takes_before_digit(self, ':'))))
        self->found->clock += read_fraction(self);
    self->found->has_clock = true;
    self->joint = 0;
    return minute < 60 && second <= 60 && !keel_is_digit(peek(self, 0));
}

static bool starts_clock(const cursor *self) {
    int width = 1 + keel_is_digit(peek(self, 1)), count = self->found->count;
    return count == 3 || ((count == 0 || self->joint == ' ') &&
                          (peek(self, width) == ':' || peek(self, width) == 'h'));
}

static bool read_number(cursor *self) {
    if (starts_clock(self))
        return read_clock(self);
    int value, width = read_digits(self, MOST_DIGITS, &value);
    if (width != 8)
        return width <= 4 && width != 3 && add_field(self, value, width);
    self->joint = 0;
    for (int i = 0; i < 3; i++) {
        if (!add_field(self, i == 0 ? value / 10000 : value / (i == 1 ? 100 : 1) % 100, i ? 2 : 4))
            return false;
        self->joint = i < 2 ? 'm' : 0;
    }
    return self->at < self->end;
}

/* With no date and no seconds, 09:00-10:30 is a range. */
static bool read_offset(cursor *self) {
    int hours, minutes = 0;
    self->at++;
    read_digits(self, 2, &hours);
    if ((takes_before_digit(self, ':') || keel_is_digit(peek(self, 0))) &&
        read_digits(self, 2, &minutes) != 2)
        return false;
    self->joint = 0;
    return hours <= LARGEST_OFFSET && minutes < 60 && !keel_is_digit(peek(self, 0)) &&
           (self->found->count > 0 || self->has_seconds);
}

/* am, AM, a.m. and a. m. */
static bool takes_half(cursor *self) {
    char half = keel_small_letter(peek(self, 0));
    if ((half != 'a' && half != 'p') || self->half)
        return false;
    cursor rest = *self;
    rest.at++;
    if (takes(&rest, '.')) {
        int sign = find_sign(&rest);
        rest.at += sign >= 0 ? strlen(signs[sign].text) : peek(&rest, 0) == ' ';
    }
    if (!(takes(&rest, 'm') || takes(&rest, 'M')) || keel_is_letter(peek(&rest, 0)))
        return false;
    takes(&rest, '.');
    self->at = rest.at;
    self->half = half;
    return true;
}

/* Z, UTC, CEST or Europe/Paris, whose first word has been read. */
static bool takes_zone(cursor *self, keel_span word) {
    if (!self->found->has_clock)
        return self->found->count == 3 && word.length == 1 && *word.text == 'Z';
    if (peek(self, 0) == '/' && self->found->count == 3) {
        self->at = self->end;
        return true;
    }
    bool is_capitals = word.length <= LONGEST_ZONE;
    for (size_t i = 0; i < word.length; i++)
        is_capitals &= keel_is_upper(word.text[i]);
    return is_capitals;
}

static bool read_letter(cursor *self, char letter) {
    keel_date_fields *found = self->found;
    if (letter == 't' && found->count == 3 && keel_is_digit(peek(self, 0))) {
        self->joint = 'T';
    } else if (letter == 'm' && found->count == 1 && !self->joint) {
        self->joint = 'm';
    } else if ((letter == 'q' || letter == 'w') && found->count < 2 && !found->period) {
        found->period = letter;
        found->period_at = found->count;
    } else {
        return letter == 'z' && found->has_clock;
    }
    return true;
}

static bool read_word(cursor *self) {
    if (takes_half(self))
        return true;
    keel_span word = {self->at, 0};
    while (keel_is_letter(peek(self, 0)) ||
           ((unsigned char)peek(self, 0) >= 0x80 && find_sign(self) < 0))
        self->at++;
    word.length = (size_t)(self->at - word.text);
    if (word.length == 1 && read_letter(self, keel_small_letter(*word.text)))
        return true;
    if (word.length > LONGEST_WORD)
        return false;
    char lower[LONGEST_WORD + 1] = "";
    memcpy(lower, word.text, word.length);
    keel_lower_case(lower);
    keel_date_fields *found = self->found;
    int month = keel_month_named(lower);
    /* The "mar" of mar. 14 oct. 2014 was a Tuesday. */
    if (month && found->count == 2 && found->fields[0].width == 0 && found->fields[0].value == 3 &&
        found->fields[1].width > 0 && found->fields[1].joint != '-') {
        found->fields[0] = found->fields[1];
        found->count = 1;
    }
    if (month)
        return add_field(self, month, 0);
    if (takes_zone(self, word))
        return true;
    self->joint = ' ';
    return keel_is_date_filler(lower) ||
           ((found->count == 0 || found->count == 3) && keel_is_weekday_name(lower));
}

/* A zone's name or a weekday, after the date. */
static bool skip_brackets(cursor *self, char closing) {
    const char *end = memchr(self->at, closing, (size_t)(self->end - self->at));
    self->at = end ? end + 1 : self->end;
    return end && self->found->count == 3;
}

static bool read_next(cursor *self) {
    char next = *self->at;
    if (keel_is_digit(next))
        return read_number(self);
    int sign = find_sign(self);
    if (sign >= 0) {
        self->at += strlen(signs[sign].text);
        join(self, signs[sign].joint);
        if (signs[sign].half)
            self->half = signs[sign].half;
        return true;
    }
    if (keel_is_letter(next) || (unsigned char)next >= 0x80)
        return read_word(self);
    if (keel_is_digit(peek(self, 1)) &&
        ((next == '-' && self->found->has_clock) ||
         (next == '+' && (self->found->has_clock || self->found->count == 3))))
        return read_offset(self);
    if (next == '(' || next == '[')
        return skip_brackets(self, next == '(' ? ')' : ']');
    self->at++;
    if (next == ' ' || next == ',') {
        /* A space ends the date, whatever sign closed it, as in 2014. 10. 13. 12:30. */
        if (self->found->count == 3)
            self->joint = 0;
        join(self,
             next == ',' && keel_is_digit(peek(self, 0)) && self->found->count < 2 ? ',' : ' ');
        return true;
    }
    join(self, (char)(next == '_' ? '-' : next));
    return next == '-' || next == '/' || next == '.' || next == ':' || next == '_' || next == '\'';
}

static bool finish_clock(cursor *self) {
    keel_date_fields *found = self->found;
    if (self->half && !found->has_clock && found->count == 1 && found->fields[0].width > 0) {
        self->hour = found->fields[0].value;
        found->count = 0;
        found->has_clock = self->hour <= 12;
    }
    if (self->half && self->hour <= 12)
        self->hour = self->hour % 12 + (self->half == 'p' ? 12 : 0);
    found->clock += self->hour * KEEL_SECONDS_IN_HOUR;
    /* A day may end with 24:00, or with a leap second. */
    return found->has_clock ? found->clock < KEEL_SECONDS_IN_DAY + 1 : !self->half;
}

bool keel_split_date(keel_span cell, keel_date_fields *fields) {
    *fields = (keel_date_fields){0};
    if (cell.length > 2 && cell.text[0] == '[' && cell.text[cell.length - 1] == ']')
        cell = (keel_span){cell.text + 1, cell.length - 2};
    cursor self = {.at = cell.text, .end = cell.text + cell.length, .found = fields};
    while (self.at < self.end)
        if (!read_next(&self))
            return false;
    return (!self.joint || strchr(" .m", self.joint)) && finish_clock(&self);
}
