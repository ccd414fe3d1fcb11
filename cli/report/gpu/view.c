/* How samples of GPUs' use are given. */
#include "report/statistics.h"
#include "report/views.h"

#include <inttypes.h>

static const struct {
    const char *label, *mean_key, *max_key;
} figures_of_gpu[KEEL_GPU_FIGURES] = {
    {"utilization %", "utilization_mean", "utilization_max"},
    {"memory MiB", "memory_used_mean_mib", "memory_used_max_mib"},
    {"power W", "power_mean_w", "power_max_w"},
    {"command's MiB", "command_memory_mean_mib", "command_memory_max_mib"}};

typedef KEEL_ARRAY(keel_series) series_list;

static void add_row(keel_page *page, keel_grid *grid, series_list *drawn, keel_series series) {
    if (series.points.count == 0)
        return;
    keel_statistics statistics = keel_statistics_of_points(&series.points);
    keel_page_add_name(page, grid, series.name);
    keel_grid_add(page->memory, grid, "%s", series.chart);
    keel_grid_add(page->memory, grid, "%" PRId64, series.points.count);
    keel_page_add_number(page, grid, statistics.mean);
    keel_page_add_number(page, grid, statistics.min);
    keel_page_add_number(page, grid, statistics.max);
    keel_page_add_sparkline(page, grid, &series.points,
                            strchr(series.chart, '%') ? KEEL_SPARK_PERCENT : KEEL_SPARK_MEANS);
    series.title = series.chart;
    if (series.points.count > 1)
        (void)KEEL_PUSH(page->memory, drawn, series);
}

static void show(keel_page *page, const keel_file_report *report) {
    const keel_gpu_samples *samples = &report->gpus;
    keel_page_heading(page, "%s: gpu (%s)", report->name, samples->format);
    if (samples->gpus.count == 0)
        keel_page_note(page, "There is no sample of a GPU.");
    const char *axis = samples->over_seconds ? "seconds" : "sample";
    keel_grid grid = {"llrrrrl"}, labels = {"l"};
    keel_grid_add_headings(page->memory, &grid, "||samples|mean|min|max|");
    for (int64_t i = 0; i < samples->gpus.count; i++) {
        const char *id = keel_vocabulary_text(&samples->ids, i);
        const char *name = keel_vocabulary_text(&samples->names, samples->gpus.items[i].name);
        bool adds_name = *name && strcmp(name, id) != 0;
        keel_grid_add(page->memory, &labels, "GPU %s%s%s", id, adds_name ? ": " : "",
                      adds_name ? name : "");
    }
    series_list drawn = {0};
    for (int64_t i = 0; i < labels.starts.count; i++)
        for (int figure = 0; figure < KEEL_GPU_FIGURES; figure++)
            add_row(page, &grid, &drawn,
                    (keel_series){keel_grid_cell(&labels, i), figures_of_gpu[figure].label,
                                  samples->gpus.items[i].figures[figure], axis});
    add_row(page, &grid, &drawn, (keel_series){"command", "CPU %", samples->host_cpu, axis});
    add_row(page, &grid, &drawn,
            (keel_series){"command", "resident MiB", samples->host_memory, axis});
    if (grid.starts.count > (int64_t)strlen(grid.alignment))
        keel_page_table(page, &grid, NULL);
    keel_page_charts(page, drawn.items, drawn.count);
    keel_free(page->memory, drawn.items);
    keel_grid_free(page->memory, &grid);
    keel_grid_free(page->memory, &labels);
}

static void put_host(keel_memory *memory, json_t *object, const keel_gpu_samples *samples) {
    if (samples->host_cpu.count + samples->host_memory.count == 0)
        return;
    keel_put_number(memory, object, "cpu_percent_mean",
                    keel_statistics_of_points(&samples->host_cpu).mean);
    keel_put_number(memory, object, "rss_max_mib",
                    keel_statistics_of_points(&samples->host_memory).max);
}

static void list_gpus(keel_memory *memory, const keel_gpu_samples *samples, json_t *list) {
    for (int64_t i = 0; i < samples->gpus.count; i++) {
        const keel_sampled_gpu *gpu = &samples->gpus.items[i];
        const char *name = keel_vocabulary_text(&samples->names, gpu->name);
        json_t *object = keel_push_object(memory, list);
        keel_put_text(memory, object, "id", keel_vocabulary_text(&samples->ids, i));
        keel_put_text(memory, object, "name", *name ? name : NULL);
        keel_put_number(memory, object, "samples", (double)gpu->samples);
        for (int figure = 0; figure < KEEL_GPU_FIGURES; figure++) {
            keel_statistics statistics = keel_statistics_of_points(&gpu->figures[figure]);
            keel_put_number(memory, object, figures_of_gpu[figure].mean_key, statistics.mean);
            keel_put_number(memory, object, figures_of_gpu[figure].max_key, statistics.max);
        }
    }
}

static void describe(keel_memory *memory, const keel_file_report *report, int64_t top,
                     json_t *object) {
    const keel_gpu_samples *samples = &report->gpus;
    keel_put_text(memory, object, "format", samples->format);
    keel_put_number(memory, object, "rows", (double)samples->rows);
    if (!samples->is_table) {
        keel_put_number(memory, object, "columns", (double)samples->columns);
        keel_put_number(memory, object, "headers", (double)samples->headers);
        keel_put_number(memory, object, "unavailable_cells", (double)samples->unavailable_cells);
    }
    list_gpus(memory, samples, keel_put_list(memory, object, "gpus"));
    put_host(memory, object, samples);
}

static void list_rows(keel_memory *memory, const keel_file_report *report, int64_t top,
                      json_t *rows) {
    size_t first = json_array_size(rows);
    list_gpus(memory, &report->gpus, rows);
    if (report->gpus.gpus.count == 0 && report->gpus.host_cpu.count > 0)
        keel_push_object(memory, rows);
    for (size_t i = first; i < json_array_size(rows); i++)
        put_host(memory, json_array_get(rows, i), &report->gpus);
}

/* Over all of a file's GPUs. */
static void list_figures(keel_memory *memory, const keel_file_report *report, int64_t top,
                         keel_report_figures *figures) {
    const keel_gpu_samples *samples = &report->gpus;
    keel_figures_add(memory, figures, (keel_figure){(double)samples->gpus.count}, "GPUs");
    for (int figure = 0; figure < KEEL_GPU_FIGURES; figure++) {
        keel_moments moments = {0};
        for (int64_t i = 0; i < samples->gpus.count; i++) {
            const keel_points *points = &samples->gpus.items[i].figures[figure];
            for (int64_t j = 0; j < points->count; j++)
                keel_moments_add(&moments, points->items[j].y);
        }
        keel_statistics all = keel_statistics_of(moments);
        const char *label = figures_of_gpu[figure].label;
        keel_figures_add(memory, figures, (keel_figure){all.mean}, "mean %s", label);
        keel_figures_add(memory, figures, (keel_figure){all.max}, "max %s", label);
    }
    keel_figures_add(memory, figures,
                     (keel_figure){keel_statistics_of_points(&samples->host_cpu).mean},
                     "mean CPU %%");
    keel_figures_add(memory, figures,
                     (keel_figure){keel_statistics_of_points(&samples->host_memory).max},
                     "max resident MiB");
}

const keel_report_view keel_gpu_view = {"gpu", "GPU logs", show, describe, list_rows, list_figures};
