/* Which of a cell's fields are the year, the month and the day, as far as the cell alone shows. */
#include "base/ascii.h"
#include "features/cell.h"
#include "features/date.h"
#include "features/date_fields.h"

enum {
    LONGEST_DATE = 120,
    /* Of a year and a month that are only digits, as 1000-12 and 1/4000 are too. */
    FIRST_YEAR = 1700,
    LAST_YEAR = 2200
};

static const keel_written_date none = {.form = KEEL_FORM_NONE};

static keel_written_date written(keel_date_form form, int first, int second, int third) {
    return (keel_written_date){.form = (uint8_t)form,
                               .parts = {(int16_t)first, (int16_t)second, (int16_t)third}};
}

static bool is_short(keel_date_field field) {
    return field.width == 1 || field.width == 2;
}

static bool is_one_of(char joint, const char *joints) {
    for (; *joints; joints++)
        if (*joints == joint)
            return true;
    return false;
}

static keel_written_date in_year(keel_date_form form, keel_date_field year, int month, int day) {
    keel_written_date date = written(form, year.value, month, day);
    date.has_short_year = year.width == 2;
    return year.width >= 2 ? date : none;
}

/* 2014-W42 and 2014-W42-1. The first week is the one with 4 January. */
static keel_written_date read_week(const keel_date_fields *found) {
    const keel_date_field *fields = found->fields;
    int weekday = found->count == 3 ? fields[2].value : 1;
    if (found->period_at != 1 || fields[0].width != 4 || fields[1].width != 2 ||
        fields[1].value < 1 || fields[1].value > 53 || weekday < 1 || weekday > 7)
        return none;
    int fourth = keel_count_days((keel_day){.year = fields[0].value, .month = 1, .day = 4});
    keel_day day =
        keel_day_at(fourth - keel_weekday(fourth) + 7 * (fields[1].value - 1) + weekday - 1);
    return written(KEEL_FORM_DAY, day.year, day.month, day.day);
}

/* 2014Q3, Q3 2014 and 3Q14. */
static keel_written_date read_quarter(const keel_date_fields *found) {
    bool year_is_first = found->period_at == 1 && found->fields[0].width > 1;
    keel_date_field quarter = found->fields[year_is_first];
    if (found->count != 2 || quarter.width != 1)
        return none;
    keel_written_date date =
        in_year(KEEL_FORM_MONTH, found->fields[!year_is_first], 3 * quarter.value - 2, 1);
    date.is_doubtful = date.has_short_year;
    return date;
}

static keel_written_date read_month(keel_date_field first, keel_date_field second) {
    bool year_is_first = first.width == 4;
    keel_date_field year = year_is_first ? first : second, month = year_is_first ? second : first;
    keel_written_date date = in_year(KEEL_FORM_MONTH, year, month.value, 1);
    /* Oct 14 is a day of no year, and SEPT14 may be a name. */
    if (month.width == 0) {
        date.is_doubtful = year.width == 2 && !second.joint;
        return year.width == 2 && second.joint == ' ' ? none : date;
    }
    if (!is_short(month) || year.value < FIRST_YEAR || year.value > LAST_YEAR ||
        !is_one_of(second.joint, year_is_first ? "-/m" : "-/."))
        return none;
    date.is_doubtful =
        second.joint != 'm' &&
        (month.width == 1 || (year_is_first && month.value == (year.value + 1) % 100));
    return date;
}

static keel_written_date read_named_day(const keel_date_field *fields) {
    bool month_is_first = fields[0].width == 0, year_is_first = fields[0].width == 4;
    keel_date_field day = fields[year_is_first ? 2 : month_is_first];
    if (!is_short(day))
        return none;
    if (year_is_first || month_is_first || fields[2].width != 2 || day.width == 1)
        return in_year(KEEL_FORM_DAY, fields[year_is_first ? 0 : 2], fields[!month_is_first].value,
                       day.value);
    keel_written_date date =
        written(KEEL_FORM_NAMED, fields[0].value, fields[1].value, fields[2].value);
    date.has_short_year = true;
    return date;
}

static keel_written_date read_day_in_digits(const keel_date_fields *found) {
    const keel_date_field *fields = found->fields;
    char joint = fields[1].joint;
    keel_written_date date =
        written(KEEL_FORM_DAY, fields[0].value, fields[1].value, fields[2].value);
    bool is_padded = fields[0].width > 1 && fields[1].width > 1 && fields[2].width > 1;
    if (joint != fields[2].joint || !is_short(fields[1]) || fields[2].width == 0)
        return none;
    if (fields[0].width == 4 && is_short(fields[2]) && is_one_of(joint, "-/.m: ")) {
        date.is_doubtful = (joint == '.' && !is_padded) || joint == ' ' || joint == ':';
    } else if (is_short(fields[0]) && fields[2].width == 4 && is_one_of(joint, "-/. ")) {
        date.form = KEEL_FORM_YEAR_LAST;
        date.is_doubtful = joint == ' ';
    } else if (is_short(fields[0]) && fields[2].width == 2 && is_one_of(joint, "-/.")) {
        date.form = fields[0].width == 2 ? KEEL_FORM_ANY_ORDER : KEEL_FORM_YEAR_LAST;
        date.has_short_year = true;
        date.is_doubtful = joint != '/' && !is_padded;
    } else if (fields[0].width == 2 && fields[2].width == 1 && is_one_of(joint, "/m")) {
        date.form = joint == 'm' ? KEEL_FORM_DAY : KEEL_FORM_ANY_ORDER;
        date.is_doubtful = joint != 'm';
        date.has_short_year = true;
    } else {
        return none;
    }
    date.is_doubtful &= !found->has_clock;
    return date;
}

static keel_written_date read_fields(const keel_date_fields *found) {
    const keel_date_field *fields = found->fields;
    if (found->count == 0 && found->has_clock && !found->period)
        return written(KEEL_FORM_TIME, 0, 0, 0);
    if (found->count < 2 || (found->count == 2 && found->has_clock))
        return none;
    if (found->period)
        return found->period == 'w' ? read_week(found) : read_quarter(found);
    if (found->count == 2)
        return read_month(fields[0], fields[1]);
    return fields[0].width == 0 || fields[1].width == 0 ? read_named_day(fields)
                                                        : read_day_in_digits(found);
}

/* What MySQL, .NET and Go, and a spreadsheet, write for no date: 0000-00-00, 0001-01-01, and the
 * day 0 of January 1900. */
static bool is_zero(keel_written_date date) {
    int first = date.parts[0], second = date.parts[1], third = date.parts[2],
        sum = first + second + third;
    if (date.form < KEEL_FORM_DAY || date.has_short_year)
        return date.form >= KEEL_FORM_DAY && sum == 0;
    return sum == 0 || (first == 1 && second == 1 && third == 1) ||
           (sum == 1901 && (first == 1900 || third == 1900));
}

static bool names_a_day(keel_written_date date) {
    keel_day day;
    for (keel_date_order order = KEEL_ORDER_DMY; order < KEEL_ORDERS; order++)
        if (keel_written_day(date, (keel_date_format){.order = order}, &day))
            return true;
    return false;
}

/* Over 99 unless they are two digits. */
static inline int pair_at(const char *text) {
    return keel_is_digit(text[0]) && keel_is_digit(text[1]) ? 10 * (text[0] - '0') + text[1] - '0'
                                                            : 100;
}

/* What follows the date in 2014-10-13T15:04:05.25Z or 2014-10-13 15:04:05+02:00. */
static bool read_usual_clock(const char *at, const char *end, double *clock) {
    if (end - at < 9 || (*at != 'T' && *at != ' ') || at[3] != ':' || at[6] != ':')
        return false;
    int hour = pair_at(at + 1), minute = pair_at(at + 4), second = pair_at(at + 7), digits = 0,
        scale = 1;
    at += 9;
    if (end - at > 1 && *at == '.' && keel_is_digit(at[1]))
        for (at++; at < end && keel_is_digit(*at) && scale < 1000000000; at++, scale *= 10)
            digits = 10 * digits + (*at - '0');
    *clock = (minute * 60 + second + (double)digits / scale) + hour * KEEL_SECONDS_IN_HOUR;
    return hour < 24 && minute < 60 && second < 60 &&
           (at == end || (end - at == 1 && *at == 'Z') ||
            (end - at == 6 && (*at == '+' || *at == '-') && pair_at(at + 1) < 15 && at[3] == ':' &&
             pair_at(at + 4) < 60));
}

/* Most cells have their digits in fixed places, which is several times as quick to read. */
static bool read_usual_date(keel_span cell, keel_written_date *date) {
    const char *text = cell.text;
    if (cell.length < 10 || text[4] != '-' || text[7] != '-')
        return false;
    int century = pair_at(text), year = pair_at(text + 2);
    keel_day day = {100 * century + year, pair_at(text + 5), pair_at(text + 8)};
    *date = written(KEEL_FORM_DAY, day.year, day.month, day.day);
    return century > 0 && century < 100 && year < 100 && keel_is_day(day) &&
           (cell.length == 10 || read_usual_clock(text + 10, text + cell.length, &date->value));
}

keel_written_date keel_scan_date(keel_span cell) {
    keel_written_date date;
    if (read_usual_date(cell, &date))
        return date;
    keel_date_fields found;
    cell = keel_trim(cell);
    if (cell.length > LONGEST_DATE)
        return none;
    date = keel_split_date(cell, &found) ? read_fields(&found) : none;
    date.value = found.clock;
    if (is_zero(date))
        return (keel_written_date){.form = KEEL_FORM_GAP};
    if (date.form == KEEL_FORM_TIME || (date.form != KEEL_FORM_NONE && names_a_day(date)))
        return date;
    double number = keel_any_number(cell);
    if (number == 0 || keel_cell_absence(cell) != KEEL_PRESENT || keel_is_awaited(cell))
        return (keel_written_date){.form = KEEL_FORM_GAP};
    return isfinite(number) ? (keel_written_date){.form = KEEL_FORM_NUMBER, .value = number} : none;
}
