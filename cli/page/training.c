/* The run's training curves, from its log. */
#include "page/plot.h"
#include "page/sections.h"

#include "app/curves.h"
#include "formats/run_files.h"
#include "os/path.h"

enum {
    MOST_CHARTS = 4,
    MOST_DOTS = 40
};

#define VALID "valid_"

static void add_series(const keel_plot *plot, const keel_points *points, int64_t pen) {
    bool is_noisy = pen != 1 && points->count > MOST_DOTS; /* and would hide the validation */
    KEEL_HTML(plot->html, "%s", is_noisy ? "<g class=\"noisy\">" : "");
    keel_plot_line(plot, points, pen);
    KEEL_HTML(plot->html, "%s", is_noisy ? "</g>" : "");
    for (int64_t i = 0; points->count <= MOST_DOTS && i < points->count; i++)
        keel_plot_dot(plot, points->items[i], 2.5, pen, NULL);
}

/* Training and validation have the same pens in every chart. Only losses share a chart. */
static int64_t pen_of(const keel_series *series, int64_t *others) {
    if (strcmp(series->name, "loss") == 0)
        return 0;
    bool is_other = strcmp(series->chart, "loss") == 0 && strcmp(series->name, VALID "loss") != 0;
    return is_other ? 2 + (*others)++ : 1;
}

static void add_key(keel_html *html, const keel_series *series, int64_t pen) {
    KEEL_HTML(html, "<span class=\"key\">");
    keel_add_pen_sample(html, pen);
    if (pen < 2)
        KEEL_HTML(html, "%s", pen == 0 ? "training" : "validation");
    else
        keel_html_name(html, series->name, KEEL_LONGEST_NAME);
    KEEL_HTML(html, "</span>");
}

/* Draws the chart of the first series, with the later ones that share it. */
static void add_chart(keel_html *html, keel_axis steps, const keel_series *series, int64_t count) {
    bool is_loss = strcmp(series->chart, "loss") == 0;
    keel_html label = {.memory = html->memory};
    const char *metric = is_loss ? "loss" : series->name + strlen(VALID);
    keel_html_plain(&label, strcmp(metric, "rmse") == 0 ? "RMSE" : metric, KEEL_LONGEST_NAME / 2);
    KEEL_HTML(&label, "%s", "");
    if (!label.text.items)
        return;
    keel_begin_figure(html, is_loss ? "loss" : NULL);
    KEEL_HTML(html, "%s%s", is_loss ? "Loss" : "Validation ", is_loss ? "" : label.text.items);
    keel_plot plot = keel_begin_plot(html, (keel_scale){.axis = steps, .label = "step"},
                                     (keel_scale){.axis = keel_fit_values(series, count),
                                                  .label = label.text.items,
                                                  .is_share = strcmp(metric, "accuracy") == 0});
    for (int64_t i = 0, others = 0; i < count; i++)
        if (strcmp(series[i].chart, series->chart) == 0)
            add_series(&plot, &series[i].points, pen_of(&series[i], &others));
    keel_begin_caption(&plot);
    for (int64_t i = 0, others = 0; is_loss && i < count; i++)
        if (strcmp(series[i].chart, series->chart) == 0)
            add_key(html, &series[i], pen_of(&series[i], &others));
    KEEL_HTML(html, "%s",
              is_loss ? "<br>Lower is better. Where validation rises as training falls, the model "
                        "has begun to learn its training data by heart."
                      : "Measured during training, on the data that was held out from it.");
    keel_end_figure(html);
    keel_free(html->memory, label.text.items);
}

/* A point alone is no curve, as with a head that was fitted in one go. */
static bool has_curve(const keel_series *series, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (series[i].points.count > 1 && strcmp(series[i].chart, series->chart) == 0)
            return true;
    return false;
}

/* RUN/best has the log of RUN. */
static keel_path find_log_folder(const char *folder) {
    keel_path whole = keel_absolute_path(folder);
    bool is_best = strcmp(keel_name_of(whole.text), KEEL_RUN_BEST) == 0 &&
                   !keel_exists(KEEL_PATH(folder, KEEL_RUN_METRICS));
    return is_best ? keel_folder_of(whole.text) : whole;
}

/* The scores stand without the log, so one that is missing or unreadable is no error. */
void keel_add_training(keel_html *html, const char *folder) {
    keel_error error = {0};
    keel_memory memory = keel_memory_beside(html->memory, &error);
    keel_curves curves = keel_read_curves(&memory, find_log_folder(folder).text);
    const keel_series *series = curves.series.items;
    int64_t count = error.code == KEEL_OK ? curves.series.count : 0;
    int64_t drawn = 0;
    KEEL_HTML(html, "<h2>Training</h2>\n<div class=\"charts\">\n");
    for (int64_t i = 0; i < count && drawn < MOST_CHARTS; i++) {
        if (!keel_starts_chart(series, i) || !has_curve(series + i, count - i))
            continue;
        add_chart(html, keel_fit_places(series, count), series + i, count - i);
        drawn++;
    }
    KEEL_HTML(html, "</div>\n");
    if (drawn == 0)
        KEEL_HTML(html, "<p class=\"how\">There are no curves, since %s.</p>\n",
                  count > 0 ? "the model was fitted in one go" : "the model has no log to read");
    keel_curves_free(&curves);
    keel_memory_trim(&memory);
}
