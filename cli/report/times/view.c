/* How the output of `time` is given. */
#include "report/statistics.h"
#include "report/views.h"

#include <inttypes.h>
#include <math.h>

static const char *const keys[KEEL_RUN_FIGURES] = {"real_s", "user_s", "sys_s", "max_rss_kib",
                                                   "exit_status"};
static const char *const headings[KEEL_RUN_FIGURES] = {"real s", "user s", "sys s", "peak KiB",
                                                       "exit"};

static keel_statistics statistics_of(const keel_timed_runs *runs, int figure) {
    keel_moments moments = {0};
    for (int64_t i = 0; i < runs->kept.count; i++)
        keel_moments_add(&moments, runs->kept.items[i].figures[figure]);
    return keel_statistics_of(moments);
}

static void add_summary(keel_page *page, keel_grid *grid, const keel_timed_runs *runs,
                        int figures) {
    static const char *const names[] = {"mean", "spread", "min", "max"};
    for (int row = 0; row < KEEL_COUNT(names); row++) {
        keel_grid_add(page->memory, grid, "%s", names[row]);
        for (int figure = 0; figure < figures; figure++) {
            keel_statistics all = statistics_of(runs, figure);
            const double values[] = {all.mean, all.spread, all.min, all.max};
            keel_page_add_number(page, grid, figure == KEEL_EXIT_STATUS ? NAN : values[row]);
        }
    }
}

static void show(keel_page *page, const keel_file_report *report) {
    const keel_timed_runs *runs = &report->times;
    int64_t count = runs->kept.count;
    keel_page_heading(page, "%s: time, %" PRId64 " run%s", report->name, count, keel_plural(count));
    double *shares = keel_allocate_zeroed(page->memory, (size_t)count + 4, sizeof *shares);
    if (!shares || count == 0) {
        keel_page_note(page, "No run matches.");
        keel_free(page->memory, shares);
        return;
    }
    int figures = KEEL_RUN_FIGURES;
    while (figures > KEEL_PEAK_KIB && isnan(statistics_of(runs, figures - 1).mean))
        figures--;
    char alignment[KEEL_RUN_FIGURES + 2] = "l";
    memset(alignment + 1, 'r', (size_t)figures);
    keel_grid grid = {alignment};
    keel_grid_add(page->memory, &grid, "run");
    for (int figure = 0; figure < figures; figure++)
        keel_grid_add(page->memory, &grid, "%s", headings[figure]);
    keel_statistics real = statistics_of(runs, KEEL_REAL_SECONDS);
    for (int64_t i = 0; i < count; i++) {
        shares[i] = runs->kept.items[i].figures[KEEL_REAL_SECONDS] / real.max;
        keel_grid_add(page->memory, &grid, "%" PRId64, i + 1);
        for (int figure = 0; figure < figures; figure++)
            keel_page_add_number(page, &grid, runs->kept.items[i].figures[figure]);
    }
    const double summary[] = {real.mean, real.spread, real.min, real.max};
    for (int row = 0; row < KEEL_COUNT(summary); row++)
        shares[count + row] = summary[row] / real.max;
    if (count > 1)
        add_summary(page, &grid, runs, figures);
    keel_page_table(page, &grid, shares);
    keel_free(page->memory, shares);
}

static void list_rows(keel_memory *memory, const keel_file_report *report, int64_t top,
                      json_t *rows) {
    for (int64_t i = 0; i < report->times.kept.count; i++) {
        json_t *row = keel_push_object(memory, rows);
        for (int figure = 0; figure < KEEL_RUN_FIGURES; figure++)
            keel_put_number(memory, row, keys[figure], report->times.kept.items[i].figures[figure]);
    }
}

static void describe(keel_memory *memory, const keel_file_report *report, int64_t top,
                     json_t *object) {
    list_rows(memory, report, top, keel_put_list(memory, object, "runs"));
    keel_statistics real = statistics_of(&report->times, KEEL_REAL_SECONDS);
    keel_put_number(memory, object, "real_mean_s", real.mean);
    keel_put_number(memory, object, "real_spread_s", real.spread);
}

static void list_figures(keel_memory *memory, const keel_file_report *report, int64_t top,
                         keel_report_figures *figures) {
    for (int figure = 0; figure < KEEL_EXIT_STATUS; figure++) {
        keel_statistics all = statistics_of(&report->times, figure);
        bool is_real = figure == KEEL_REAL_SECONDS;
        keel_figures_add(memory, figures,
                         (keel_figure){all.mean, is_real ? KEEL_LESS_IS_FASTER : KEEL_NO_SENSE},
                         "%s", headings[figure]);
        if (is_real)
            keel_figures_add(memory, figures, (keel_figure){all.spread}, "spread of real s");
    }
    keel_figures_add(memory, figures, (keel_figure){(double)report->times.kept.count}, "runs");
}

const keel_report_view keel_time_view = {"time",   "timings", show,
                                         describe, list_rows, list_figures};
