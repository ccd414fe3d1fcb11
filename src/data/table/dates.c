#include "data/table/dates.h"

#include "base/ascii.h"
#include "base/integer.h"
#include "data/messages.h"
#include "features/cell.h"

#include <inttypes.h>

#define PLACE "%s:%" PRId64 ": column \"%s\": \"%s\" "

enum {
    /* Doubtful cells are dates if they have so many different days, or months. Versions have not.
     */
    DAYS_BEYOND_DOUBT = 20,
    MONTHS_BEYOND_DOUBT = 7,
    ENDLESS_SERIAL = 2958465, /* 9999-12-31 */
    FIRST_DAY_IN_DIGITS = 19000101,
    LAST_DAY_IN_DIGITS = 99991231
};

/* By the largest number of a column. Serials end in 2099, and seconds start in 1973. */
static const struct {
    double least, most;
} magnitudes[KEEL_UNITS] = {[KEEL_UNIT_SERIAL] = {1000, 73051},
                            [KEEL_UNIT_SECONDS] = {1e8, 1e11},
                            [KEEL_UNIT_MILLISECONDS] = {1e11, 1e14},
                            [KEEL_UNIT_MICROSECONDS] = {1e14, 1e17},
                            [KEEL_UNIT_NANOSECONDS] = {1e17, 1e20}};

static bool is_there(const keel_witness *witness) {
    return witness->line > 0;
}

static void call_witness(keel_witness *witness, keel_span cell, int64_t line) {
    if (is_there(witness))
        return;
    cell = keel_trim(cell);
    size_t length = cell.length < sizeof witness->text ? cell.length : sizeof witness->text - 1;
    while (length > 0 && length < cell.length && (cell.text[length] & 0xC0) == 0x80)
        length--;
    memcpy(witness->text, cell.text, length);
    witness->text[length] = '\0';
    witness->line = keel_larger(line, 1);
}

static void survey_number(keel_date_survey *survey, keel_written_date date, keel_span cell,
                          int64_t line) {
    if (!is_there(&survey->not_digits) &&
        isnan(keel_date_seconds(date, (keel_date_format){.unit = KEEL_UNIT_DIGITS})))
        call_witness(&survey->not_digits, cell, line);
    if (fabs(date.value) > survey->magnitude &&
        (date.value != ENDLESS_SERIAL || !is_there(&survey->largest))) {
        survey->magnitude =
            date.value == ENDLESS_SERIAL ? magnitudes[KEEL_UNIT_SERIAL].least : fabs(date.value);
        survey->largest.line = 0;
        call_witness(&survey->largest, cell, line);
    }
}

static void survey_orders(keel_date_survey *survey, keel_written_date date, keel_span cell,
                          int64_t line) {
    for (keel_date_order order = KEEL_ORDER_DMY; order < KEEL_ORDERS; order++) {
        keel_date_reading *reading = &survey->readings[order];
        keel_day day;
        if ((order == KEEL_ORDER_YMD && date.form == KEEL_FORM_YEAR_LAST) ||
            !keel_written_day(date, (keel_date_format){.order = order}, &day)) {
            call_witness(&reading->against, cell, line);
            continue;
        }
        reading->years[day.year % 100] |= date.has_short_year;
        reading->days |= (uint32_t)date.is_doubtful << day.day;
        /* Seasons such as 2010-11 have many months too. */
        if (date.is_doubtful && date.form == KEEL_FORM_MONTH && day.month != (day.year + 1) % 100)
            survey->months |= 1u << day.month;
    }
    if (date.form == KEEL_FORM_ANY_ORDER ||
        (date.form == KEEL_FORM_YEAR_LAST && date.parts[0] != date.parts[1]))
        call_witness(&survey->either_way, cell, line);
}

/* False if the survey has enough others. */
static bool survey_word(keel_date_survey *survey, keel_span cell, int64_t line) {
    keel_witness own = {0};
    call_witness(&own, cell, line);
    for (keel_witness *word = survey->words; word < survey->words + KEEL_MOST_DATE_WORDS; word++) {
        call_witness(word, cell, line);
        if (keel_strcasecmp(word->text, own.text) == 0)
            return true;
    }
    return false;
}

static uint64_t bit_of_date(keel_written_date date) {
    double parts[] = {date.parts[0], date.parts[1], date.parts[2],
                      date.form == KEEL_FORM_NUMBER ? date.value : 0};
    return 1ull << keel_hash((keel_span){(const char *)parts, sizeof parts}) % 64;
}

static bool has_many_dates(const keel_date_survey *survey) {
    return __builtin_popcountll(survey->variety) >= DAYS_BEYOND_DOUBT;
}

keel_written_date keel_survey_date(keel_date_survey *survey, keel_span cell, int64_t line,
                                   int64_t count) {
    keel_written_date date = keel_scan_date(cell);
    if (date.form == KEEL_FORM_NONE && keel_is_date_word(cell) && survey_word(survey, cell, line)) {
        survey->worded += count;
        return date;
    }
    if (date.form >= KEEL_FORM_NUMBER && !has_many_dates(survey))
        survey->variety |= bit_of_date(date);
    survey->cells[date.form] += count;
    survey->doubtful += date.is_doubtful ? count : 0;
    call_witness(&survey->first[date.form], cell, line);
    if (date.form == KEEL_FORM_NUMBER)
        survey_number(survey, date, cell, line);
    else if (date.form >= KEEL_FORM_NAMED || date.has_short_year || date.is_doubtful)
        survey_orders(survey, date, cell, line);
    return date;
}

static int64_t count_from(const keel_date_survey *survey, keel_date_form first) {
    int64_t count = 0;
    for (keel_date_form form = first; form < KEEL_FORMS; form++)
        count += survey->cells[form];
    return count;
}

static bool allows(const keel_date_survey *survey, keel_date_order order) {
    return !is_there(&survey->readings[order].against);
}

static bool is_beyond_doubt(const keel_date_survey *survey, int64_t dates) {
    for (keel_date_order order = KEEL_ORDER_DMY; order < KEEL_ORDERS; order++)
        if (allows(survey, order) &&
            __builtin_popcount(survey->readings[order].days) >= DAYS_BEYOND_DOUBT)
            return true;
    return 2 * survey->doubtful <= dates ||
           __builtin_popcount(survey->months) >= MONTHS_BEYOND_DOUBT;
}

/* Among days, a few other cells are slips. Among times and months, they show that these are rather
 * durations, scores or ranges. A few days and many words are a category. */
bool keel_holds_dates(const keel_date_survey *survey) {
    int64_t dates = count_from(survey, KEEL_FORM_MONTH),
            present = count_from(survey, KEEL_FORM_NUMBER) + survey->cells[KEEL_FORM_NONE] +
                      (has_many_dates(survey) ? 0 : survey->worded);
    if (survey->cells[KEEL_FORM_NUMBER] == present)
        return has_many_dates(survey) && !is_there(&survey->not_digits) &&
               survey->magnitude >= FIRST_DAY_IN_DIGITS && survey->magnitude <= LAST_DAY_IN_DIGITS;
    if (dates == 0)
        return present > 0 && survey->cells[KEEL_FORM_TIME] == present;
    bool has_days = 2 * count_from(survey, KEEL_FORM_DAY) > dates;
    return (dates == present || (has_days && 10 * dates >= 9 * present)) &&
           is_beyond_doubt(survey, dates);
}

/* The shortest run of years that holds all of the reading's, where 99 is followed by 00. */
static keel_range span_of_years(const keel_date_reading *reading) {
    keel_range span = {0};
    for (int64_t year = 0, last = -1, longest_gap = 0; year < 200; year++) {
        if (!reading->years[year % 100])
            continue;
        if (last >= 0 && year - last > longest_gap) {
            longest_gap = year - last;
            span = (keel_range){year, last + 101};
        }
        last = year;
    }
    return span;
}

/* The hundred years around the column's own, whose middle is from 1951 to 2050. */
static int first_year_of(const keel_date_reading *reading) {
    keel_range span = span_of_years(reading);
    int middle = (int)((span.begin + span.end) / 2 % 100);
    return span.end == 0 ? 0 : middle + (middle > 50 ? 1850 : 1950);
}

/* Nearly any column like 13/10/14 could have the year first. That is likely only if the first
 * numbers lie closer together than the last. */
static bool year_may_be_first(const keel_date_survey *survey, keel_date_order other) {
    keel_range first = span_of_years(&survey->readings[KEEL_ORDER_YMD]),
               last = span_of_years(&survey->readings[other]);
    return allows(survey, KEEL_ORDER_YMD) && survey->cells[KEEL_FORM_ANY_ORDER] > 0 &&
           first.end - first.begin < last.end - last.begin;
}

keel_date_order keel_evident_order(const keel_date_survey *survey) {
    bool day = allows(survey, KEEL_ORDER_DMY), month = allows(survey, KEEL_ORDER_MDY);
    keel_date_order order = day ? KEEL_ORDER_DMY : KEEL_ORDER_MDY;
    /* A few dates do not show by their spread where the year is. */
    bool is_few_and_open = !has_many_dates(survey) && allows(survey, KEEL_ORDER_YMD) &&
                           survey->cells[KEEL_FORM_ANY_ORDER] > 0;
    return day == month || is_few_and_open || year_may_be_first(survey, order) ? KEEL_ORDER_OPEN
                                                                               : order;
}

typedef struct settling {
    keel_memory *memory;
    const char *path, *column;
    const keel_date_survey *survey;
} settling;

static bool refuse(const settling *self, const keel_witness *cell, const char *rest) {
    return KEEL_BAD_DATA(self->memory, PLACE "%s", self->path, cell->line, self->column, cell->text,
                         rest);
}

static bool refuse_contradiction(const settling *self) {
    const keel_date_reading *readings = self->survey->readings;
    const keel_witness *one = &readings[KEEL_ORDER_DMY].against,
                       *other = &readings[KEEL_ORDER_MDY].against;
    if (one->line == other->line)
        other = &readings[KEEL_ORDER_YMD].against;
    const keel_witness *later = one->line > other->line ? one : other,
                       *earlier = later == one ? other : one;
    return KEEL_BAD_DATA(self->memory,
                         PLACE "has its day and month in another order than \"%s\" in line %" PRId64
                               ". Write the column's dates in one way, or name it in --ignore.",
                         self->path, later->line, self->column, later->text, earlier->text,
                         earlier->line);
}

static bool ask_for_order(const settling *self, keel_date_order order, bool both, bool with_year) {
    char rest[256];
    keel_format(rest, sizeof rest,
                "could have the %s%s first, and no row settles it. Give --date-order %s%s; or if "
                "these are no dates, name the column in --categories or --ignore.",
                both                      ? "day or the month"
                : order == KEEL_ORDER_DMY ? "day"
                                          : "month",
                with_year ? " or the year" : "", both ? "dmy or mdy" : keel_date_order_name(order),
                with_year ? " or ymd" : "");
    return refuse(self, &self->survey->either_way, rest);
}

static bool settle_order(const settling *self, keel_date_order flag, keel_date_order *order) {
    const keel_date_survey *survey = self->survey;
    bool day = allows(survey, KEEL_ORDER_DMY), month = allows(survey, KEEL_ORDER_MDY);
    if (!day && !month && !allows(survey, KEEL_ORDER_YMD))
        return refuse_contradiction(self);
    /* That flag is for another column, if no cell of this one could have the year first. */
    if (flag == KEEL_ORDER_YMD && !allows(survey, flag) && survey->cells[KEEL_FORM_ANY_ORDER] == 0)
        flag = KEEL_ORDER_OPEN;
    if (flag != KEEL_ORDER_OPEN) {
        char rest[64];
        keel_format(rest, sizeof rest, "is not a date under --date-order %s",
                    keel_date_order_name(flag));
        *order = flag;
        return allows(survey, flag) || refuse(self, &survey->readings[flag].against, rest);
    }
    *order = day ? KEEL_ORDER_DMY : month ? KEEL_ORDER_MDY : KEEL_ORDER_YMD;
    bool with_year = (day || month) && year_may_be_first(survey, *order);
    if (with_year || (day && month && is_there(&survey->either_way)))
        return ask_for_order(self, *order, day && month, with_year);
    if (day && month)
        *order = KEEL_ORDER_OPEN;
    return true;
}

static bool settle_unit(const settling *self, keel_date_unit *unit) {
    const keel_date_survey *survey = self->survey;
    if (survey->cells[KEEL_FORM_NUMBER] == 0)
        return true;
    *unit = KEEL_UNIT_DIGITS;
    if (!is_there(&survey->not_digits))
        return true;
    for (*unit = KEEL_UNIT_SERIAL; *unit < KEEL_UNITS; (*unit)++)
        if (survey->magnitude >= magnitudes[*unit].least &&
            survey->magnitude < magnitudes[*unit].most)
            return true;
    *unit = KEEL_UNIT_NONE;
    return refuse(self, survey->magnitude < 1e8 ? &survey->not_digits : &survey->largest,
                  "is not a date. A column's numbers must all be like 20141013, or all be Unix "
                  "times, or all be a spreadsheet's serial numbers.");
}

bool keel_settle_dates(keel_memory *memory, const char *path, const char *column,
                       const keel_date_survey *survey, int64_t order, keel_date_format *format) {
    settling self = {.memory = memory, .path = path, .column = column, .survey = survey};
    int64_t times = survey->cells[KEEL_FORM_TIME];
    *format = (keel_date_format){.is_time = 2 * times > count_from(survey, KEEL_FORM_NUMBER),
                                 .has_words = survey->worded > 0};
    if (format->has_words && count_from(survey, KEEL_FORM_NUMBER) == 0)
        return refuse(&self, survey->words, "is not a date, and nor is any other cell.");
    for (keel_date_form form = 0; form < KEEL_FORMS; form++) {
        if (survey->cells[form] == 0 || form == KEEL_FORM_GAP ||
            (form != KEEL_FORM_NONE && format->is_time == (form == KEEL_FORM_TIME)))
            continue;
        return KEEL_BAD_DATA(memory,
                             PLACE "is not a %s. Correct it or leave it empty, or name the column "
                                   "in --categories or --ignore.",
                             path, survey->first[form].line, column, survey->first[form].text,
                             format->is_time ? "time of day" : "date");
    }
    if (!settle_unit(&self, &format->unit) ||
        !settle_order(&self, (keel_date_order)order, &format->order))
        return false;
    format->first_year =
        first_year_of(&survey->readings[format->order ? format->order : KEEL_ORDER_DMY]);
    return true;
}

static keel_number_text spell(double seconds, bool is_time) {
    keel_number_text spelt;
    keel_day day = keel_day_at((int)floor(seconds / KEEL_SECONDS_IN_DAY));
    if (is_time)
        keel_format(spelt.text, sizeof spelt.text, "%02d:%02d", (int)seconds / KEEL_SECONDS_IN_HOUR,
                    (int)seconds / 60 % 60);
    else
        keel_format(spelt.text, sizeof spelt.text, "%04d-%02d-%02d", day.year, day.month, day.day);
    return spelt;
}

void keel_summarize_dates(const keel_date_transform *transform, char *text, size_t size) {
    static const char *const orders[] = {"", ", day first", ", month first", ", year first"};
    const keel_date_format *format = &transform->format;
    keel_format(text, size, "%s to %s%s; trend", spell(transform->least, format->is_time).text,
                spell(transform->most, format->is_time).text, orders[format->order]);
    for (int64_t i = 0; keel_date_cycle_name(transform, i); i++)
        keel_format(text + strlen(text), size - strlen(text), ", %s",
                    keel_date_cycle_name(transform, i));
    if (format->has_words)
        keel_format(text + strlen(text), size - strlen(text), "; words count as missing");
}
