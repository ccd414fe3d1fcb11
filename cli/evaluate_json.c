/* An evaluation as JSON, with all the digits of its figures. */
#include "evaluate_printing.h"

#include <keel/command.h>

#include <inttypes.h>
#include <stdio.h>

static void print_number(const char *key, double value) {
    printf(", \"%s\": ", key);
    keel_print_number(value, KEEL_F64, KEEL_SYNTAX_JSON);
}

static void print_text(const char *before, const char *text) {
    fputs(before, stdout);
    keel_print_text(text, KEEL_SYNTAX_JSON);
}

static void print_figures(const keel_scores *scores, const keel_figures *figures) {
    print_number("loss", figures->loss);
    if (scores->class_count == 0) {
        print_number("rmse", figures->rmse);
        print_number("mae", figures->mae);
        print_number("r2", figures->r2);
        return;
    }
    print_number("accuracy", figures->accuracy);
    print_number("balanced_accuracy", figures->balanced_accuracy);
    print_number("f1", figures->f1);
    if (scores->known_count == 2)
        print_number("auc", figures->auc);
}

static void print_baseline(const keel_evaluation *evaluation) {
    const keel_scores *scores = evaluation->scores;
    fputs(", \"baseline\": {\"prediction\": ", stdout);
    if (scores->class_count > 0)
        print_text("", evaluation->class_names[scores->baseline_class]);
    for (int64_t i = 0; i < scores->output_count; i++) {
        fputs(i > 0 ? ", " : scores->output_count > 1 ? "[" : "", stdout);
        keel_print_number(scores->baseline_means[i], KEEL_F64, KEEL_SYNTAX_JSON);
    }
    printf("%s, \"from\": \"%s\"", scores->output_count > 1 ? "]" : "",
           scores->has_prior ? "training" : "data");
    print_figures(scores, scores->baseline);
    printf("}, \"beats_baseline\": %s", scores->beats_baseline ? "true" : "false");
}

static void print_classes(const keel_evaluation *evaluation) {
    const keel_scores *scores = evaluation->scores;
    int64_t count = scores->class_count;
    fputs(",\n \"classes\": [", stdout);
    for (int64_t i = 0; i < count; i++) {
        print_text(i > 0 ? ",\n  {\"name\": " : "\n  {\"name\": ", evaluation->class_names[i]);
        printf(", \"count\": %" PRId64, scores->counts[i]);
        print_number("precision", scores->precisions[i]);
        print_number("recall", scores->recalls[i]);
        fputs(i < scores->known_count ? "}" : ", \"unknown\": true}", stdout);
    }
    fputs("],\n \"confusion\": ", stdout);
    for (int64_t i = 0; scores->confusion && i < count * count; i++)
        printf("%s%" PRId64,
               i == 0           ? "[\n  ["
               : i % count == 0 ? "],\n  ["
                                : ", ",
               scores->confusion[i]);
    fputs(scores->confusion ? "]]" : "null", stdout);
}

static void print_importance(const keel_evaluation *evaluation) {
    printf(",\n \"importance_measure\": \"%s\", \"importance_rows\": %" PRId64
           ", \"importance\": [",
           evaluation->scores->class_count > 0 ? "loss" : "rmse", evaluation->sampled_rows);
    for (int64_t i = 0; i < evaluation->column_count; i++) {
        print_text(i > 0 ? ",\n  {\"column\": " : "\n  {\"column\": ", evaluation->columns[i]);
        print_number("drop", evaluation->drops[i]);
        putchar('}');
    }
    putchar(']');
}

void keel_print_evaluation_as_json(const keel_evaluation *evaluation) {
    const keel_scores *scores = evaluation->scores;
    const keel_entity_scores *entities = evaluation->entities;
    printf("{\"rows\": %" PRId64 ", \"skipped\": %" PRId64, scores->rows, evaluation->skipped);
    print_figures(scores, scores->model);
    print_baseline(evaluation);
    if (entities) {
        printf(",\n \"entities\": {\"count\": %" PRId64 ", \"predicted\": %" PRId64,
               entities->count, entities->answer_count);
        print_number("precision", entities->precision);
        print_number("recall", entities->recall);
        print_number("f1", entities->f1);
        putchar('}');
    }
    if (scores->class_count > 0)
        print_classes(evaluation);
    if (evaluation->column_count > 0)
        print_importance(evaluation);
    puts("}");
}
