#include "report/log/decimal_marks.h"

#include <string.h>

/* It may well be in the thousands, unlike other metrics. */
static bool is_perplexity(const keel_log_history *history, int64_t number) {
    const char *name = keel_vocabulary_text(&history->names, number);
    return strcasestr(name, "ppl") || strcasestr(name, "perplexity");
}

/* A series' own numbers tell best, then the metrics', and then any. 0 if none do. */
static char mark_shown(const keel_log_history *history, const keel_log_series *series,
                       unsigned metrics) {
    unsigned own = series->signs, all = history->signs;
    if (own & KEEL_SHOWS_POINT)
        return '.';
    if (own & KEEL_SHOWS_COMMA)
        return ',';
    if (own & KEEL_MAY_SHOW_POINT)
        return !keel_is_metric(series->role) && metrics & KEEL_SHOWS_COMMA &&
                       !(all & KEEL_SHOWS_POINT)
                   ? ','
                   : '.';
    if (own & KEEL_SHOWS_GROUPS)
        return '.';
    if (metrics & KEEL_SHOWS_COMMA && !(metrics & KEEL_SHOWS_POINT))
        return ',';
    if (own & KEEL_SHOWS_HUNDREDS ||
        all & (KEEL_SHOWS_POINT | KEEL_MAY_SHOW_POINT | KEEL_SHOWS_GROUPS))
        return '.';
    return all & KEEL_SHOWS_COMMA ? ',' : '\0';
}

int64_t keel_settle_decimal_marks(keel_log_history *history, char mark) {
    unsigned metrics = 0;
    bool has_small_metric = false;
    for (int64_t i = 0; i < history->series.count; i++) {
        const keel_log_series *series = &history->series.items[i];
        if (keel_is_metric(series->role)) {
            metrics |= series->signs;
            has_small_metric |= series->with_comma.count > 0 && !is_perplexity(history, i);
        }
    }
    int64_t unsure = -1;
    for (int64_t i = 0; i < history->series.count; i++) {
        keel_log_series *series = &history->series.items[i];
        int chosen = mark ? mark : mark_shown(history, series, metrics);
        if (!chosen && keel_is_metric(series->role) && series->with_comma.count > 0) {
            chosen = has_small_metric ? ',' : '.';
            unsure = has_small_metric ? unsure : i;
        }
        for (int64_t j = 0; chosen == ',' && j < series->with_comma.count; j++)
            series->points.items[(int64_t)series->with_comma.items[j].x].y =
                series->with_comma.items[j].y;
    }
    return unsure;
}
