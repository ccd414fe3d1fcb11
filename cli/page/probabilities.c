/* What the probabilities are worth: how well they rank the rows, and whether they mean what they
 * say. With two classes those are the second class's, and with more the answered class's. */
#include "page/plot.h"
#include "page/sections.h"

#include <math.h>

enum {
    BINS = 10,
    STEPS = 170 /* along an axis; an ROC curve then has too few points to be thinned again */
};

/* Each row's probability, the highest first, with the number 1 if it came true and else 0. */
typedef struct forecasts {
    keel_ranked_list rows;
    int64_t hits;
} forecasts;

static forecasts gather(keel_memory *memory, const keel_scores *scores) {
    forecasts self = {0};
    for (int64_t i = 0; i < scores->rows; i++) {
        if (scores->positives && scores->classes[i] > 1)
            continue;
        bool is_hit = scores->classes[i] == (scores->positives ? 1 : scores->answers[i]);
        double probability = (scores->positives ? scores->positives : scores->confidences)[i];
        (void)KEEL_PUSH(memory, &self.rows, (keel_ranked){probability, is_hit});
        self.hits += is_hit;
    }
    keel_sort_falling(&self.rows);
    return self;
}

/* A point for each threshold, so that rows of equal probability come in together. One is dropped if
 * the next still lies within a step of the last that was kept. */
static keel_points trace(keel_memory *memory, const forecasts *self, bool is_roc) {
    keel_points line = {0};
    const keel_ranked *rows = self->rows.items;
    const double count = (double)self->rows.count, all_hits = (double)self->hits;
    line.items = keel_allocate(memory, (size_t)(self->rows.count + 1) * sizeof *line.items);
    if (!line.items)
        return line;
    if (is_roc)
        line.items[line.count++] = (keel_point){0, 0};
    double hits = 0;
    for (int64_t i = 0; i < self->rows.count; i++) {
        hits += (double)rows[i].number;
        if (i + 1 < self->rows.count && rows[i + 1].key == rows[i].key)
            continue;
        double taken = (double)(i + 1);
        keel_point point = is_roc
                               ? (keel_point){(taken - hits) / (count - all_hits), hits / all_hits}
                               : (keel_point){taken / count, hits / taken};
        const keel_point *kept = line.count > 1 ? &line.items[line.count - 2] : NULL;
        if (kept && point.x - kept->x + fabs(point.y - kept->y) <= 1.0 / STEPS)
            line.items[line.count - 1] = point;
        else
            line.items[line.count++] = point;
    }
    return line;
}

static void add_positive_name(keel_html *html, const keel_evaluation *evaluation) {
    KEEL_HTML(html, "<b>");
    keel_add_class_name(html, evaluation, 1);
    KEEL_HTML(html, "</b>");
}

static void add_roc(keel_html *html, const keel_evaluation *evaluation, const forecasts *self) {
    const keel_scores *scores = evaluation->scores;
    keel_begin_figure(html, "roc");
    KEEL_HTML(html, "ROC curve, with an AUC of %.3f", scores->model->auc);
    keel_plot plot = keel_begin_plot(html, keel_scale_of_shares("False positive rate"),
                                     keel_scale_of_shares("True positive rate"));
    keel_plot_guide(&plot, (keel_point){0, 0}, (keel_point){1, 1});
    keel_points line = trace(html->memory, self, true);
    keel_plot_line(&plot, &line, 0);
    keel_free(html->memory, line.items);
    keel_plot_dot(&plot, (keel_point){1 - scores->recalls[0], scores->recalls[1]}, 4, 1, NULL);
    keel_begin_caption(&plot);
    KEEL_HTML(html, "A lower threshold finds more of ");
    add_positive_name(html, evaluation);
    KEEL_HTML(html, " and raises more false alarms. The top left corner is perfect, the dotted "
                    "line is chance, and the dot marks the answers as they are.");
    keel_end_figure(html);
}

static void add_coverage(keel_html *html, const keel_evaluation *evaluation,
                         const forecasts *self) {
    keel_begin_figure(html, "coverage");
    KEEL_HTML(html, "Accuracy of the surest answers");
    keel_points line = trace(html->memory, self, false);
    double lowest = 0.9;
    for (int64_t i = 0; i < line.count; i++)
        lowest = fmin(lowest, line.items[i].y);
    keel_scale accuracy = keel_scale_of_shares("Accuracy among them");
    accuracy.axis = keel_fit_axis(lowest, 1, 0);
    keel_plot plot =
        keel_begin_plot(html, keel_scale_of_shares("Answers kept, the surest first"), accuracy);
    keel_plot_line(&plot, &line, 0);
    keel_free(html->memory, line.items);
    keel_plot_dot(&plot, (keel_point){1, evaluation->scores->model->accuracy}, 4, 1, NULL);
    keel_begin_caption(&plot);
    KEEL_HTML(html, "The accuracy if only the answers with the highest probabilities are used, and "
                    "the rest are left to a person. The dot keeps them all.");
    keel_end_figure(html);
}

typedef struct bin {
    int64_t count, hits;
    double sum; /* of the probabilities */
} bin;

static void draw_bin(const keel_plot *plot, const bin *its, int64_t total, const char *unit) {
    double count = (double)its->count;
    keel_point point = {its->sum / count, (double)its->hits / count};
    keel_interval likely = keel_likely_shares(point.y, its->count);
    KEEL_HTML(plot->html, "<path class=\"range pen0\" d=\"M%.1f %.1fV%.1f\"/>",
              keel_across(&plot->frame, point.x), keel_down(&plot->frame, likely.low),
              keel_down(&plot->frame, likely.high));
    char tip[160];
    keel_format(tip, sizeof tip, "%s %s%s: said %s, was %s", keel_html_count(its->count).text, unit,
                keel_plural(its->count), keel_html_share(point.x).text,
                keel_html_share(point.y).text);
    keel_plot_dot(plot, point, 2.5 + 5 * sqrt(count / (double)total), 0, tip);
}

/* A probability on an edge falls in the lower bin, as in scikit-learn's calibration_curve. */
static void add_calibration(keel_html *html, const keel_evaluation *evaluation,
                            const forecasts *self) {
    bin bins[BINS] = {0};
    for (int64_t i = 0, place = BINS - 1; i < self->rows.count; i++) {
        while (place > 0 && self->rows.items[i].key <= (double)place * (1.0 / BINS))
            place--;
        bins[place].count++;
        bins[place].hits += self->rows.items[i].number;
        bins[place].sum += self->rows.items[i].key;
    }
    bool is_binary = evaluation->scores->positives;
    keel_begin_figure(html, "calibration");
    KEEL_HTML(html, "Calibration");
    keel_plot plot = keel_begin_plot(
        html,
        keel_scale_of_shares(is_binary ? "Predicted probability" : "Probability of the answer"),
        keel_scale_of_shares(is_binary ? "Share that came true" : "Share that was right"));
    keel_plot_guide(&plot, (keel_point){0, 0}, (keel_point){1, 1});
    for (int i = 0; i < BINS; i++)
        if (bins[i].count > 0)
            draw_bin(&plot, &bins[i], self->rows.count, evaluation->unit);
    keel_begin_caption(&plot);
    KEEL_HTML(html, "Each dot is a group of %ss with a like probability", evaluation->unit);
    if (is_binary) {
        KEEL_HTML(html, " of ");
        add_positive_name(html, evaluation);
    }
    KEEL_HTML(html, ", sized by their number, with a 95%% interval. On the dotted line a "
                    "probability means what it says, and below it is too high.");
    keel_end_figure(html);
}

void keel_add_probabilities(keel_html *html, const keel_evaluation *evaluation) {
    forecasts self = gather(html->memory, evaluation->scores);
    if (self.rows.count > 0) {
        KEEL_HTML(html, "<h2>Probabilities</h2>\n<div class=\"charts\">\n");
        if (!evaluation->scores->positives)
            add_coverage(html, evaluation, &self);
        else if (self.hits > 0 && self.hits < self.rows.count)
            add_roc(html, evaluation, &self);
        add_calibration(html, evaluation, &self);
        KEEL_HTML(html, "</div>\n");
    }
    keel_free(html->memory, self.rows.items);
}
