/* Reading a cell as a date, and the features of one, against the C library's calendar. */
#include "features/date_features.h"
#include "support/harness.h"

#include <time.h>

#define DAY 1413158400.0 /* 2014-10-13, a Monday */
#define MOMENT (DAY + 15 * 3600 + 4 * 60 + 5)
#define EACH(name, ...)                                                                            \
    for (const char *const *name = (const char *const[]){__VA_ARGS__, NULL}; *name; name++)

static const keel_date_format open_format = {.order = KEEL_ORDER_OPEN};

static void check_date(const char *cell, keel_date_format format, double expected) {
    double seconds;
    const char *cause = keel_read_date(keel_span_of(cell), format, &seconds);
    if (cause || !(isnan(expected) ? isnan(seconds) : fabs(seconds - expected) < 1e-4))
        fail_msg("\"%s\" is %s %.3f, not %.3f", cell, cause ? cause : "", seconds, expected);
}

static void check_refused(const char *cell, keel_date_format format, const char *expected) {
    const char *cause = keel_read_date(keel_span_of(cell), format, &(double){0});
    if (!cause || !strstr(cause, expected))
        fail_msg("\"%s\" is %s", cell, cause ? cause : "taken for a date");
}

static void each_spelling_of_a_day_gives_it(void **state) {
    EACH(cell, "2014-10-13", " 2014/10/13\t", "2014.10.13", "2014. 10. 13.", "13.10.2014",
         "13. 10. 2014", "10/13/2014", "13-10-2014", "10/13/14", "13-Oct-14", "13-OCT-2014",
         "13OCT2014", "13Oct14", "Oct 13, 2014", "Oct 13,2014", "Oct. 13th, 2014", "Oct-13-2014",
         "October 13 '14", "Monday, October 13, 2014", "Mon 10/13/2014", "the 13th of October 2014",
         "2014-Oct-13", "2014 October 13", "20141013T000000", "2014-10-13Z", "2014-10-13+02:00",
         "2014-10-12T24:00", "2014-W42-1", "2014-W42", "2014_10_13", "Montag, 13. Oktober 2014",
         "lundi 13 octobre 2014", "13 de octubre de 2014", "13 ott 2014", "13/out/2014",
         "13 PAŹDZIERNIKA 2014", "13 октября 2014 г.", "2014年10月13日", "2014年10月13日(月)",
         "2014년 10월 13일", "2014年10月13日月曜日", "måndag 13 oktober 2014", "2014-10-13 Monday",
         "10/13/2014 12:00:00 AM")
        check_date(*cell, open_format, DAY);
    check_date("mar. 14 oct. 2014", open_format, DAY + 86400);
    check_date("1er août 2014", open_format, DAY - 73 * 86400);
    check_date("13 MÄRZ 2014", open_format, DAY - 214 * 86400);
}

static void the_clock_time_is_taken_as_it_is_written(void **state) {
    EACH(cell, "2014-10-13T15:04:05", "2014-10-13 15:04:05Z", "2014-10-13t15:04:05z",
         "2014-10-13T15:04:05+05:30", "2014-10-13 15:04:05-08", "2014-10-13 15:04:05 UTC",
         "2014-10-13 15:04:05.000000000000 +0200 CEST", "20141013T150405-0800", "20141013 15:04:05",
         "2014-10-13T15:04:05+02:00[Europe/Paris]", "2014-10-13 15:04:05 America/New_York",
         "2014-10-13-15.04.05.000000", "2014-10-13_15-04-05", "2014:10:13 15:04:05",
         "13-OCT-14 03.04.05.000000 PM", "13OCT2014:15:04:05", "13OCT14:15:04:05",
         "[13/Oct/2014:15:04:05 -0700]", "Mon, 13 Oct 2014 15:04:05 GMT",
         "Mon Oct 13 15:04:05 2014", "Mon Oct 13 15:04:05 PDT 2014",
         "Mon Oct 13 15:04:05 +0000 2014", "Monday, 13-Oct-14 15:04:05 GMT",
         "Mon Oct 13 2014 15:04:05 GMT+0200 (Central European Summer Time)",
         "Oct 13 2014  3:04:05:000PM", "October 13, 2014 at 3:04:05\u202FPM",
         "10/13/2014, 3:04:05 pm", "13/10/2014 3:04:05 p. m.", "13.10.2014 15.04.05",
         "13/10/2014 - 15:04:05", "15:04:05 13/10/2014", "2014-10-13 오후 3:04:05")
        check_date(*cell, open_format, MOMENT);
    EACH(cell, "2014-10-13T15", "2014-10-13 15", "Oct 13, 2014 3 PM", "13/10/2014 15h00")
        check_date(*cell, open_format, DAY + 15 * 3600);
    EACH(cell, "2014-10-13T15:04:05.25Z", "2014-10-13 15:04:05,250")
        check_date(*cell, open_format, MOMENT + 0.25);
}

static void a_month_or_a_quarter_is_its_first_day(void **state) {
    EACH(cell, "2014-10", "2014/10", "10/2014", "10-2014", "10.2014", "Oct-14", "Oct '14",
         "Oct 2014", "October, 2014", "2014-Oct", "2014M10", "2014年10月", "2014Q4", "2014-Q4",
         "Q4 2014", "4Q14", "Q4/14")
        check_date(*cell, open_format, DAY - 12 * 86400);
}

static void a_time_alone_counts_from_midnight(void **state) {
    keel_date_format times = {.is_time = true};
    EACH(cell, "15:00", "15:00:00.000", "3:00 PM", "3pm", "3 p.m.", "15h00", "15:00:00+02:00")
        check_date(*cell, times, 15 * 3600);
    check_date("12:30 AM", times, 1800);
    check_date("23:59:60.5", times, 86400.5);
    check_date("12:30 PM", times, 45000);
    check_refused("2014-10-13", times, "not a time of day");
    check_refused("15:00", open_format, "not a date");
}

static void numbers_count_in_the_unit_of_their_column(void **state) {
    const char *const cells[KEEL_UNITS] = {NULL,
                                           "20141013150405",
                                           "41925.627836",
                                           "1413212645",
                                           "1.413212645e12",
                                           "1413212645000000",
                                           "1413212645000000000"};
    for (keel_date_unit unit = KEEL_UNIT_DIGITS; unit < KEEL_UNITS; unit++) {
        check_date(cells[unit], (keel_date_format){.unit = unit}, MOMENT);
        check_date("2014-10-13", (keel_date_format){.unit = unit}, DAY);
        check_refused("1e30", (keel_date_format){.unit = unit}, "not a date");
    }
    keel_date_format digits = {.unit = KEEL_UNIT_DIGITS};
    check_date("20141013.0", digits, DAY);
    check_date("201410", digits, DAY - 12 * 86400);
    check_date("2014", digits, DAY - 285 * 86400);
    check_refused("20141313", digits, "not a date");
    check_refused("20141013", open_format, "not a date");
}

static void zero_dates_are_gaps(void **state) {
    EACH(cell, "", " ", "NaT", "NULL", "-", "0", "0000-00-00", "0000-00-00 00:00:00", "00/00/0000",
         "00.00.00", "00000000", "0001-01-01T00:00:00Z", "1/1/0001 12:00:00 AM", "1/0/1900",
         "00/01/1900", "1900-01-00")
        check_date(*cell, open_format, NAN);
}

static void what_only_resembles_a_date_is_none(void **state) {
    EACH(cell, "1.2.3", "10.15.7", "v1.10.12", "1.10.12.4", "10.10.10.10", "10.1.12.10:80", "1/2",
         "3/4000", "1 1/2", "2-1", "2:1", "25:23", "10-20", "2014-15", "2010-2014", "1000-12",
         "09:00-10:30", "10:00 - 12:00", "555-123-4567", "555-1234", "+49 30 1234",
         "(030) 12-10-14", "06 12 10 14 30", "06.12.14.10.30", "06-12-14-10-30", "123-45-6789",
         "120/80", "May", "Oct 14", "14-Oct", "Q3", "2014Q5", "13 marbles 2014", "2014-02-29",
         "2014-10-13 25:00", "2014-10-13 12:60", "2014-10-13 and later", "2014-10-13/2014-10-14",
         "2014-10/13", "2014-10-130", "2014-10-13T", "-2014-10-13", "30:00.0", "1,10,14",
         "Oct Nov 2014", "10/13/Oct", "12:30 pm pm pm", "AM") {
        keel_written_date date = keel_scan_date(keel_span_of(*cell));
        if (date.form != KEEL_FORM_NONE)
            fail_msg("\"%s\" has the form %d", *cell, date.form);
    }
}

static void the_stored_order_decides_and_nothing_is_guessed(void **state) {
    check_date("11/10/14", (keel_date_format){.order = KEEL_ORDER_DMY}, DAY - 2 * 86400);
    check_date("10/11/14", (keel_date_format){.order = KEEL_ORDER_MDY}, DAY - 2 * 86400);
    check_date("14/10/11", (keel_date_format){.order = KEEL_ORDER_YMD}, DAY - 2 * 86400);
    check_refused("10/13/2014", (keel_date_format){.order = KEEL_ORDER_DMY}, "day first");
    check_refused("13/10/2014", (keel_date_format){.order = KEEL_ORDER_MDY}, "month first");
    check_refused("10/11/2014", (keel_date_format){.order = KEEL_ORDER_YMD}, "did not settle");
    check_refused("10/11/2014", open_format, "did not settle");
    check_refused("13/10/14", open_format, "did not settle");
    check_date("10/10/2014", open_format, DAY - 3 * 86400);
}

static struct tm broken_down(double seconds) {
    struct tm parts;
    assert_non_null(gmtime_r(&(time_t){(time_t)seconds}, &parts));
    return parts;
}

static void the_calendar_is_the_c_librarys(void **state) {
    for (int days = -3000000; days < 3000000; days += abs(days) < 40000 ? 1 : 997) {
        struct tm parts = broken_down(days * 86400.0);
        keel_day day = keel_day_at(days);
        assert_true(day.year == parts.tm_year + 1900 && day.month == parts.tm_mon + 1 &&
                    day.day == parts.tm_mday && (keel_weekday(days) + 1) % 7 == parts.tm_wday);
        assert_true(keel_is_day(day) && keel_count_days(day) == days);
        day.day++;
        assert_int_equal(keel_is_day(day), keel_day_at(days + 1).day > 1);
    }
}

static void what_strftime_writes_is_read_back(void **state) {
    uint64_t seed = 1;
    EACH(pattern, "%FT%TZ", "%Y%m%dT%H%M%S", "%d/%m/%Y %T", "%m/%d/%y %r",
         "%-m/%-d/%Y %-I:%M:%S %p", "%y-%m-%d %T", "%-d.%-m.%y %T", "%d-%b-%y %T", "%c",
         "%a, %d %b %Y %T %z", "%A, %B %-d, %Y %r", "%d%^b%Y:%T", "%G-W%V-%uT%T") {
        keel_date_format format = {.order = strstr(*pattern, "m/%d") || strstr(*pattern, "m/%-d")
                                                ? KEEL_ORDER_MDY
                                            : (*pattern)[1] == 'y' ? KEEL_ORDER_YMD
                                                                   : KEEL_ORDER_DMY};
        for (int trial = 0; trial < 400; trial++) {
            double seconds =
                (double)(draw(&seed, 36500) - 365) * 86400 + (double)draw(&seed, 86400);
            struct tm parts = broken_down(seconds);
            char cell[80];
            strftime(cell, sizeof cell, *pattern, &parts);
            check_date(cell, format, seconds);
        }
    }
}

static keel_date_transform fit_steps(double step, int count) {
    double seconds[1000] = {NAN};
    for (int i = 1; i <= count; i++)
        seconds[i] = DAY + i * step;
    return keel_fit_dates(open_format, seconds, NULL, count + 1);
}

static void check_cycles(keel_date_transform transform, const char *expected) {
    char names[128] = "";
    for (int i = 0; keel_date_cycle_name(&transform, i); i++)
        snprintf(names + strlen(names), sizeof names - strlen(names), "%s;",
                 keel_date_cycle_name(&transform, i));
    assert_string_equal(names, expected);
}

static void cycles_follow_the_span_and_the_resolution(void **state) {
    check_cycles(fit_steps(60, 900), "");
    check_cycles(fit_steps(3600, 100), "time of day;");
    check_cycles(fit_steps(86400, 30), "weekday;");
    check_cycles(fit_steps(86400, 100), "weekday;day of month;");
    check_cycles(fit_steps(7 * 86400, 100), "day of month;time of year;");
    check_cycles(fit_steps(40000, 999), "time of day;weekday;day of month;time of year;");
    check_cycles(fit_steps(1, 0), "");
    double firsts[36], lasts[36], years[36];
    for (int i = 0; i < 36; i++) {
        firsts[i] = 86400.0 * keel_count_days((keel_day){2000 + i / 12, 1 + i % 12, 1});
        lasts[i] = firsts[i] - 86400;
        years[i] = 86400.0 * keel_count_days((keel_day){2000 + i, 1, 1});
    }
    check_cycles(keel_fit_dates(open_format, firsts, NULL, 36), "time of year;");
    check_cycles(keel_fit_dates(open_format, lasts, NULL, 36), "time of year;");
    check_cycles(keel_fit_dates(open_format, years, NULL, 36), "");
}

static void a_date_beyond_the_training_rows_keeps_its_cycles(void **state) {
    keel_date_transform transform = fit_steps(40000, 999);
    double later = MOMENT + KEEL_DAYS_IN_400_YEARS * 86400.0;
    assert_true(keel_date_trend(&transform, later) == DAY + 999 * 40000.0);
    assert_true(keel_date_trend(&transform, 0) == DAY + 40000);
    float numbers[KEEL_MOST_DATE_NUMBERS], ids[KEEL_MOST_DATE_CATEGORIES];
    keel_date_cycles(&transform, later, numbers, ids);
    double shares[] = {(MOMENT - DAY) / 86400, 0, 12.0 / 31, (9 + 12.0 / 31) / 12};
    for (int i = 0; i < COUNT(numbers); i++)
        assert_close(numbers[i], (i % 2 ? cos : sin)(2 * M_PI * shares[i / 2]), 1e-6);
    assert_true(ids[0] == 16 && ids[1] == 1 && ids[2] == 10);
    keel_date_cycles(&transform, NAN, numbers, ids);
    assert_true(numbers[1] == 0 && numbers[7] == 0 && ids[0] == 0 && ids[2] == 0);
}

static void a_transform_comes_back_from_json_unless_it_is_damaged(void **state) {
    keel_date_transform transform = fit_steps(7 * 86400, 100), back;
    transform.format = (keel_date_format){KEEL_ORDER_MDY, KEEL_UNIT_SERIAL, 1930, false};
    json_t *described = keel_describe_dates(&transform);
    assert_true(keel_read_date_transform(described, &back));
    assert_true(back.format.order == KEEL_ORDER_MDY && back.format.unit == KEEL_UNIT_SERIAL &&
                back.format.first_year == 1930 && back.least == transform.least &&
                back.most == transform.most && back.cycles == transform.cycles &&
                back.number_count == 4 && back.category_count == 1 && back.category_sizes[0] == 13);
    EACH(damage, "{\"order\": \"myd\"}", "{\"unit\": 1}", "{\"first_year\": 4294969226}",
         "{\"most\": 0}", "{\"least\": -1e300}", "{\"cycles\": [\"moon\"]}") {
        json_t *copy = json_deep_copy(described);
        json_object_update_new(copy, json_loads(*damage, 0, NULL));
        assert_false(keel_read_date_transform(copy, &back));
        json_decref(copy);
    }
    json_decref(described);
}

RUN_TESTS(cmocka_unit_test(each_spelling_of_a_day_gives_it),
          cmocka_unit_test(the_clock_time_is_taken_as_it_is_written),
          cmocka_unit_test(a_month_or_a_quarter_is_its_first_day),
          cmocka_unit_test(a_time_alone_counts_from_midnight),
          cmocka_unit_test(numbers_count_in_the_unit_of_their_column),
          cmocka_unit_test(zero_dates_are_gaps),
          cmocka_unit_test(what_only_resembles_a_date_is_none),
          cmocka_unit_test(the_stored_order_decides_and_nothing_is_guessed),
          cmocka_unit_test(the_calendar_is_the_c_librarys),
          cmocka_unit_test(what_strftime_writes_is_read_back),
          cmocka_unit_test(cycles_follow_the_span_and_the_resolution),
          cmocka_unit_test(a_date_beyond_the_training_rows_keeps_its_cycles),
          cmocka_unit_test(a_transform_comes_back_from_json_unless_it_is_damaged))
