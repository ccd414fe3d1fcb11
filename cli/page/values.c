/* A regression's charts: predicted against true values, and the residuals. */
#include "page/plot.h"
#include "page/sections.h"

#include "base/integer.h"

#include <inttypes.h>
#include <math.h>

enum {
    MOST_OUTPUTS = 3
};

/* One of the values in each row. */
typedef struct output {
    const keel_evaluation *evaluation;
    int64_t number;
    keel_points points; /* with room for all rows */
} output;

static double target_of(const output *self, int64_t row) {
    const keel_scores *scores = self->evaluation->scores;
    return scores->targets[row * scores->output_count + self->number];
}

static double prediction_of(const output *self, int64_t row) {
    const keel_scores *scores = self->evaluation->scores;
    return scores->predictions[row * scores->output_count + self->number];
}

static void widen(keel_interval *range, double value) {
    *range = (keel_interval){fmin(range->low, value), fmax(range->high, value)};
}

static void begin_figure(keel_html *html, const output *self, const char *id, const char *title) {
    keel_begin_figure(html, self->number == 0 ? id : NULL);
    KEEL_HTML(html, "%s", title);
    if (self->evaluation->scores->output_count > 1)
        KEEL_HTML(html, ", value %" PRId64, self->number + 1);
}

static void add_agreement(keel_html *html, output *self) {
    keel_interval range = {INFINITY, -INFINITY};
    for (int64_t i = 0; i < self->points.count; i++) {
        widen(&range, target_of(self, i));
        widen(&range, prediction_of(self, i));
    }
    keel_scale x = keel_scale_between(range.low, range.high, "True value"),
               y = keel_scale_between(range.low, range.high, "Predicted value");
    for (int64_t i = 0; i < self->points.count; i++)
        self->points.items[i] =
            (keel_point){target_of(self, i) - x.origin, prediction_of(self, i) - y.origin};
    begin_figure(html, self, "agreement", "Predicted against true");
    keel_plot plot = keel_begin_plot(html, x, y);
    keel_plot_cloud(&plot, &self->points);
    keel_plot_guide(&plot, (keel_point){x.axis.low, y.axis.low},
                    (keel_point){x.axis.high, y.axis.high});
    keel_begin_caption(&plot);
    KEEL_HTML(html,
              "Every %s is drawn, and a stronger shade holds more of them. On the dotted line a "
              "prediction is exact, and above it too high.",
              self->evaluation->unit);
    keel_end_figure(html);
}

static void add_residuals(keel_html *html, output *self) {
    keel_interval predictions = {INFINITY, -INFINITY}, residuals = {0, 0};
    for (int64_t i = 0; i < self->points.count; i++) {
        widen(&predictions, prediction_of(self, i));
        widen(&residuals, target_of(self, i) - prediction_of(self, i));
    }
    keel_scale x = keel_scale_between(predictions.low, predictions.high, "Predicted value"),
               y = keel_scale_between(residuals.low, residuals.high, "True less predicted");
    for (int64_t i = 0; i < self->points.count; i++)
        self->points.items[i] = (keel_point){prediction_of(self, i) - x.origin,
                                             target_of(self, i) - prediction_of(self, i)};
    begin_figure(html, self, "residuals", "Residuals");
    keel_plot plot = keel_begin_plot(html, x, y);
    keel_plot_cloud(&plot, &self->points);
    keel_plot_guide(&plot, (keel_point){x.axis.low, 0}, (keel_point){x.axis.high, 0});
    keel_begin_caption(&plot);
    KEEL_HTML(html, "An even band around zero is good. A bend is a pattern that the model missed, "
                    "and a funnel means that the errors grow with the value.");
    keel_end_figure(html);
}

void keel_add_values(keel_html *html, const keel_evaluation *evaluation) {
    const keel_scores *scores = evaluation->scores;
    output self = {.evaluation = evaluation};
    if (!KEEL_RESERVE(html->memory, &self.points, scores->rows))
        return;
    self.points.count = scores->rows;
    KEEL_HTML(html, "<h2>Errors</h2>\n");
    if (scores->output_count > MOST_OUTPUTS)
        KEEL_HTML(html, "<p class=\"how\">The first %d of the %s values are drawn.</p>\n",
                  MOST_OUTPUTS, keel_html_count(scores->output_count).text);
    KEEL_HTML(html, "<div class=\"charts\">\n");
    for (; self.number < keel_smaller(scores->output_count, MOST_OUTPUTS); self.number++) {
        add_agreement(html, &self);
        add_residuals(html, &self);
    }
    KEEL_HTML(html, "</div>\n");
    keel_free(html->memory, self.points.items);
}
