#include "report/log/reader.h"

#include "base/spans.h"
#include "report/log/decimal_marks.h"

#include <math.h>

enum {
    FEWEST_IN_A_CURVE = 3,
    FEWEST_STRAY_POINTS = 3,
    FEWEST_TO_TELL = 5 /* stray points, for a file to be a log by those alone */
};

void keel_log_reader_open(keel_log_reader *self, keel_report_input *input) {
    *self = (keel_log_reader){input, .entry = {input->memory}};
    keel_timestamps_init(&self->timestamps, input->memory);
}

static void add_entry(keel_log_reader *self, keel_span text) {
    if (self->entry.items.count == 0)
        return;
    keel_entry_name_value(&self->entry);
    keel_log_history_add(&self->whole, &self->entry);
    if (self->input->match && keel_input_keeps(self->input, text))
        keel_log_history_add(&self->matching, &self->entry);
}

/* An object may follow a logger's prefix, which is then left as all of the line. */
static void take_object(keel_log_reader *self, char *line) {
    char *brace = strchr(line, '{');
    if (!brace || *keel_json_after_space(brace + 1) != '"')
        return;
    keel_json_cursor cursor = {brace + 1};
    keel_entry_from_json(&cursor, &self->entry);
    bool stands_alone = keel_json_after_space(line) == brace;
    if (cursor.failed)
        keel_entry_begin(&self->entry);
    if (cursor.failed && stands_alone)
        keel_count_bad_line(self->input, &self->bad_objects);
    if (stands_alone || (!cursor.failed && !*keel_json_after_space(cursor.at)))
        *brace = '\0';
}

void keel_log_take_line(keel_log_reader *self, keel_span line) {
    self->line.count = 0;
    if (!keel_text_add(self->input->memory, &self->line, line.text, line.length))
        return;
    char *text = self->line.items;
    keel_span place;
    double seconds = keel_read_timestamp(&self->timestamps, line, &place);
    keel_entry_begin(&self->entry);
    take_object(self, text);
    size_t length = strlen(text);
    if (length == line.length)
        keel_entry_begin(&self->entry);
    if (length < line.length || !keel_columns_take_line(&self->columns, &self->entry, line)) {
        if (!isnan(seconds) && place.text < line.text + length)
            memset(text + (place.text - line.text), ' ', place.length);
        if (!keel_entry_add_triple(&self->entry, text))
            keel_entry_add_pairs(&self->entry, text);
    }
    if (self->entry.is_damaged)
        keel_count_bad_line(self->input, &self->bad_rows);
    self->entry.seconds = seconds;
    add_entry(self, line);
}

void keel_log_take_list(keel_log_reader *self, keel_json_stream *stream) {
    for (keel_span text; keel_json_stream_next(stream, keel_entry_from_json, &self->entry, &text);)
        add_entry(self, text);
    keel_json_stream_warn(stream, "record");
}

static bool has_fractions(const keel_points *points) {
    int64_t fractions = 0;
    for (int64_t i = 0; i < points->count; i++)
        fractions += points->items[i].y > floor(points->items[i].y);
    return 2 * fractions > points->count;
}

static keel_log_evidence weigh_series(const keel_log_series *series, keel_log_axis axis) {
    int64_t count = series->points.count;
    if (series->role == KEEL_ROLE_LOSS && count >= FEWEST_IN_A_CURVE)
        return KEEL_LOSS_CURVE;
    if (!series->is_stray && axis != KEEL_BY_RECORD && (count > 1 || keel_is_metric(series->role)))
        return KEEL_PLACED_SERIES;
    /* Files of many kinds repeat a name with whole numbers. */
    bool tells = keel_is_metric(series->role)
                     ? count > 1
                     : count >= FEWEST_TO_TELL && has_fractions(&series->points);
    return tells ? KEEL_SOME_SERIES : KEEL_NO_LOG;
}

static keel_log_evidence weigh(const keel_log_history *history) {
    keel_log_evidence best = KEEL_NO_LOG;
    for (int64_t i = 0; i < history->series.count; i++) {
        keel_log_evidence evidence = weigh_series(&history->series.items[i], history->axis);
        best = evidence > best ? evidence : best;
    }
    return best;
}

/* Returns how many are shown. `match` may be NULL. */
static int64_t choose_series(keel_log_history *history, keel_regex *match, int64_t fewest_stray) {
    int64_t shown = 0;
    for (int64_t i = 0; i < history->series.count; i++) {
        keel_log_series *series = &history->series.items[i];
        series->is_shown =
            series->points.count >= (series->is_stray ? fewest_stray : 1) &&
            (!match || keel_regex_find(match, keel_vocabulary_span(&history->names, i)));
        shown += series->is_shown;
    }
    return shown;
}

keel_log_evidence keel_log_reader_close(keel_log_reader *self, char decimal_mark,
                                        keel_log_history *history) {
    keel_report_input *input = self->input;
    int64_t unsure = keel_settle_decimal_marks(&self->whole, decimal_mark);
    keel_settle_decimal_marks(&self->matching, decimal_mark);
    if (unsure >= 0)
        keel_input_warn(input,
                        "the commas of %.100s are read as groups of thousands; if they are not, "
                        "give --decimal comma",
                        keel_vocabulary_text(&self->whole.names, unsure));
    keel_log_evidence evidence = weigh(&self->whole);
    bool by_name =
        choose_series(&self->whole, input->match, input->match ? 1 : FEWEST_STRAY_POINTS) > 0 ||
        !input->match;
    choose_series(&self->matching, NULL, 1);
    *history = by_name ? self->whole : self->matching;
    keel_log_history_free(input->memory, by_name ? &self->matching : &self->whole);
    keel_warn_of_bad_lines(input, self->bad_objects, "left out, as its JSON is cut off or damaged");
    keel_warn_of_bad_lines(input, self->bad_rows, "a metric's cell is no number, and is left out");
    if (history->is_full && evidence > KEEL_SOME_SERIES)
        keel_input_warn(input,
                        "it has too many series; those past the limit of %d metrics and as many "
                        "others are left out",
                        KEEL_MOST_SERIES);
    if (self->entry.has_excess && evidence > KEEL_SOME_SERIES)
        keel_input_warn(
            input, "values are left out, past the limit of %d in a record or of %d bytes in a name",
            KEEL_MOST_LOG_ITEMS, KEEL_LONGEST_LOG_NAME);
    keel_entry_free(&self->entry);
    keel_columns_free(input->memory, &self->columns);
    keel_timestamps_clear(&self->timestamps);
    keel_free(input->memory, self->line.items);
    return evidence;
}
