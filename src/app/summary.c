/* The end of a run that predicts: its scores beside the baseline's, and the commands to type next.
 */
#include "app/runner.h"
#include "base/escape.h"
#include "base/number.h"
#include "formats/run_files.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

#define BASELINE "baseline_"

enum {
    NAME_SIZE = 64
};

/* In the order in which they are shown. A trainer has those that are `is_metric` already, and the
 * F1 is a tagger's, of spans. */
static const struct measure {
    const char *key, *title;
    size_t offset;
    bool is_metric;
} measures[] = {
    {"accuracy", "accuracy", offsetof(keel_figures, accuracy), true},
    {"balanced_accuracy", "balanced accuracy", offsetof(keel_figures, balanced_accuracy)},
    {"auc", "AUC", offsetof(keel_figures, auc)},
    {"loss", "loss", offsetof(keel_figures, loss), true},
    {"rmse", "RMSE", offsetof(keel_figures, rmse), true},
    {"mae", "MAE", offsetof(keel_figures, mae)},
    {"r2", "R2", offsetof(keel_figures, r2)},
};

static double *field_of(keel_figures *figures, const struct measure *measure) {
    return (double *)((char *)figures + measure->offset);
}

void keel_keep_scores(keel_runner *runner) {
    const json_t *outputs = json_object_get(runner->description, "outputs");
    keel_scorer_options options;
    keel_scorer_options_init(&options, sizeof options);
    options.class_count = (int64_t)json_array_size(json_object_get(outputs, "classes"));
    options.output_count = options.class_count > 0
                               ? options.class_count
                               : (int64_t)json_array_size(json_object_get(outputs, "mean"));
    double *prior = keel_read_prior(&runner->memory, runner->description, options.output_count);
    options.prior = prior;
    if (options.output_count > 0)
        keel_trainer_keep_scores(runner->training.trainer, &options);
    keel_free(&runner->memory, prior);
}

/* In the trainer's terms: its loss leaves out the classes that the model lacks, each row of which
 * costs a scorer the most that any can; and its RMSE is over all values together. */
static keel_figures as_in_training(const keel_scores *scores, keel_figures figures) {
    double rows = (double)scores->rows, unknown = 0;
    for (int64_t i = scores->known_count; i < scores->class_count; i++)
        unknown += (double)scores->counts[i];
    if (scores->output_count > 1)
        figures.rmse = sqrt(figures.loss);
    figures.loss = scores->class_count > 0
                       ? (figures.loss * rows + unknown * log(DBL_EPSILON)) / (rows - unknown)
                       : NAN;
    return figures;
}

void keel_add_scores(keel_runner *runner, const char *prefix, json_t *figures) {
    const keel_scores *scores = keel_trainer_scores(runner->training.trainer);
    for (int is_baseline = 0; scores && is_baseline < 2; is_baseline++) {
        keel_figures own =
            as_in_training(scores, *(is_baseline ? scores->baseline : scores->model));
        for (int i = 0; i < KEEL_COUNT(measures); i++) {
            const struct measure *measure = &measures[i];
            char name[NAME_SIZE];
            keel_format(name, sizeof name, "%s_%s%s", prefix, is_baseline ? BASELINE : "",
                        measure->key);
            if (!isnan(*field_of(&own, measure)) &&
                isnan(keel_metric(runner->training.trainer, name)))
                keel_json_set(&runner->error, figures, name,
                              keel_json_number(*field_of(&own, measure)));
        }
    }
}

void keel_note_scores(keel_runner *runner, const char *prefix) {
    if (!keel_runner_is_rank_0(runner))
        return;
    if (!runner->scores)
        runner->scores = json_object();
    keel_add_scores(runner, prefix, runner->scores);
}

bool keel_is_score(const char *name) {
    const char *key = strchr(name, '_');
    for (int i = 0; key && i < KEEL_COUNT(measures); i++)
        if (!measures[i].is_metric && strcmp(key + 1, measures[i].key) == 0)
            return true;
    return key && strncmp(key + 1, BASELINE, strlen(BASELINE)) == 0;
}

typedef struct scored_split {
    const char *prefix, *title;
    keel_figures model, baseline;
    double span_f1;
} scored_split;

static double find_figure(const json_t *figures, const char *prefix, const char *part,
                          const char *key) {
    char name[NAME_SIZE];
    keel_format(name, sizeof name, "%s_%s%s", prefix, part, key);
    const json_t *value = json_object_get(figures, name);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

/* False if it has no scores. */
static bool read_split(const json_t *figures, scored_split *split) {
    for (int i = 0; i < KEEL_COUNT(measures); i++) {
        const char *key = measures[i].key;
        *field_of(&split->model, &measures[i]) = find_figure(figures, split->prefix, "", key);
        *field_of(&split->baseline, &measures[i]) =
            find_figure(figures, split->prefix, BASELINE, key);
    }
    split->baseline.r2 = round(split->baseline.r2 * 1e4) / 1e4 + 0.0;
    split->span_f1 = find_figure(figures, split->prefix, "", "f1");
    return !isnan(split->baseline.accuracy) || !isnan(split->baseline.rmse);
}

/* Four, or all of a large amount, such as a price. */
static int digits_for(double value) {
    return fabs(value) >= 1e4 && fabs(value) < 1e9 ? (int)log10(fabs(value)) + 1 : 4;
}

static void add_pair(keel_memory *memory, keel_text *text, double model, double baseline) {
    if (isnan(baseline))
        keel_text_append(memory, text, " %10s %10s", "-", "-");
    else
        keel_text_append(memory, text, " %10.*g %10.*g", digits_for(model), model,
                         digits_for(baseline), baseline);
}

static void add_table(keel_memory *memory, keel_text *text, scored_split *splits, int count) {
    keel_text_append(memory, text, "\n%-17s", "");
    for (int split = 0; split < count; split++)
        keel_text_append(memory, text, " %10s %10s", splits[split].title, "baseline");
    if (!isnan(splits->span_f1))
        keel_text_append(memory, text, "\n%-17s", "F1 of spans");
    for (int split = 0; split < count && !isnan(splits->span_f1); split++)
        add_pair(memory, text, splits[split].span_f1, 0);
    for (const struct measure *measure = measures; measure < measures + KEEL_COUNT(measures);
         measure++) {
        if (isnan(*field_of(&splits[0].baseline, measure)) &&
            isnan(*field_of(&splits[count - 1].baseline, measure)))
            continue;
        keel_text_append(memory, text, "\n%-17s", measure->title);
        for (int split = 0; split < count; split++)
            add_pair(memory, text, *field_of(&splits[split].model, measure),
                     *field_of(&splits[split].baseline, measure));
    }
    keel_text_append(memory, text, "\nThe baseline always answers the %s.\n",
                     isnan(splits->baseline.rmse) ? "commonest class" : "mean");
    const char *verdict = keel_verdict(&splits[count - 1].model, &splits[count - 1].baseline);
    if (verdict)
        keel_text_append(memory, text, "%s\n", verdict);
}

/* A path that starts with a hyphen would be taken for a flag. */
static void add_path(keel_memory *memory, keel_text *text, const char *before, const char *path) {
    keel_text_append(memory, text, "%s", before);
    keel_append_for_shell(memory, text, *path == '-' ? KEEL_PATH(".", path) : path);
}

/* The flags that say how a file is read, and that the run's description does not store. */
static void add_command(keel_runner *runner, keel_text *text, const char *command,
                        const char *data) {
    static const char *const repeated[] = {"--sheet", "--encoding", "--header", "--decimal"};
    keel_memory *memory = &runner->memory;
    add_path(memory, text, command, runner->folder.path.text);
    add_path(memory, text, " --data", data);
    for (int i = 0; i < KEEL_COUNT(repeated); i++) {
        const char *value = keel_json_text(runner->parser.given, repeated[i]);
        if (*value && keel_text_append(memory, text, " %s", repeated[i]))
            keel_append_for_shell(memory, text, value);
    }
}

static void add_next_commands(keel_runner *runner, keel_text *text) {
    const keel_training *training = &runner->training;
    keel_memory *memory = &runner->memory;
    const char *data = training->test                            ? training->test
                       : training->valid && !training->test_data ? training->valid
                                                                 : training->data;
    if (!data || !*keel_json_text(json_object_get(runner->description, "model"), "architecture"))
        return;
    keel_text_append(memory, text, "\nNext%s:\n",
                     training->test_data || training->valid
                         ? ""
                         : ", best with a file that it has not trained on");
    add_command(runner, text, "  keel evaluate", data);
    add_path(memory, text, " --html", KEEL_PATH(runner->folder.path.text, "evaluation.html"));
    add_command(runner, text, "\n  keel predict", data);
    keel_text_append(memory, text, "\n");
}

void keel_print_summary(keel_runner *runner, const json_t *figures) {
    scored_split splits[2] = {{.prefix = "valid", .title = "held out"}};
    int count = read_split(figures, &splits[0]);
    splits[count] = (scored_split){.prefix = "test", .title = "test"};
    count += read_split(figures, &splits[count]);
    if (count == 0)
        return;
    keel_text text = {0};
    add_table(&runner->memory, &text, splits, count);
    add_next_commands(runner, &text);
    fflush(stdout);
    if (text.items)
        fputs(text.items, runner->json ? stderr : stdout);
    keel_free(&runner->memory, text.items);
}
