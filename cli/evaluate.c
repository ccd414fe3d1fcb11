/* keel evaluate: how good a model is on data with targets. */
#include "answers.h"
#include "commands.h"
#include "evaluate_printing.h"
#include "page/destination.h"
#include "page/page.h"

#include <dirent.h>
#include <jansson.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COMMAND "keel evaluate"

typedef struct request {
    keel_answer_request asked;
    int64_t seed, importance_rows;
    const char *html;
} request;

#define FIELD(name) offsetof(request, name)

static const keel_flag flags[] = {
    {"--data", "PATH", KEEL_FLAG_PATH, FIELD(asked.data),
     "a file or folder with targets, of the kind that the model trained on"},
    {"--html", "FILE", KEEL_FLAG_PATH, FIELD(html),
     "also write a page with charts and the worst mistakes"},
    {"--target", "COLUMN", KEEL_FLAG_TEXT, FIELD(asked.options.target),
     "the table's column of targets; default: that of training"},
    {"--importance-rows", "N", KEEL_FLAG_WHOLE, FIELD(importance_rows),
     "the rows that a table's columns are weighed on; default 2000, and 0 for none"},
    {"--seed", "N", KEEL_FLAG_WHOLE, FIELD(seed), "chooses and shuffles those rows; default 0"},
    {"--word-column", "N", KEEL_FLAG_COUNT, FIELD(asked.options.word_column),
     "for a tagger: the column of words, from 1"},
    {"--tag-column", "N", KEEL_FLAG_COUNT, FIELD(asked.options.tag_column),
     "for a tagger: the column of tags, from 1"},
    {"--decimal", "auto|point|comma", KEEL_FLAG_CHOICE, FIELD(asked.options.decimal),
     "the table's decimal mark"},
    KEEL_ANSWER_FLAGS,
    {"--json", NULL, KEEL_FLAG_SWITCH, FIELD(asked.json), "print one JSON object"},
    {0},
};

static bool show_progress(const char *task, int64_t done, int64_t total, bool is_over, void *user) {
    static char unit[32];
    if (strncmp(unit, task, strlen(task)) != 0)
        keel_print_progress(unit, done, 1, true);
    snprintf(unit, sizeof unit, "%ss", task);
    keel_print_progress(unit, done, total > 0 ? (double)done / (double)total : -1, is_over);
    return true;
}

/* A folder or an npz may have a split of its own for testing, which is then what is scored. */
static bool may_hold_other_split(keel_context *context, const char *path) {
    static const char *const words[] = {"test", "val", "dev", "t10k"};
    DIR *folder = opendir(path);
    if (!folder)
        return keel_kind_of_data(context, path) == KEEL_DATA_ARRAYS && !strcasestr(path, ".npy");
    bool may = false;
    for (const struct dirent *entry; !may && (entry = readdir(folder));)
        for (int i = 0; i < COUNT(words); i++)
            may |= strcasestr(entry->d_name, words[i]) != NULL;
    closedir(folder);
    return may;
}

/* What only the flags of a run tell: its data, and for a tagger of keel 1.0 its column of tags.
 * True if the data is what the run trained on. */
static bool consult_run(keel_context *context, keel_answer_request *asked) {
    char path[PATH_MAX];
    const char *data = "", *tag_column = NULL;
    json_t *described_column = NULL;
    snprintf(path, sizeof path, "%s/run.json", asked->model);
    json_t *run = json_load_file(path, 0, NULL);
    json_unpack(run, "{s{s?s s?s} s{s?{s?o}}}", "flags", "--data", &data, "--tag-column",
                &tag_column, "description", "inputs", "tag_column", &described_column);
    if (tag_column && !described_column && asked->options.tag_column == 0)
        asked->options.tag_column = strtoll(tag_column, NULL, 10);
    bool was_trained_on =
        keel_is_same_file(data, asked->data) && !may_hold_other_split(context, data);
    if (was_trained_on)
        keel_note(context,
                  "%s: is what the model trained on, so new data will score worse than this",
                  asked->data);
    json_decref(run);
    return was_trained_on;
}

static void evaluate(keel_context *context, keel_predictor *predictor, request *self) {
    keel_answer_request *asked = &self->asked;
    const keel_predictor_info *model = keel_predictor_describe(predictor);
    if (!keel_check_predicts(context, asked->model, model))
        return;
    const keel_page_subject subject = {
        .model = asked->model, .data = asked->data, .was_trained_on = consult_run(context, asked)};
    keel_evaluation_options options;
    keel_evaluation_options_init(&options, sizeof options);
    options.reading = &asked->options;
    options.importance_rows = self->importance_rows;
    options.seed = (uint64_t)self->seed;
    options.mistakes = self->html ? KEEL_PAGE_MISTAKES : 0;
    options.progress = show_progress;
    const keel_evaluation *evaluation = keel_evaluate_file(predictor, asked->data, &options);
    if (evaluation && (!self->html || keel_write_page(context, self->html, evaluation, subject)))
        (asked->json ? keel_print_evaluation_as_json : keel_print_evaluation)(evaluation);
}

static int run(const keel_arguments *arguments) {
    request *self = arguments->user;
    self->asked.model = arguments->operands[0];
    if (!self->asked.model || !self->asked.data)
        return keel_usage_error(COMMAND, "%s is needed",
                                self->asked.model ? "--data PATH" : "a run's folder or a model");
    if (self->html && (keel_page_would_replace(self->html, &self->asked.data, 1) ||
                       keel_lies_in_subfolder(self->html, self->asked.data)))
        return keel_usage_error(COMMAND, KEEL_NO_PAGE, self->html);
    keel_context *context = keel_command_context(&self->asked.device, 0);
    if (self->html)
        keel_try_page_destination(context, self->html);
    keel_predictor *predictor = keel_open_requested_model(context, &self->asked);
    if (predictor)
        evaluate(context, predictor, self);
    return keel_end_command(COMMAND, context);
}

void keel_evaluate_command(keel_command *command) {
    static request self;
    keel_evaluation_options usual;
    keel_evaluation_options_init(&usual, sizeof usual);
    self = (request){.importance_rows = usual.importance_rows};
    keel_answer_request_init(&self.asked);
    command->name = COMMAND;
    command->usage = "MODEL --data PATH [flags]";
    command->summary =
        "Scores a model's predictions against the data's targets, beside a baseline that always\n"
        "answers the commonest class or the mean. For a table, it shows which columns matter.\n"
        "MODEL is a run, or a Hugging Face classifier or tagger: a folder, or a name on the hub.";
    command->example = COMMAND " runs/penguins --data test.csv";
    command->flags = flags;
    command->user = &self;
    command->max_operands = 1;
    command->run = run;
}
