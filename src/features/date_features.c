#include "features/date_features.h"

#include <math.h>

#define TURN 6.283185307179586

enum {
    /* Rows whose days of the month are all one, or all this late, stand for whole months. */
    MONTH_END = 28,
    EARLIEST_CENTURY = 1901,
    LATEST_CENTURY = 2000
};

typedef enum cycle {
    DAY,
    WEEK,
    MONTH,
    YEAR,
    CYCLES
} cycle;

/* Within a shorter span than `fewest_days`, the trend says all that the cycle could. */
static const struct {
    const char *name;
    int fewest_days, steps; /* the values of its category, if it has one */
} cycles[] = {[DAY] = {.name = "time of day", .fewest_days = 1, .steps = 24},
              [WEEK] = {.name = "weekday", .fewest_days = 13, .steps = 7},
              [MONTH] = {.name = "day of month", .fewest_days = 58},
              [YEAR] = {.name = "time of year", .fewest_days = 334, .steps = 12}};

static const char *const unit_names[KEEL_UNITS] = {
    "none", "digits", "serial", "seconds", "milliseconds", "microseconds", "nanoseconds"};

/* Where a moment is in each cycle: as a step from 0, and as a share of the turn. */
typedef struct places {
    int steps[CYCLES];
    double shares[CYCLES];
} places;

static places places_at(double seconds) {
    int days = (int)floor(seconds / KEEL_SECONDS_IN_DAY);
    double clock = fmax(seconds - (double)days * KEEL_SECONDS_IN_DAY, 0);
    keel_day day = keel_day_at(days);
    double of_month = (day.day - 1.0) / keel_days_in_month(day.year, day.month);
    return (places){.steps = {[DAY] = (int)clock / KEEL_SECONDS_IN_HOUR % 24,
                              [WEEK] = keel_weekday(days),
                              [MONTH] = day.day - 1,
                              [YEAR] = day.month - 1},
                    .shares = {[DAY] = clock / KEEL_SECONDS_IN_DAY,
                               [WEEK] = keel_weekday(days) / 7.0,
                               [MONTH] = of_month,
                               [YEAR] = (day.month - 1 + of_month) / 12}};
}

static void count_features(keel_date_transform *transform) {
    for (cycle each = 0; each < CYCLES; each++) {
        if (!(transform->cycles >> each & 1))
            continue;
        transform->number_count += 2;
        if (cycles[each].steps > 0)
            transform->category_sizes[transform->category_count++] = 1 + cycles[each].steps;
    }
}

static bool has_several(uint32_t bits) {
    return (bits & (bits - 1)) != 0;
}

keel_date_transform keel_fit_dates(keel_date_format format, const double *seconds,
                                   const bool *trains, int64_t count) {
    double least = INFINITY, most = -INFINITY;
    uint32_t seen[CYCLES] = {0};
    for (int64_t row = 0; row < count; row++) {
        if (isnan(seconds[row]) || (trains && !trains[row]))
            continue;
        least = seconds[row] < least ? seconds[row] : least;
        most = seconds[row] > most ? seconds[row] : most;
        places own = places_at(seconds[row]);
        for (cycle each = 0; each < CYCLES; each++)
            seen[each] |= 1u << own.steps[each];
    }
    keel_date_transform transform = {
        .format = format, .least = least <= most ? least : 0, .most = least <= most ? most : 0};
    double days = format.is_time ? cycles[DAY].fewest_days : (most - least) / KEEL_SECONDS_IN_DAY;
    if (!has_several(seen[MONTH]) || seen[MONTH] % (1u << (MONTH_END - 1)) == 0)
        seen[WEEK] = seen[MONTH] = 0;
    for (cycle each = 0; each < CYCLES; each++)
        if (has_several(seen[each]) && days >= cycles[each].fewest_days)
            transform.cycles |= 1u << each;
    count_features(&transform);
    return transform;
}

void keel_date_cycles(const keel_date_transform *transform, double seconds, float *numbers,
                      float *categories) {
    bool is_gap = isnan(seconds);
    places own = places_at(is_gap ? 0 : seconds);
    for (cycle each = 0; each < CYCLES; each++) {
        if (!(transform->cycles >> each & 1))
            continue;
        float angle = (float)(TURN * own.shares[each]);
        *numbers++ = is_gap ? 0 : sinf(angle);
        *numbers++ = is_gap ? 0 : cosf(angle);
        if (cycles[each].steps > 0)
            *categories++ = is_gap ? 0 : (float)(1 + own.steps[each]);
    }
}

const char *keel_date_cycle_name(const keel_date_transform *transform, int64_t index) {
    for (cycle each = 0; each < CYCLES; each++)
        if (transform->cycles >> each & 1 && index-- == 0)
            return cycles[each].name;
    return NULL;
}

json_t *keel_describe_dates(const keel_date_transform *transform) {
    const keel_date_format *format = &transform->format;
    json_t *names = json_array();
    for (int64_t i = 0; keel_date_cycle_name(transform, i); i++) {
        if (json_array_append_new(names, json_string(keel_date_cycle_name(transform, i))) != 0) {
            json_decref(names);
            return NULL;
        }
    }
    return json_pack("{ss ss si sb sb sf sf so}", "order", keel_date_order_name(format->order),
                     "unit", unit_names[format->unit], "first_year", format->first_year,
                     "time_only", format->is_time, "words", format->has_words, "least",
                     transform->least, "most", transform->most, "cycles", names);
}

bool keel_read_date_transform(const json_t *described, keel_date_transform *transform) {
    const json_t *names = json_object_get(described, "cycles");
    json_int_t first_year = json_integer_value(json_object_get(described, "first_year"));
    *transform = (keel_date_transform){
        .format = {.first_year = (int)first_year,
                   .is_time = json_is_true(json_object_get(described, "time_only")),
                   .has_words = json_is_true(json_object_get(described, "words"))},
        .least = json_number_value(json_object_get(described, "least")),
        .most = json_number_value(json_object_get(described, "most"))};
    keel_date_format *format = &transform->format;
    while (format->order < KEEL_ORDERS &&
           !keel_json_text_is(described, "order", keel_date_order_name(format->order)))
        format->order++;
    while (format->unit < KEEL_UNITS &&
           !keel_json_text_is(described, "unit", unit_names[format->unit]))
        format->unit++;
    size_t known = 0;
    for (cycle each = 0; each < CYCLES; each++) {
        const char *name = json_string_value(json_array_get(names, known));
        if (name && strcmp(name, cycles[each].name) == 0) {
            transform->cycles |= 1u << each;
            known++;
        }
    }
    count_features(transform);
    return json_is_array(names) && known == json_array_size(names) && format->order < KEEL_ORDERS &&
           format->unit < KEEL_UNITS && -KEEL_MOST_SECONDS <= transform->least &&
           transform->least <= transform->most && transform->most <= KEEL_MOST_SECONDS &&
           (first_year == 0 || (first_year >= EARLIEST_CENTURY && first_year <= LATEST_CENTURY));
}
