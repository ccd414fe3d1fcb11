/* The Gregorian calendar, for any year. Days count from 1970-01-01. */
#ifndef KEEL_FEATURES_CALENDAR_H
#define KEEL_FEATURES_CALENDAR_H

#include <stdbool.h>
#include <stdint.h>

enum {
    KEEL_SECONDS_IN_HOUR = 3600,
    KEEL_SECONDS_IN_DAY = 86400,
    KEEL_DAYS_IN_400_YEARS = 146097,
    /* The sums count from 1 March of this year, so that none is negative and a leap day ends its
     * year. */
    KEEL_FIRST_YEAR = -8000,
    KEEL_DAYS_BEFORE_1970 = 20 * KEEL_DAYS_IN_400_YEARS + 719468
};

typedef struct keel_day {
    int year, month, day; /* the last two from 1 */
} keel_day;

static inline int keel_days_in_month(int year, int month) {
    if (month == 2)
        return 28 + (year % 4 == 0 && (year % 100 != 0 || year % 400 == 0));
    return 30 + (month + month / 8) % 2;
}

static inline bool keel_is_day(keel_day day) {
    return day.month >= 1 && day.month <= 12 && day.day >= 1 &&
           day.day <= keel_days_in_month(day.year, day.month);
}

static inline int keel_days_in_years(int years) {
    return 365 * years + years / 4 - years / 100 + years / 400;
}

/* From March on, each five months have 153 days. */
static inline int keel_days_in_months(int months) {
    return (153 * months + 2) / 5;
}

static inline int keel_count_days(keel_day day) {
    return keel_days_in_years(day.year - KEEL_FIRST_YEAR - (day.month < 3)) +
           keel_days_in_months((day.month + 9) % 12) + day.day - 1 - KEEL_DAYS_BEFORE_1970;
}

static inline keel_day keel_day_at(int days) {
    days += KEEL_DAYS_BEFORE_1970;
    int years = (int)((int64_t)days * 400 / KEEL_DAYS_IN_400_YEARS);
    years += keel_days_in_years(years + 1) <= days;
    days -= keel_days_in_years(years);
    int months = (5 * days + 2) / 153;
    return (keel_day){.year = KEEL_FIRST_YEAR + years + (months >= 10),
                      .month = (months + 2) % 12 + 1,
                      .day = days - keel_days_in_months(months) + 1};
}

/* 0 for Monday. */
static inline int keel_weekday(int days) {
    return (days + KEEL_DAYS_BEFORE_1970 + 2) % 7;
}

#endif
