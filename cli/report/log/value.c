#include "report/log/value.h"

#include "base/spans.h"
#include "features/cell.h"
#include "report/clock_time.h"

#include <strings.h>

#define MINUS_SIGN "\xE2\x88\x92"

static const char *read_not_finite(const char *at, double *number) {
    static const char *const words[] = {"infinity", "inf", "nan(ind)", "nan"};
    for (int i = 0; i < KEEL_COUNT(words); i++) {
        if (strncasecmp(at, words[i], strlen(words[i])) == 0) {
            *number = *words[i] == 'i' ? INFINITY : NAN;
            return at + strlen(words[i]);
        }
    }
    return NULL;
}

static const char *read_clock(const char *at, keel_log_value *value) {
    const char *end = at;
    while (keel_is_digit(*end) || ((*end == ':' || *end == '.') && keel_is_digit(end[1])))
        end++;
    *value =
        (keel_log_value){keel_read_duration(keel_span_between(at, end)), 1, NAN, .is_clock = true};
    return isnan(value->number) ? NULL : end;
}

static const char *read_digits(const char *at, keel_log_value *value) {
    const char *end = at;
    bool has_point = false, has_comma = false;
    for (; keel_is_digit(*end) || ((*end == '.' || *end == ',') && keel_is_digit(end[1])); end++) {
        has_point |= *end == '.';
        has_comma |= *end == ',';
    }
    if (*end == ':' && keel_is_digit(end[1]))
        return read_clock(at, value);
    if (keel_small_letter(*end) == 'e' && keel_is_digit(end[1 + (end[1] == '-' || end[1] == '+')]))
        for (end += 2; keel_is_digit(*end);)
            end++;
    keel_span text = keel_span_between(at, end);
    double decimal = NAN;
    bool reads_with_comma = (has_comma || has_point) && keel_read_number(text, ',', &decimal);
    if (keel_read_number(text, '.', &value->number)) {
        value->mark = has_point ? '.' : '\0';
        value->decimal = reads_with_comma && decimal != value->number ? decimal : NAN;
        value->has_groups = has_comma && !reads_with_comma;
        return end;
    }
    value->number = decimal;
    value->mark = has_comma ? ',' : '\0';
    /* Three points between groups are an address. */
    return reads_with_comma && (has_comma || decimal < 1e9) ? end : NULL;
}

/* Letters after a number that are no unit make it part of a word, such as a hash. */
static const char *read_unit(const char *at, keel_log_value *value) {
    static const struct {
        const char *names;
        double size;
    } units[] = {{"|s|sec|secs|x|w|b|", 1},
                 {"|ms|msec|", 1e-3},
                 {"|us|", 1e-6},
                 {"|min|", 60},
                 {"|h|", 3600},
                 {"|kb|", 1e3},
                 {"|mb|", 1e6},
                 {"|g|gb|", 1e9},
                 {"|kib|", 1 << 10},
                 {"|mib|", 1 << 20},
                 {"|gib|", 1 << 30}};
    const char *end = at;
    while (keel_is_letter(*end))
        end++;
    keel_span unit = keel_span_between(at, end);
    if (unit.length == 0)
        return *at == '_' || (*at == '-' && keel_is_digit(at[1])) ? NULL : at + (*at == '%');
    if (*end == '/' && keel_is_letter(end[1]))
        return at;
    if (keel_is_digit(*end) || *end == '_')
        return NULL;
    if (keel_span_among(unit, "|k|") || keel_span_is(unit, "M")) {
        value->number *= *at == 'M' ? 1e6 : 1e3;
        value->decimal *= *at == 'M' ? 1e6 : 1e3;
        return end;
    }
    value->unit = keel_span_is(unit, "m") ? 60 : value->unit;
    for (int i = 0; i < KEEL_COUNT(units) && value->unit == 0; i++)
        value->unit = keel_span_among(unit, units[i].names) ? units[i].size : 0;
    return value->unit > 0 ? end : NULL;
}

const char *keel_read_log_value(const char *at, keel_log_value *value) {
    *value = (keel_log_value){.decimal = NAN};
    size_t minus = *at == '-' ? 1 : strncmp(at, MINUS_SIGN, 3) == 0 ? 3 : 0;
    at += minus > 0 ? minus : *at == '+';
    bool has_digits = keel_is_digit(*at) || (*at == '.' && keel_is_digit(at[1]));
    const char *end = has_digits ? read_digits(at, value) : read_not_finite(at, &value->number);
    if (end && minus > 0) {
        value->number = 0 - value->number;
        value->decimal = 0 - value->decimal;
    }
    return end ? read_unit(end, value) : NULL;
}
