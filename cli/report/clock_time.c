#include "report/clock_time.h"

#include "base/spans.h"
#include "features/cell.h"

#include <time.h>

#define DAY 86400.0
#define MOST_BYTES 100 /* of a line that are searched for its timestamp */

double keel_read_duration(keel_span text) {
    const char *at = text.text, *end = at + text.length;
    double seconds = at < end ? 0 : NAN;
    while (at < end) {
        const char *start = at;
        char mark = '.';
        for (; at < end && (keel_is_digit(*at) || *at == '.' || *at == ','); at++)
            if (*at == ',')
                mark = ',';
        double part;
        if (!keel_read_number(keel_span_between(start, at), mark, &part))
            return NAN;
        int unit = at < end ? *at++ : 's';
        double scale = unit == 'h' ? 3600 : unit == 'm' ? 60 : unit == 's' ? 1 : NAN;
        seconds = unit == ':' ? 60 * (seconds + part) : seconds + scale * part;
        at += at < end && *at == ' ';
    }
    return seconds;
}

/* A time with no year before it counts only at the start, lest it be a duration or a forecast. */
void keel_timestamps_init(keel_timestamps *self, keel_memory *memory) {
    *self = (keel_timestamps){0};
    keel_regex_compile(&self->form, memory, KEEL_REGEX_ANY_BYTES,
                       "(?:(?<![\\d/-])(\\d{4})[-/](\\d\\d)[-/](\\d\\d)[ T_]"
                       "|^[\\[ ]*(?:[IWE]\\d{4} |\\d\\d[-/.]\\d\\d(?:[-/.]\\d{2,4})? )?)"
                       "(\\d\\d:\\d\\d:\\d\\d(?:[.,]\\d+)?)(?:Z|[+-]\\d\\d:?\\d\\d)?");
}

void keel_timestamps_clear(keel_timestamps *self) {
    keel_regex_clear(&self->form);
}

static int group_number(const keel_timestamps *self, int group) {
    return (int)keel_any_number(keel_regex_group(&self->form, group));
}

double keel_read_timestamp(keel_timestamps *self, keel_span text, keel_span *place) {
    if (text.length > MOST_BYTES && *text.text != '{')
        text.length = MOST_BYTES;
    if (!keel_regex_find(&self->form, text))
        return NAN;
    *place = keel_regex_group(&self->form, 0);
    double seconds = keel_read_duration(keel_regex_group(&self->form, 4));
    if (keel_regex_group(&self->form, 1).length > 0) {
        struct tm date = {.tm_year = group_number(self, 1) - 1900,
                          .tm_mon = group_number(self, 2) - 1,
                          .tm_mday = group_number(self, 3)};
        return (double)timegm(&date) + seconds;
    }
    self->days_passed += seconds < self->latest - DAY / 2;
    self->latest = seconds;
    return self->days_passed * DAY + seconds;
}
