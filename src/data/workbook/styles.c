#include "data/workbook/styles.h"

#include "base/number.h"
#include "base/spans.h"
#include "base/vocabulary.h"
#include "data/workbook/xml.h"

#include <inttypes.h>
#include <math.h>
#include <time.h>

#define DIGITS "0123456789"

enum {
    EXACT_DIGITS = 15, /* that any f64 keeps */
    MOST_DIGITS = 30,
    DAY = 86400, /* in seconds */
    /* Days, counted from 30 December 1899. */
    START_OF_1904 = 1462,
    START_OF_1970 = 25569,
    START_OF_YEAR_1 = -693593,
    START_OF_YEAR_10000 = 2958466,
    FALSE_LEAP_DAY = 60 /* 29 February 1900, which Excel counts */
};

typedef struct reading {
    keel_memory *memory;
    keel_vocabulary ids; /* of the workbook's own formats */
    keel_cell_styles formats, *styles;
} reading;

/* Those from 27 to 36 and from 50 on are East Asian and Thai. */
static keel_cell_style built_in_style(int64_t id) {
    return (keel_cell_style){
        .has_date = (id >= 14 && id <= 17) || id == 22 || (id >= 27 && id <= 31) || id == 36 ||
                    (id >= 50 && id <= 58) || (id >= 71 && id <= 74) || id == 77 || id == 81,
        .has_time = (id >= 18 && id <= 22) || (id >= 32 && id <= 35) || (id >= 45 && id <= 47) ||
                    (id >= 75 && id <= 80),
        .is_elapsed = id == 46 || id == 79};
}

/* Only its first section counts. Letters mean nothing in quotes, after an escape, or in brackets
 * such as [Red]. An m is minutes beside hours or seconds, and otherwise the month. */
static keel_cell_style style_of_format(const char *code) {
    keel_cell_style style = {0};
    bool has_m = false, has_digits = false;
    size_t zeros = strspn(code, "0");
    if (zeros > 1 && zeros <= MOST_DIGITS && (!code[zeros] || code[zeros] == ';'))
        return (keel_cell_style){.digits = (uint8_t)zeros};
    for (const char *at = code; *at && *at != ';'; at += *at != '\0') {
        char letter = keel_small_letter(*at);
        if (letter == '"' || letter == '[') {
            size_t units = strspn(at + 1, "hmsHMS");
            style.is_elapsed |= letter == '[' && units > 0 && at[1 + units] == ']';
            at = strchrnul(at + 1, letter == '"' ? '"' : ']');
        } else if (strchr("\\_*", letter)) {
            at++;
        } else {
            has_m |= letter == 'm';
            has_digits |= strchr("#?", letter) || (letter == '0' && !style.has_time);
            style.has_date |= letter == 'y' || letter == 'd';
            style.has_time |= letter == 'h' || letter == 's' || style.is_elapsed;
        }
    }
    style.has_time |= style.is_elapsed;
    style.has_date |= has_m && !style.has_time;
    /* A unit may have no quotes, as in 0.0 m. */
    return has_digits ? (keel_cell_style){0} : style;
}

static void open_element(keel_xml *xml, const char *name, const char **attributes) {
    reading *self = xml->user;
    const char *id = keel_xml_attribute(attributes, "numFmtId");
    if (strcmp(name, "numFmt") == 0) {
        if (keel_vocabulary_add(self->memory, &self->ids, keel_span_of(id)) == self->formats.count)
            (void)KEEL_PUSH(self->memory, &self->formats,
                            style_of_format(keel_xml_attribute(attributes, "formatCode")));
    } else if (strcmp(name, "xf") == 0) {
        int64_t own = keel_vocabulary_find(&self->ids, keel_span_of(id)), number;
        (void)KEEL_PUSH(self->memory, self->styles,
                        own >= 0 ? self->formats.items[own]
                                 : built_in_style(keel_parse_integer(id, &number) ? number : 0));
    } else {
        xml->skips =
            xml->depth == 2 && strcmp(name, "numFmts") != 0 && strcmp(name, "cellXfs") != 0;
    }
}

bool keel_read_styles(const keel_archive *archive, const char *part, keel_cell_styles *styles) {
    reading self = {.memory = archive->memory, .styles = styles};
    bool is_read = keel_xml_read((keel_xml){archive, part, open_element, .user = &self});
    keel_vocabulary_free(self.memory, &self.ids);
    keel_free(self.memory, self.formats.items);
    return is_read;
}

/* To the millisecond, which is all that a spreadsheet keeps. */
static void show_time(double days, keel_cell_style style, bool counts_from_1904,
                      keel_shown_number *shown) {
    bool has_day = !style.is_elapsed && (style.has_date || days < 0 || days >= 1);
    if (has_day)
        days += counts_from_1904 ? START_OF_1904 : days >= 1 && days < FALSE_LEAP_DAY;
    int64_t all = llround((has_day ? days - START_OF_YEAR_1 : fabs(days)) * DAY * 1000),
            seconds = all / 1000, milliseconds = all % 1000;
    char *at = shown->text, *end = at + sizeof shown->text;
    if (has_day) {
        struct tm day;
        gmtime_r(&(time_t){seconds + (int64_t)(START_OF_YEAR_1 - START_OF_1970) * DAY}, &day);
        at += keel_format(at, (size_t)(end - at), "%04d-%02d-%02d", day.tm_year + 1900,
                          day.tm_mon + 1, day.tm_mday);
        seconds %= DAY;
    }
    if (style.has_time || seconds + milliseconds > 0)
        at += keel_format(at, (size_t)(end - at), "%s%02" PRId64 ":%02" PRId64 ":%02" PRId64,
                          has_day    ? " "
                          : days < 0 ? "-"
                                     : "",
                          seconds / 3600, seconds / 60 % 60, seconds % 60);
    if (milliseconds > 0)
        keel_format(at, (size_t)(end - at), ".%03" PRId64, milliseconds);
}

/* Most are, and so need no parsing. A whole number keeps all its digits, as an id must. */
static bool is_shortest(const char *stored) {
    const char *digits = stored + (*stored == '-'), *end = digits + strspn(digits, DIGITS);
    if (end == digits || (*digits == '0' && end > digits + 1))
        return false;
    if (*end != '.')
        return !*end && end - digits <= MOST_DIGITS;
    end += 1 + strspn(end + 1, DIGITS);
    return !*end && end - digits <= EXACT_DIGITS + 1 && end[-1] != '0' && end[-1] != '.';
}

bool keel_show_number(const char *stored, keel_cell_style style, bool counts_from_1904,
                      keel_shown_number *shown) {
    double value = 0;
    bool is_time = style.has_date || style.has_time, is_ready = !is_time && is_shortest(stored);
    if (!is_ready && !keel_parse_real(stored, &value))
        return false;
    shown->is_plain = !is_time || !(value > START_OF_YEAR_1 && value < START_OF_YEAR_10000);
    if (!shown->is_plain) {
        show_time(value, style, counts_from_1904, shown);
        return true;
    }
    keel_number_text shortest = is_ready ? (keel_number_text){0} : keel_shortest_double(value);
    const char *text = is_ready ? stored : shortest.text;
    size_t length = strlen(text), zeros = length < style.digits && strspn(text, DIGITS) == length
                                              ? style.digits - length
                                              : 0;
    memset(shown->text, '0', zeros);
    memcpy(shown->text + zeros, text, length + 1);
    return true;
}

bool keel_show_date(const char *stored, keel_cell_style style, keel_shown_number *shown) {
    const char *time = strchr(stored, 'T');
    if (!time || time - stored != sizeof "2024-01-31" - 1 || strlen(stored) >= sizeof shown->text)
        return false;
    bool is_day = !style.has_time && !time[strspn(time, "T0:.Z")];
    keel_format(shown->text, sizeof shown->text, "%.10s%s%s", stored, is_day ? "" : " ",
                is_day ? "" : time + 1);
    return true;
}
