/* What a table's cell says as a date or a time. Training and prediction both read dates here, with
 * no regard to the locale or the time zone.
 *
 * A date's value is the seconds from 1970-01-01 00:00 to the clock time that is written, so an
 * offset such as +02:00 is passed over. A time alone gives the seconds since midnight. */
#ifndef KEEL_FEATURES_DATE_H
#define KEEL_FEATURES_DATE_H

#include "base/text.h"
#include "features/calendar.h"

/* No date lies further from 1970, either way. It is a little after the year 9999. */
#define KEEL_MOST_SECONDS 2.6e11

/* The values of the data set's option `date_order`. */
typedef enum keel_date_order {
    KEEL_ORDER_OPEN,
    KEEL_ORDER_DMY,
    KEEL_ORDER_MDY,
    KEEL_ORDER_YMD,
    KEEL_ORDERS
} keel_date_order;

/* What a cell that is only a number counts. */
typedef enum keel_date_unit {
    KEEL_UNIT_NONE,
    KEEL_UNIT_DIGITS, /* 2014, 201410, 20141013, and so on to 20141013123000 */
    KEEL_UNIT_SERIAL, /* a spreadsheet's days since 1899-12-30 */
    KEEL_UNIT_SECONDS,
    KEEL_UNIT_MILLISECONDS,
    KEEL_UNIT_MICROSECONDS,
    KEEL_UNIT_NANOSECONDS,
    KEEL_UNITS
} keel_date_unit;

/* What a whole column settles. */
typedef struct keel_date_format {
    keel_date_order order;
    keel_date_unit unit;
    int first_year; /* of the hundred that two digits can name; 0 for 1969 */
    bool is_time;   /* of day, with no date */
    bool has_words; /* such as "never" in place of a date; they are gaps */
} keel_date_format;

typedef enum keel_date_form {
    KEEL_FORM_NONE,      /* no date */
    KEEL_FORM_GAP,       /* a missing value, or a database's zero date */
    KEEL_FORM_NUMBER,    /* which is the `value` */
    KEEL_FORM_TIME,      /* of day, alone */
    KEEL_FORM_MONTH,     /* or quarter; the parts are its first day's year, month and day */
    KEEL_FORM_DAY,       /* the parts are the year, month and day */
    KEEL_FORM_NAMED,     /* 13-Oct-14: the day is first unless the order is ymd */
    KEEL_FORM_YEAR_LAST, /* 10/11/2014 */
    KEEL_FORM_ANY_ORDER, /* 10/11/12 */
    KEEL_FORMS
} keel_date_form;

/* What one cell says before its column's format is known. */
typedef struct keel_written_date {
    double value; /* the seconds since midnight */
    int16_t parts[3];
    uint8_t form; /* a keel_date_form */
    bool has_short_year : 1;
    bool is_doubtful : 1; /* it could as well be a version, a fraction or a season: 1.2.10, 2010-11
                           */
} keel_written_date;

/* The cell need not be trimmed or terminated. */
keel_written_date keel_scan_date(keel_span cell);

/* Whether a cell that is no date stands in for one, as "TBD" does. One with a digit is a slip. */
bool keel_is_date_word(keel_span cell);

/* The day that a month's or a day's parts name, if they name one. While the order is open, they
 * must name only one. */
bool keel_written_day(keel_written_date date, keel_date_format format, keel_day *day);

/* NaN for a gap, and for what is no date in that format. */
double keel_date_seconds(keel_written_date date, keel_date_format format);

/* Scans a cell and sets its `seconds`, to NaN for a gap. It gives NULL; or else the cause, for an
 * error that reads `"CELL" is CAUSE`. */
const char *keel_read_date(keel_span cell, keel_date_format format, double *seconds);

/* As --date-order has it, such as "dmy". */
const char *keel_date_order_name(keel_date_order order);

#endif
