/* How a training log is given. */
#include "base/integer.h"
#include "report/log/findings.h"
#include "report/statistics.h"
#include "report/views.h"

#include <inttypes.h>
#include <math.h>

enum {
    SPIKES_IN_A_CELL = 3,
    MOST_CHARTS = 60
};

typedef KEEL_ARRAY(keel_series) series_list;

static double last_value(const keel_log_series *series) {
    return series->points.items[series->points.count - 1].y;
}

typedef struct place_text {
    char text[128];
} place_text;

static place_text name_place(const keel_log_history *history, keel_log_place place) {
    place_text name;
    int length = keel_format(name.text, sizeof name.text, "%s %.15g", keel_axis_name(history->axis),
                             place.step);
    char *end = name.text + length;
    size_t room = sizeof name.text - (size_t)length;
    if (!isnan(place.batch))
        keel_format(end, room, " (epoch %g, batch %.15g)", place.epoch, place.batch);
    else if (!isnan(place.epoch) && history->axis == KEEL_BY_STEP)
        keel_format(end, room, " (epoch %g)", place.epoch);
    return name;
}

static void add_remarks(keel_page *page, keel_grid *grid, const keel_log_history *history,
                        const keel_log_series *series, const keel_spikes *spikes) {
    keel_memory *memory = page->memory;
    keel_text text = {0};
    keel_text_add(memory, &text, "", 0);
    if (series->nonfinite > 0)
        keel_text_append(memory, &text, "%" PRId64 " not finite, first at %s%s", series->nonfinite,
                         name_place(history, series->first_nonfinite).text,
                         spikes->count > 0 ? "; " : "");
    if (spikes->count > 0)
        keel_text_append(memory, &text, "spike%s at %s", keel_plural(spikes->count),
                         keel_axis_name(history->axis));
    for (int64_t i = 0; i < keel_smaller(spikes->count, SPIKES_IN_A_CELL); i++)
        keel_text_append(memory, &text, "%s %.15g", i > 0 ? "," : "", spikes->first[i].x);
    if (spikes->count > SPIKES_IN_A_CELL)
        keel_text_append(memory, &text, " and %" PRId64 " more", spikes->count - SPIKES_IN_A_CELL);
    keel_grid_add(memory, grid, "%s", text.items ? text.items : "");
    keel_free(memory, text.items);
}

static void show_series(keel_page *page, const keel_log_history *history) {
    keel_grid grid = {"lrrrrrll"};
    keel_grid_add_headings(page->memory, &grid, "series|count|first|last|min|max||");
    for (int64_t i = 0; i < history->series.count; i++) {
        const keel_log_series *series = &history->series.items[i];
        if (!series->is_shown)
            continue;
        keel_statistics statistics = keel_statistics_of_points(&series->points);
        keel_spikes spikes = keel_find_spikes(series);
        keel_page_add_name(page, &grid, keel_vocabulary_text(&history->names, i));
        keel_grid_add(page->memory, &grid, "%" PRId64, series->points.count);
        keel_grid_add(page->memory, &grid, "%s",
                      keel_number_for_people(series->points.items[0].y).text);
        keel_grid_add(page->memory, &grid, "%s", keel_number_for_people(last_value(series)).text);
        keel_page_add_number(page, &grid, statistics.min);
        keel_page_add_number(page, &grid, statistics.max);
        keel_page_add_sparkline(page, &grid, &series->points,
                                spikes.count > 0 ? KEEL_SPARK_HIGHEST : KEEL_SPARK_MEANS);
        add_remarks(page, &grid, history, series, &spikes);
    }
    if (grid.starts.count > (int64_t)strlen(grid.alignment))
        keel_page_table(page, &grid, NULL);
    else
        keel_page_note(page, "No series and no line matches.");
    keel_grid_free(page->memory, &grid);
}

static void show_throughput(keel_page *page, const keel_log_history *history) {
    keel_throughput throughput = keel_find_throughput(page->memory, history);
    const double rates[] = {throughput.steps, throughput.samples, throughput.tokens,
                            throughput.epochs};
    static const char *const units[] = {"steps", "samples", "tokens", "epochs"};
    keel_text text = {0};
    for (int i = 0; i < KEEL_COUNT(rates); i++)
        if (isfinite(rates[i]))
            keel_text_append(page->memory, &text, "%s%s %s/s", text.count > 0 ? ", " : "",
                             keel_number_for_people(rates[i]).text, units[i]);
    keel_page_note(page, "Throughput: %s.", text.items ? text.items : "the log does not tell");
    keel_free(page->memory, text.items);
}

/* A counter's straight line tells nothing, and neither does one point. */
static bool is_drawn(const keel_log_series *series) {
    return series->is_shown && series->points.count > 1 && series->role != KEEL_ROLE_CLOCK &&
           series->role != KEEL_ROLE_SAMPLES;
}

static void draw(keel_page *page, const keel_log_history *history) {
    series_list drawn = {0};
    for (int of_losses = 1; of_losses >= 0; of_losses--) {
        for (int64_t i = 0; i < history->series.count && drawn.count < MOST_CHARTS; i++) {
            const keel_log_series *series = &history->series.items[i];
            const char *name = keel_vocabulary_text(&history->names, i);
            bool is_loss = series->role == KEEL_ROLE_LOSS && strcasestr(name, "loss");
            if (is_drawn(series) && is_loss == of_losses)
                (void)KEEL_PUSH(page->memory, &drawn,
                                (keel_series){name, is_loss ? "" : name, series->points,
                                              keel_axis_name(history->axis)});
        }
    }
    keel_page_charts(page, drawn.items, drawn.count);
    keel_free(page->memory, drawn.items);
}

static void show(keel_page *page, const keel_file_report *report) {
    const keel_log_history *history = &report->log;
    keel_page_heading(page, "%s: log, %" PRId64 " record%s", report->name, history->records,
                      keel_plural(history->records));
    show_throughput(page, history);
    int64_t diverged = keel_find_divergence(history);
    if (diverged >= 0)
        keel_page_note(page, "Diverged: %s was first not finite at %s.",
                       keel_vocabulary_text(&history->names, diverged),
                       name_place(history, history->series.items[diverged].first_nonfinite).text);
    show_series(page, history);
    draw(page, history);
}

static void put_series(keel_memory *memory, json_t *object, const keel_log_series *series,
                       const keel_spikes *spikes) {
    keel_statistics statistics = keel_statistics_of_points(&series->points);
    keel_log_place nowhere = {NAN, NAN, NAN};
    keel_log_place nonfinite = series->nonfinite > 0 ? series->first_nonfinite : nowhere;
    const struct {
        const char *key;
        double value;
    } members[] = {{"count", (double)series->points.count},
                   {"first", series->points.items[0].y},
                   {"last", last_value(series)},
                   {"min", statistics.min},
                   {"max", statistics.max},
                   {"mean", statistics.mean},
                   {"last_step", series->last.step},
                   {"last_epoch", series->last.epoch},
                   {"last_batch", series->last.batch},
                   {"nonfinite", (double)series->nonfinite},
                   {"first_nonfinite_step", nonfinite.step},
                   {"first_nonfinite_epoch", nonfinite.epoch},
                   {"first_nonfinite_batch", nonfinite.batch},
                   {"spike_count", (double)spikes->count}};
    for (int i = 0; i < KEEL_COUNT(members); i++)
        keel_put_number(memory, object, members[i].key, members[i].value);
}

static void put_findings(keel_memory *memory, json_t *object, keel_throughput throughput,
                         bool diverged) {
    keel_json_set(memory->error, object, "diverged", json_boolean(diverged));
    keel_put_number(memory, object, "steps_per_s", throughput.steps);
    keel_put_number(memory, object, "samples_per_s", throughput.samples);
    keel_put_number(memory, object, "tokens_per_s", throughput.tokens);
    keel_put_number(memory, object, "epochs_per_s", throughput.epochs);
}

static void describe(keel_memory *memory, const keel_file_report *report, int64_t top,
                     json_t *object) {
    const keel_log_history *history = &report->log;
    keel_put_number(memory, object, "records", (double)history->records);
    keel_put_text(memory, object, "axis", keel_axis_name(history->axis));
    json_t *all = keel_put_object(memory, object, "series");
    for (int64_t i = 0; i < history->series.count; i++) {
        if (!history->series.items[i].is_shown)
            continue;
        keel_spikes spikes = keel_find_spikes(&history->series.items[i]);
        json_t *series = keel_put_object(memory, all, keel_vocabulary_text(&history->names, i));
        put_series(memory, series, &history->series.items[i], &spikes);
        json_t *list = keel_put_list(memory, series, "spikes");
        for (int64_t j = 0; j < keel_smaller(spikes.count, KEEL_LISTED_SPIKES); j++) {
            json_t *spike = keel_push_object(memory, list);
            keel_put_number(memory, spike, "step", spikes.first[j].x);
            keel_put_number(memory, spike, "value", spikes.first[j].y);
        }
    }
    put_findings(memory, object, keel_find_throughput(memory, history),
                 keel_find_divergence(history) >= 0);
}

static void list_rows(keel_memory *memory, const keel_file_report *report, int64_t top,
                      json_t *rows) {
    const keel_log_history *history = &report->log;
    keel_throughput throughput = keel_find_throughput(memory, history);
    bool diverged = keel_find_divergence(history) >= 0;
    for (int64_t i = 0; i < history->series.count; i++) {
        if (!history->series.items[i].is_shown)
            continue;
        keel_spikes spikes = keel_find_spikes(&history->series.items[i]);
        json_t *row = keel_push_object(memory, rows);
        keel_put_text(memory, row, "series", keel_vocabulary_text(&history->names, i));
        put_series(memory, row, &history->series.items[i], &spikes);
        put_findings(memory, row, throughput, diverged);
    }
}

static void list_figures(keel_memory *memory, const keel_file_report *report, int64_t top,
                         keel_report_figures *figures) {
    const keel_log_history *history = &report->log;
    keel_throughput throughput = keel_find_throughput(memory, history);
    const double rates[] = {throughput.samples, throughput.tokens, throughput.steps,
                            throughput.epochs};
    static const char *const names[] = {"samples/s", "tokens/s", "steps/s", "epochs/s"};
    for (int i = 0; i < KEEL_COUNT(rates); i++)
        keel_figures_add(memory, figures, (keel_figure){rates[i], KEEL_MORE_IS_FASTER}, "%s",
                         names[i]);
    int64_t diverged = keel_find_divergence(history);
    if (diverged >= 0)
        keel_figures_add(memory, figures,
                         (keel_figure){history->series.items[diverged].first_nonfinite.step},
                         "diverged at %s", keel_axis_name(history->axis));
    for (int64_t i = 0; i < history->series.count; i++)
        if (history->series.items[i].is_shown)
            keel_figures_add(memory, figures, (keel_figure){last_value(&history->series.items[i])},
                             "last %s", keel_vocabulary_text(&history->names, i));
}

/* Adds the series of that name from each file that has it, if there are several. */
static void add_shared(keel_page *page, const keel_file_report *const *reports,
                       const char *const *labels, int64_t count, const char *name,
                       series_list *drawn) {
    int64_t before = drawn->count;
    for (int64_t file = 0; file < count; file++) {
        const keel_log_history *history = &reports[file]->log;
        int64_t number = keel_vocabulary_find(&history->names, keel_span_of(name));
        if (number >= 0 && is_drawn(&history->series.items[number]))
            (void)KEEL_PUSH(page->memory, drawn,
                            (keel_series){labels[file], name, history->series.items[number].points,
                                          keel_axis_name(history->axis), name});
    }
    drawn->count = drawn->count - before > 1 ? drawn->count : before;
}

static void draw_together(keel_page *page, const keel_file_report *const *reports,
                          const char *const *labels, int64_t count) {
    keel_vocabulary seen = {0};
    series_list drawn = {0};
    for (int64_t file = 0; file < count; file++) {
        const keel_log_history *history = &reports[file]->log;
        for (int64_t i = 0; i < history->series.count; i++) {
            int64_t known = keel_vocabulary_count(&seen);
            if (keel_is_metric(history->series.items[i].role) && known < MOST_CHARTS &&
                keel_vocabulary_add(page->memory, &seen,
                                    keel_vocabulary_span(&history->names, i)) == known)
                add_shared(page, reports, labels, count, keel_vocabulary_text(&history->names, i),
                           &drawn);
        }
    }
    keel_page_charts(page, drawn.items, drawn.count);
    keel_free(page->memory, drawn.items);
    keel_vocabulary_free(page->memory, &seen);
}

const keel_report_view keel_log_view = {"log",     "logs",       show,         describe,
                                        list_rows, list_figures, draw_together};
