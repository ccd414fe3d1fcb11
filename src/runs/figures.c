/* The figures of a scorer's rows, and of the baseline on them. */
#include "base/sorted.h"
#include "runs/metrics.h"

#include <float.h>
#include <math.h>
#include <string.h>

static double surprise(double probability) {
    return -log(fmin(fmax(probability, DBL_EPSILON), 1 - DBL_EPSILON));
}

static double ratio(int64_t part, int64_t whole) {
    return whole > 0 ? (double)part / (double)whole : 0;
}

/* The figures that follow from each class's rows, answers and right answers. */
static void sum_up_answers(const keel_scores *scores, const int64_t *answer_counts,
                           const int64_t *hits, keel_figures *figures) {
    int64_t right = 0, present = 0, involved = 0;
    double recalls = 0, f1s = 0;
    for (int64_t i = 0; i < scores->class_count; i++) {
        right += hits[i];
        present += scores->counts[i] > 0;
        involved += scores->counts[i] + answer_counts[i] > 0;
        recalls += ratio(hits[i], scores->counts[i]);
        f1s += ratio(2 * hits[i], scores->counts[i] + answer_counts[i]);
    }
    figures->accuracy = ratio(right, scores->rows);
    figures->balanced_accuracy = recalls / (double)present;
    figures->f1 = f1s / (double)involved;
}

/* The share of the pairs of a row of class 0 and one of class 1 that are in order. A tie is half.
 */
static double area_under_curve(keel_memory *memory, const keel_scores *scores) {
    int64_t low_count = scores->counts[0], high_count = scores->counts[1];
    double *lows = keel_allocate(memory, (size_t)(low_count + high_count) * sizeof *lows);
    if (!lows)
        return NAN;
    double *highs = lows + low_count, *ends[2] = {lows, highs}, pairs = 0;
    for (int64_t row = 0; row < scores->rows; row++)
        if (scores->classes[row] < 2)
            *ends[scores->classes[row]]++ = scores->positives[row];
    keel_sort_doubles(lows, low_count);
    keel_sort_doubles(highs, high_count);
    for (int64_t i = 0, below = 0, not_above = 0; i < high_count; i++) {
        while (below < low_count && lows[below] < highs[i])
            below++;
        while (not_above < low_count && lows[not_above] <= highs[i])
            not_above++;
        pairs += (double)(below + not_above) / 2;
    }
    keel_free(memory, lows);
    return pairs / ((double)low_count * (double)high_count);
}

static double prior_count(const keel_scorer *self, int64_t class) {
    if (class >= self->scores.known_count)
        return 0;
    return self->prior ? self->prior[class] : (double)self->scores.counts[class];
}

/* `tallies` has room for two zeroed rows of the classes. */
static void score_commonest_class(keel_scorer *self, int64_t *tallies) {
    keel_scores *scores = &self->scores;
    int64_t commonest = 0, *answer_counts = tallies, *hits = tallies + scores->class_count;
    double total = 0, loss = 0;
    for (int64_t i = 0; i < scores->class_count; i++) {
        total += prior_count(self, i);
        commonest = prior_count(self, i) > prior_count(self, commonest) ? i : commonest;
    }
    scores->baseline_class = commonest;
    if (scores->rows == 0)
        return;
    for (int64_t i = 0; i < scores->class_count; i++)
        loss += (double)scores->counts[i] * surprise(total > 0 ? prior_count(self, i) / total : 0);
    answer_counts[commonest] = scores->rows;
    hits[commonest] = scores->counts[commonest];
    sum_up_answers(scores, answer_counts, hits, &self->baseline);
    self->baseline.loss = loss / (double)scores->rows;
}

bool keel_score_classes(keel_scorer *self) {
    keel_scores *scores = &self->scores;
    int64_t width = scores->class_count,
            cells = width <= KEEL_MAX_CONFUSED_CLASSES ? width * width : 0;
    if (!KEEL_RESERVE(self->memory, &self->tallies, 5 * width + cells) ||
        !KEEL_RESERVE(self->memory, &self->ratios, 2 * width))
        return false;
    int64_t *counts = memset(self->tallies.items, 0, (size_t)(5 * width + cells) * sizeof *counts),
            *answer_counts = counts + width, *hits = counts + 2 * width,
            *confusion = cells > 0 ? counts + 5 * width : NULL;
    double loss = 0, *precisions = self->ratios.items, *recalls = precisions + width;
    for (int64_t row = 0; row < scores->rows; row++) {
        int64_t class = scores->classes[row], answer = scores->answers[row];
        counts[class]++;
        answer_counts[answer]++;
        hits[class] += answer == class;
        if (confusion)
            confusion[class * width + answer]++;
        loss += surprise(scores->likelihoods[row]);
    }
    for (int64_t i = 0; i < width; i++) {
        precisions[i] = ratio(hits[i], answer_counts[i]);
        recalls[i] = ratio(hits[i], counts[i]);
    }
    scores->counts = counts;
    scores->answer_counts = answer_counts;
    scores->precisions = precisions;
    scores->recalls = recalls;
    scores->confusion = confusion;
    score_commonest_class(self, counts + 3 * width);
    if (scores->rows == 0)
        return true;
    sum_up_answers(scores, answer_counts, hits, &self->model);
    self->model.loss = loss / (double)scores->rows;
    scores->beats_baseline = !keel_verdict(&self->model, &self->baseline);
    if (scores->known_count != 2 || counts[0] == 0 || counts[1] == 0)
        return true;
    self->baseline.auc = 0.5;
    self->model.auc = area_under_curve(self->memory, scores);
    return !isnan(self->model.auc);
}

/* Sums over one value's errors, in a unit that is a power of two, so that no square overflows. */
typedef struct errors {
    double unit, sum, magnitudes, squares;
} errors;

/* A `stride` of 0 repeats one answer. */
static errors measure_errors(const keel_scores *scores, int64_t column, const double *answers,
                             int64_t stride) {
    const double *targets = scores->targets + column;
    double largest = 0;
    for (int64_t row = 0; row < scores->rows; row++)
        largest = fmax(
            largest, fmax(fabs(targets[row * scores->output_count]), fabs(answers[row * stride])));
    errors found = {.unit = largest > 0 ? ldexp(1, ilogb(largest)) : 1};
    for (int64_t row = 0; row < scores->rows; row++) {
        double error =
            targets[row * scores->output_count] / found.unit - answers[row * stride] / found.unit;
        found.sum += error;
        found.magnitudes += fabs(error);
        found.squares += error * error;
    }
    return found;
}

/* It is summed from the first target, so that equal targets give exactly that one. */
static double mean_target(const keel_scores *scores, int64_t column) {
    errors offsets = measure_errors(scores, column, scores->targets + column, 0);
    return (scores->targets[column] / offsets.unit + offsets.sum / (double)scores->rows) *
           offsets.unit;
}

/* Targets that do not vary give an R2 of 1 if they are hit, and else of 0. */
static void add_errors(const keel_scores *scores, errors made, errors spread,
                       keel_figures *figures) {
    double rows = (double)scores->rows, width = (double)scores->output_count;
    double units = made.unit / spread.unit;
    figures->loss += made.squares / rows * made.unit * made.unit / width;
    figures->rmse += sqrt(made.squares / rows) * made.unit / width;
    figures->mae += made.magnitudes / rows * made.unit / width;
    figures->r2 += (scores->rows < 2     ? NAN
                    : spread.squares > 0 ? 1 - made.squares / spread.squares * units * units
                                         : made.squares == 0) /
                   width;
}

bool keel_score_values(keel_scorer *self) {
    keel_scores *scores = &self->scores;
    if (!KEEL_RESERVE(self->memory, &self->ratios, scores->output_count))
        return false;
    double *means = self->ratios.items;
    scores->baseline_means = means;
    keel_figures *model = &self->model, *baseline = &self->baseline;
    if (scores->rows > 0) {
        model->loss = model->rmse = model->mae = model->r2 = 0;
        *baseline = *model;
    }
    for (int64_t i = 0; i < scores->output_count; i++) {
        double mean = scores->rows > 0 ? mean_target(scores, i) : NAN;
        means[i] = self->prior ? self->prior[i] : mean;
        if (scores->rows == 0)
            continue;
        errors spread = measure_errors(scores, i, &mean, 0);
        add_errors(scores, measure_errors(scores, i, scores->predictions + i, scores->output_count),
                   spread, model);
        add_errors(scores, measure_errors(scores, i, &means[i], 0), spread, baseline);
    }
    scores->beats_baseline = scores->rows > 0 && !keel_verdict(model, baseline);
    return true;
}

const char *keel_verdict(const keel_figures *model, const keel_figures *baseline) {
    if (!model || !baseline)
        return NULL;
    bool answers_better = model->balanced_accuracy > baseline->balanced_accuracy,
         loses_less =
             isnan(model->rmse) ? model->loss < baseline->loss : model->rmse < baseline->rmse;
    if (!loses_less)
        return answers_better
                   ? "The model's probabilities are no better than the baseline's, so it "
                     "has learned little, or is too sure of itself."
                   : "The model is no better than the baseline.";
    return answers_better || !isnan(model->rmse)
               ? NULL
               : "The model's answers are no better than the baseline's, though its probabilities "
                 "are.";
}
