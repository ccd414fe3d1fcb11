/* From what a cell says, and its column's format, to seconds. */
#include "features/date.h"

#include <math.h>

enum {
    USUAL_FIRST_YEAR = 1969,
    SERIAL_OF_1970 = 25569,
    /* Of numbers that are read as digits. Ten digits before 1900 are rather Unix seconds. */
    FIRST_YEAR = 1500,
    FIRST_YEAR_WITH_HOURS = 1900,
    LAST_YEAR = 2200,
    ENDLESS_YEAR = 9999
};

const char *keel_date_order_name(keel_date_order order) {
    static const char *const names[] = {"auto", "dmy", "mdy", "ymd"};
    return names[order];
}

static inline bool read_parts(keel_written_date date, keel_date_order order, int first_year,
                              keel_day *day) {
    *day = (keel_day){.year = date.parts[order == KEEL_ORDER_YMD ? 0 : 2],
                      .month = date.parts[order == KEEL_ORDER_MDY ? 0 : 1],
                      .day = date.parts[order - KEEL_ORDER_DMY]};
    if (date.has_short_year)
        day->year = first_year + (day->year + 100 - first_year % 100) % 100;
    return keel_is_day(*day) && (date.form != KEEL_FORM_YEAR_LAST || order != KEEL_ORDER_YMD);
}

/* How many different days the orders give; `day` gets one of them. */
static int count_readings(keel_written_date date, int first_year, keel_day *day) {
    int count = 0;
    for (keel_date_order order = KEEL_ORDER_DMY; order < KEEL_ORDERS; order++) {
        keel_day own;
        if (read_parts(date, order, first_year, &own) &&
            (count == 0 || keel_count_days(own) != keel_count_days(*day))) {
            *day = own;
            count++;
        }
    }
    return count;
}

bool keel_written_day(keel_written_date date, keel_date_format format, keel_day *day) {
    int first_year = format.first_year ? format.first_year : USUAL_FIRST_YEAR;
    if (date.form < KEEL_FORM_NAMED)
        return read_parts(date, KEEL_ORDER_YMD, first_year, day);
    keel_date_order order = format.order;
    if (date.form == KEEL_FORM_NAMED && order != KEEL_ORDER_YMD)
        order = KEEL_ORDER_DMY;
    if (order == KEEL_ORDER_OPEN || (order == KEEL_ORDER_YMD && date.form == KEEL_FORM_YEAR_LAST))
        return count_readings(date, first_year, day) == 1;
    return read_parts(date, order, first_year, day);
}

static double seconds_of_digits(double number) {
    if (!(number > 0 && number < 1e14) || number != floor(number))
        return NAN;
    int64_t rest = (int64_t)number;
    int pairs[5] = {0}, count = 0, parts[5] = {1, 1, 0, 0, 0};
    for (; rest > ENDLESS_YEAR; rest /= 100)
        pairs[count++] = (int)(rest % 100);
    for (int i = 0; i < count; i++)
        parts[i] = pairs[count - 1 - i];
    keel_day day = {.year = (int)rest, .month = parts[0], .day = parts[1]};
    if (day.year < (count > 2 ? FIRST_YEAR_WITH_HOURS : FIRST_YEAR) ||
        (day.year > LAST_YEAR && day.year != ENDLESS_YEAR) || !keel_is_day(day) || parts[2] > 23 ||
        parts[3] > 59 || parts[4] > 59)
        return NAN;
    return (double)keel_count_days(day) * KEEL_SECONDS_IN_DAY +
           (parts[2] * KEEL_SECONDS_IN_HOUR + parts[3] * 60 + parts[4]);
}

static double seconds_of_number(double number, keel_date_unit unit) {
    static const double in_second[] = {1, 1e3, 1e6, 1e9};
    if (unit == KEEL_UNIT_NONE)
        return NAN;
    if (unit == KEEL_UNIT_DIGITS)
        return seconds_of_digits(number);
    /* A serial's decimals are rounded, which must not move 01:00 into the hour before. */
    double seconds = unit == KEEL_UNIT_SERIAL
                         ? round((number - SERIAL_OF_1970) * KEEL_SECONDS_IN_DAY)
                         : number / in_second[unit - KEEL_UNIT_SECONDS];
    return fabs(seconds) <= KEEL_MOST_SECONDS ? seconds : NAN;
}

double keel_date_seconds(keel_written_date date, keel_date_format format) {
    keel_day day;
    if (date.form < KEEL_FORM_NUMBER || format.is_time != (date.form == KEEL_FORM_TIME))
        return NAN;
    if (date.form == KEEL_FORM_TIME)
        return date.value;
    if (date.form == KEEL_FORM_NUMBER)
        return seconds_of_number(date.value, format.unit);
    return keel_written_day(date, format, &day)
               ? (double)keel_count_days(day) * KEEL_SECONDS_IN_DAY + date.value
               : NAN;
}

bool keel_is_date_word(keel_span cell) {
    for (size_t i = 0; i < cell.length; i++)
        if ((unsigned)(cell.text[i] - '0') < 10)
            return false;
    return true;
}

const char *keel_read_date(keel_span cell, keel_date_format format, double *seconds) {
    keel_written_date date = keel_scan_date(cell);
    *seconds = keel_date_seconds(date, format);
    if (!isnan(*seconds) || date.form == KEEL_FORM_GAP ||
        (format.has_words && keel_is_date_word(cell)))
        return NULL;
    if (format.is_time)
        return "not a time of day";
    if (date.form < KEEL_FORM_NAMED)
        return "not a date";
    if (format.order == KEEL_ORDER_DMY)
        return "not a date with the day first, as in the training data";
    if (format.order == KEEL_ORDER_MDY)
        return "not a date with the month first, as in the training data";
    if (format.order == KEEL_ORDER_YMD && date.form != KEEL_FORM_YEAR_LAST)
        return "not a date with the year first, as in the training data";
    return "a date whose order the training data did not settle; write it as 2014-10-13, or "
           "train with --date-order";
}
