/* An evaluation for a person to read. Users' names stand last on their lines, so that the columns
 * stay in line whatever those hold. */
#include "evaluate_printing.h"

#include <keel/command.h>

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum {
    MOST_LISTED = 12 /* classes, or columns */
};

/* With so many digits, or all of a large amount, such as a price. */
static void print_figure(double value, int digits) {
    if (fabs(value) >= 1e3 && fabs(value) < 1e9)
        printf(" %10.0f", value);
    else
        printf(" %10.*g", digits, value);
}

static void print_measure(const char *title, double model, double baseline) {
    if (isnan(model))
        return;
    printf("%-17s", title);
    print_figure(model, 4);
    print_figure(baseline, 4);
    putchar('\n');
}

static void print_name(const char *before, const char *name, const char *after) {
    fputs(before, stdout);
    keel_print_text(name, KEEL_SYNTAX_TERMINAL);
    fputs(after, stdout);
}

static void print_figures(const keel_evaluation *evaluation) {
    const keel_scores *scores = evaluation->scores;
    const keel_figures *model = scores->model, *baseline = scores->baseline;
    char rows[48];
    snprintf(rows, sizeof rows, "%" PRId64 " %s%s", scores->rows, evaluation->unit,
             scores->rows == 1 ? "" : "s");
    printf("%-17s %10s %10s\n", rows, "model", "baseline");
    if (evaluation->entities)
        print_measure("F1 of spans", evaluation->entities->f1, 0);
    print_measure("accuracy", model->accuracy, baseline->accuracy);
    print_measure("balanced accuracy", model->balanced_accuracy, baseline->balanced_accuracy);
    print_measure("macro F1", model->f1, baseline->f1);
    print_measure("AUC", model->auc, baseline->auc);
    if (scores->class_count > 0)
        print_measure("loss", model->loss, baseline->loss);
    print_measure("RMSE", model->rmse, baseline->rmse);
    print_measure("MAE", model->mae, baseline->mae);
    print_measure("R2", model->r2, round(baseline->r2 * 1e4) / 1e4 + 0.0);

    fputs("The baseline always answers ", stdout);
    if (scores->class_count > 0)
        print_name("\"", evaluation->class_names[scores->baseline_class], "\", ");
    else if (scores->output_count == 1)
        printf("%.6g, ", scores->baseline_means[0]);
    printf("the %s %s data.\n", scores->class_count > 0 ? "commonest class in" : "mean of",
           scores->has_prior ? "the training" : "this");
    const char *verdict = keel_verdict(model, baseline);
    if (verdict)
        puts(verdict);
}

static int64_t count_misses(const keel_scores *scores, int64_t class) {
    return llround((1 - scores->recalls[class]) * (double)scores->counts[class]);
}

/* Whether the first class is missed more often, or as often and comes earlier. */
static bool is_worse(const keel_scores *scores, int64_t class, int64_t other) {
    int64_t more = count_misses(scores, class) - count_misses(scores, other);
    return more > 0 || (more == 0 && class < other);
}

static bool takes_part(const keel_scores *scores, int64_t class) {
    return scores->counts[class] + scores->answer_counts[class] > 0;
}

static void print_class(const keel_evaluation *evaluation, int64_t class) {
    const keel_scores *scores = evaluation->scores;
    printf("%9" PRId64, scores->counts[class]);
    printf(scores->answer_counts[class] > 0 ? " %10.3f" : "          -", scores->precisions[class]);
    printf(scores->counts[class] > 0 ? " %7.3f" : "       -", scores->recalls[class]);
    print_name("  ", evaluation->class_names[class],
               class < scores->known_count ? "\n" : " (not in the training data)\n");
}

static void print_classes(const keel_evaluation *evaluation) {
    const keel_scores *scores = evaluation->scores;
    int64_t count = 0;
    for (int64_t class = 0; class < scores->class_count; class ++)
        count += takes_part(scores, class);
    printf("\n%8ss %10s %7s  class", evaluation->unit, "precision", "recall");
    if (count > MOST_LISTED)
        printf(": the %d of %" PRId64 " that are missed most often", MOST_LISTED, count);
    putchar('\n');
    for (int64_t class = 0; count <= MOST_LISTED && class < scores->class_count; class ++)
        if (takes_part(scores, class))
            print_class(evaluation, class);
    for (int64_t listed = 0, last = -1; count > MOST_LISTED && listed < MOST_LISTED; listed++) {
        int64_t next = -1;
        for (int64_t class = 0; class < scores->class_count; class ++)
            if (takes_part(scores, class) && (last < 0 || is_worse(scores, last, class)) &&
                (next < 0 || is_worse(scores, class, next)))
                next = class;
        print_class(evaluation, last = next);
    }
}

static void print_importance(const keel_evaluation *evaluation) {
    printf("\nHow much the %s rises when a column is shuffled:\n",
           evaluation->scores->class_count > 0 ? "loss" : "RMSE");
    for (int64_t i = 0; i < evaluation->column_count && i < MOST_LISTED; i++) {
        print_figure(evaluation->drops[i], 3);
        print_name("  ", evaluation->columns[i], "\n");
    }
    if (evaluation->column_count > MOST_LISTED)
        printf("%11s  and %" PRId64 " more, which --json lists\n", "",
               evaluation->column_count - MOST_LISTED);
}

void keel_print_evaluation(const keel_evaluation *evaluation) {
    const keel_entity_scores *entities = evaluation->entities;
    print_figures(evaluation);
    if (entities)
        printf("\nOf %" PRId64 " spans it found %.1f%%, and of the %" PRId64
               " that it marked %.1f%% are right.\n",
               entities->count, 100 * entities->recall, entities->answer_count,
               100 * entities->precision);
    if (evaluation->scores->class_count > 0)
        print_classes(evaluation);
    if (evaluation->column_count > 0)
        print_importance(evaluation);
}
