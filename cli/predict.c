/* keel predict: a model's predictions for a table, arrays, texts, pictures or sentences. */
#include "commands.h"
#include "predictions.h"
#include "tagging.h"

#include <string.h>

#define COMMAND "keel predict"

typedef struct request {
    keel_answer_request asked;
    int64_t word_column;
} request;

#define FIELD(name) offsetof(request, name)

static const keel_flag flags[] = {
    {"--data", "PATH", KEEL_FLAG_PATH, FIELD(asked.data),
     "a table, arrays, texts, pictures, sentences or stories"},
    {"--keep", "COLUMN,...", KEEL_FLAG_TEXT, FIELD(asked.options.keep),
     "the table's columns to copy to the output, such as an id"},
    {"--word-column", "N", KEEL_FLAG_WHOLE, FIELD(word_column),
     "for a tagger: the column of words, from 1; or 0 for plain sentences"},
    {"--decimal", "auto|point|comma", KEEL_FLAG_CHOICE, FIELD(asked.options.decimal),
     "the table's decimal mark"},
    KEEL_ANSWER_FLAGS,
    {"--json", NULL, KEEL_FLAG_SWITCH, FIELD(asked.json), "print one JSON array, and not CSV"},
    {0},
};

static void predict_rows(keel_context *context, keel_predictor *predictor,
                         const keel_answer_request *asked) {
    keel_answers answers = keel_open_answers(predictor, asked, false);
    keel_predictions predictions = {.answers = &answers, .json = asked->json};
    for (bool has_more = keel_ok(context); has_more;) {
        keel_scope scope = keel_scope_begin(context);
        has_more = keel_add_predictions(&predictions, keel_next_answers(&answers));
        keel_scope_end(scope);
    }
    if (keel_ok(context))
        keel_print_predictions(&predictions);
    keel_predictions_clear(&predictions);
}

static void tag(keel_context *context, keel_predictor *predictor, const request *self) {
    const keel_answer_request *asked = &self->asked;
    if (asked->options.keep || asked->options.text)
        keel_set_errorf(context, KEEL_ERROR_ARGUMENT,
                        "%s: is a tagger, which keeps every column and takes --word-column, so %s "
                        "does not apply",
                        asked->model, asked->options.keep ? "--keep" : "--text");
    else
        keel_print_tags(predictor, asked->data, asked->options.encoding, self->word_column,
                        asked->json);
}

static void predict(keel_context *context, keel_predictor *predictor, const request *self) {
    const keel_predictor_info *model = keel_predictor_describe(predictor);
    const keel_encoder_info *encoder = keel_encoder_describe(model->encoder);
    if (encoder ? encoder->head == KEEL_HEAD_TAGS : strcmp(model->architecture, "tagger") == 0)
        tag(context, predictor, self);
    else if (keel_check_predicts(context, self->asked.model, model))
        predict_rows(context, predictor, &self->asked);
}

static int run(const keel_arguments *arguments) {
    request *self = arguments->user;
    self->asked.model = arguments->operands[0];
    if (!self->asked.model || !self->asked.data)
        return keel_usage_error(COMMAND, "%s is needed",
                                self->asked.model ? "--data PATH" : "a run's folder or a model");
    keel_context *context = keel_command_context(&self->asked.device, 0);
    keel_predictor *predictor = keel_open_requested_model(context, &self->asked);
    if (predictor)
        predict(context, predictor, self);
    return keel_end_command(COMMAND, context);
}

void keel_predict_command(keel_command *command) {
    static request self;
    self = (request){.word_column = -1};
    keel_answer_request_init(&self.asked);
    command->name = COMMAND;
    command->usage = "MODEL --data PATH [flags]";
    command->summary =
        "Prints a prediction for each row, text or picture, in their order.\n"
        "Columns are matched by name, and the target may be there or not.\n"
        "MODEL is a run, or a Hugging Face classifier or tagger: a folder, or a name on the hub.";
    command->example = COMMAND " runs/penguins --data new.csv --keep id";
    command->flags = flags;
    command->user = &self;
    command->max_operands = 1;
    command->run = run;
}
