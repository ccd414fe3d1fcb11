/* The verdict, what to bear in mind about it, and the scores beside the baseline's. */
#include "page/sections.h"

#include <math.h>

enum {
    FEW_ROWS = 100,
    MOST_NAMED = 3
};

keel_interval keel_likely_shares(double share, int64_t count) {
    const double z = 1.959964, weight = z * z / (double)count;
    double centre = (share + weight / 2) / (1 + weight);
    double reach = sqrt(weight * share * (1 - share) + weight * weight / 4) / (1 + weight);
    return (keel_interval){share > 0 ? centre - reach : 0, share < 1 ? centre + reach : 1};
}

static void compare_classes(keel_html *html, const keel_evaluation *evaluation) {
    const keel_scores *scores = evaluation->scores;
    keel_interval likely = keel_likely_shares(scores->model->accuracy, scores->rows);
    KEEL_HTML(html, "It is right for %s of the %ss (95%% interval: %s to %s). Always answering <b>",
              keel_html_share(scores->model->accuracy).text, evaluation->unit,
              keel_html_share(likely.low).text, keel_html_share(likely.high).text);
    keel_add_class_name(html, evaluation, scores->baseline_class);
    KEEL_HTML(html, "</b>, the commonest class %s, is right for %s.",
              scores->has_prior ? "in training" : "here",
              keel_html_share(scores->baseline->accuracy).text);
}

static void compare_values(keel_html *html, const keel_scores *scores) {
    KEEL_HTML(html, "It is off by %s on average. Always answering ",
              keel_html_number(scores->model->mae).text);
    if (scores->output_count == 1)
        KEEL_HTML(html, "%s, ",
                  keel_html_closely(*scores->baseline_means, scores->baseline->mae).text);
    KEEL_HTML(html, "the mean %s%s is off by %s.", scores->has_prior ? "in training" : "here",
              scores->output_count == 1 ? "," : "", keel_html_number(scores->baseline->mae).text);
}

/* Names the classes from `first` to `end` that have rows and were never answered. */
static void warn_of_unanswered(keel_html *html, const keel_evaluation *evaluation, int64_t first,
                               int64_t end, const char *lead) {
    const keel_scores *scores = evaluation->scores;
    int64_t classes = 0, rows = 0;
    for (int64_t i = first; i < end; i++) {
        if (scores->counts[i] == 0 || scores->answer_counts[i] > 0)
            continue;
        rows += scores->counts[i];
        if (++classes > MOST_NAMED)
            continue;
        KEEL_HTML(html, "%s <b>", classes == 1 ? lead : ",");
        keel_add_class_name(html, evaluation, i);
        KEEL_HTML(html, "</b>");
    }
    if (classes > MOST_NAMED)
        KEEL_HTML(html, " and %s more", keel_html_count(classes - MOST_NAMED).text);
    if (classes > 0)
        KEEL_HTML(html, " (%s %s%s).</li>\n", keel_html_count(rows).text, evaluation->unit,
                  keel_plural(rows));
}

static void warn_of_classes(keel_html *html, const keel_evaluation *evaluation) {
    const keel_scores *scores = evaluation->scores;
    if (scores->counts[scores->classes[0]] == scores->rows && scores->rows > 1)
        KEEL_HTML(html,
                  "<li>All the %ss are of one class, so nothing here shows that the model "
                  "can tell classes apart.</li>\n",
                  evaluation->unit);
    if (scores->beats_baseline && scores->model->accuracy <= scores->baseline->accuracy)
        KEEL_HTML(html, "<li>It wins in log-loss and balanced accuracy, but not in plain "
                        "accuracy.</li>\n");
    warn_of_unanswered(html, evaluation, 0, scores->known_count, "<li>The model never answers");
    warn_of_unanswered(html, evaluation, scores->known_count, scores->class_count,
                       "<li>The model was never taught, and so always misses,");
}

static void add_warnings(keel_html *html, const keel_evaluation *evaluation, bool was_trained_on) {
    const keel_scores *scores = evaluation->scores;
    KEEL_HTML(html, "<ul>");
    if (was_trained_on)
        KEEL_HTML(
            html,
            "<li><b>The model trained on this very data</b>, so new data will score worse.</li>\n");
    if (scores->rows < FEW_ROWS)
        KEEL_HTML(html, "<li>With only %s %s%s, every figure here is rough.</li>\n",
                  keel_html_count(scores->rows).text, evaluation->unit, keel_plural(scores->rows));
    if (scores->class_count > 0)
        warn_of_classes(html, evaluation);
    if (evaluation->skipped > 0)
        KEEL_HTML(html, "<li>Left out for want of a target: %s %s%s.</li>\n",
                  keel_html_count(evaluation->skipped).text, evaluation->unit,
                  keel_plural(evaluation->skipped));
    KEEL_HTML(html, "</ul>");
}

static keel_number_text spell_fraction(double value) {
    keel_number_text number = keel_html_number(value);
    if (fabs(value) < 100)
        keel_format(number.text, sizeof number.text, "%.3f", fabs(value) < 5e-4 ? 0 : value);
    return number;
}

typedef struct score {
    const char *name;
    size_t offset; /* in keel_figures */
    keel_number_text (*spell)(double value);
    const char *meaning;
} score;

#define FIGURE(name) offsetof(keel_figures, name)

static const score of_classes[] = {
    {"Accuracy", FIGURE(accuracy), keel_html_share, "The share of answers that are right."},
    {"Balanced accuracy", FIGURE(balanced_accuracy), keel_html_share,
     "The same, with each class counting equally."},
    {"Macro F1", FIGURE(f1), spell_fraction, "Precision and recall in one; 1 is perfect."},
    {"AUC", FIGURE(auc), spell_fraction, "How well it ranks; 0.5 is chance and 1 is perfect."},
    {"Log-loss", FIGURE(loss), spell_fraction, "Judges the probabilities; lower is better."},
    {0}};

static const score of_values[] = {
    {"RMSE", FIGURE(rmse), keel_html_number,
     "Root mean squared error, in which large errors weigh more."},
    {"MAE", FIGURE(mae), keel_html_number, "Mean absolute error, in the target's units."},
    {"R\xC2\xB2", FIGURE(r2), spell_fraction, "The share of variance explained; 1 is perfect."},
    {0}};

static double figure_of(const keel_figures *figures, const score *which) {
    return *(const double *)(const void *)((const char *)figures + which->offset);
}

static void add_scores(keel_html *html, const keel_evaluation *evaluation) {
    const keel_scores *scores = evaluation->scores;
    const keel_entity_scores *spans = evaluation->entities;
    KEEL_HTML(html, "<div class=\"scores\" id=\"scores\">\n");
    if (spans)
        KEEL_HTML(html,
                  "<div>Entity F1<b>%s</b>of %s spans<small>Whole spans, with a precision of %s "
                  "and a recall of %s.</small></div>\n",
                  spell_fraction(spans->f1).text, keel_html_count(spans->count).text,
                  keel_html_share(spans->precision).text, keel_html_share(spans->recall).text);
    for (const score *its = scores->class_count > 0 ? of_classes : of_values; its->name; its++)
        if (!isnan(figure_of(scores->model, its)))
            KEEL_HTML(html, "<div>%s<b>%s</b>baseline %s<small>%s</small></div>\n", its->name,
                      its->spell(figure_of(scores->model, its)).text,
                      its->spell(figure_of(scores->baseline, its)).text, its->meaning);
    KEEL_HTML(html, "</div>\n");
}

void keel_add_summary(keel_html *html, const keel_evaluation *evaluation, bool was_trained_on) {
    const keel_scores *scores = evaluation->scores;
    const char *shortfall = keel_verdict(scores->model, scores->baseline);
    KEEL_HTML(html, "<div class=\"verdict%s\" id=\"verdict\"><strong>%s</strong>\n<p>",
              shortfall ? " poor" : "", shortfall ? shortfall : "The model beats the baseline.");
    if (scores->class_count > 0)
        compare_classes(html, evaluation);
    else
        compare_values(html, scores);
    KEEL_HTML(html, "</p>\n");
    add_warnings(html, evaluation, was_trained_on);
    KEEL_HTML(html, "</div>\n");
    add_scores(html, evaluation);
}
