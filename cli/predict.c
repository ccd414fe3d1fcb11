/* keel predict: a run's predictions for a table, arrays or images. */
#include "commands.h"
#include "data/messages.h"
#include "data/text/stories.h"
#include "encoding_flag.h"
#include "formats/run_files.h"
#include "predictions.h"
#include "tagging.h"

#include <stdio.h>

#define COMMAND "keel predict"

enum {
    ROWS_AT_ONCE = 1024
};

typedef struct request {
    const char *run, *data, *device;
    int64_t threads, word_column;
    keel_dataset_options options;
    keel_decoding decoding;
    bool json;

    keel_context *context;
    keel_memory *memory;
    keel_predictor *predictor;
    const json_t *description;
    keel_predictions predictions;
} request;

#define FIELD(name) offsetof(request, name)

static const keel_flag flags[] = {
    {"--data", "PATH", KEEL_FLAG_PATH, FIELD(data),
     "a table, arrays, images, sentences or stories"},
    {"--word-column", "N", KEEL_FLAG_WHOLE, FIELD(word_column),
     "for a tagger: the column of words, from 1; or 0 for plain sentences"},
    {"--header", "auto|yes|no", KEEL_FLAG_CHOICE, FIELD(options.header),
     "whether the table has a header"},
    {"--decimal", "auto|point|comma", KEEL_FLAG_CHOICE, FIELD(options.decimal),
     "the table's decimal mark"},
    KEEL_ENCODING_FLAG(FIELD(options.encoding)),
    {"--device", "NAME", KEEL_FLAG_TEXT, FIELD(device), "cpu, cuda[:N] or opencl[:N]; default cpu"},
    {"--threads", "N", KEEL_FLAG_COUNT, FIELD(threads),
     "default: every core that the process may use"},
    {"--json", NULL, KEEL_FLAG_SWITCH, FIELD(json), "print one JSON array, and not CSV"},
    {0},
};

static void predict_answers(request *self) {
    keel_vocabulary words = {0};
    keel_story_settings settings = {
        &words,
        .most_memories = json_integer_value(keel_described(self->description, "model", "memories")),
        &self->decoding};
    keel_tensor *tensors[2] = {0};
    if (keel_read_strings(self->memory, keel_described(self->description, "outputs", "classes"),
                          &words))
        keel_read_stories(self->context,
                          keel_file_of_split(self->memory, self->data, KEEL_FOR_TEST).text,
                          &settings, tensors);
    keel_vocabulary_free(self->memory, &words);
    keel_set_grad_enabled(self->context, false);
    for (int64_t first = 0; first < keel_numel(tensors[1]); first += ROWS_AT_ONCE) {
        keel_scope scope = keel_scope_begin(self->context);
        keel_tensor *logits =
            keel_forward(self->predictions.model->module,
                         keel_to_device(keel_slice(tensors[0], 0, first, first + ROWS_AT_ONCE, 1),
                                        keel_module_device(self->predictions.model->module)));
        keel_add_predictions(&self->predictions, keel_softmax(logits, 1));
        keel_scope_end(scope);
    }
}

static void predict_rows(request *self) {
    keel_inputs *inputs = keel_open_inputs(self->predictor, self->data, &self->options);
    self->predictions.inputs = inputs;
    for (keel_tensor *batch; (batch = keel_inputs_next(inputs));) {
        keel_scope scope = keel_scope_begin(self->context);
        keel_add_predictions(&self->predictions, keel_predict(self->predictor, batch));
        keel_scope_end(scope);
    }
}

static void predict(request *self) {
    const keel_predictor_info *model = keel_predictor_describe(self->predictor);
    /* Files are read on the host, and each batch goes to the model. */
    keel_set_default_device(self->context, "cpu");
    json_t *run = keel_load_run_json(self->memory, self->run);
    self->decoding.encoding = self->options.encoding;
    self->description = json_object_get(run, "description");
    keel_recall_decoding(self->description, model->format_version, &self->decoding);
    self->predictions = (keel_predictions){.model = model};
    bool tags = strcmp(model->architecture, "tagger") == 0;
    if (tags)
        keel_tag_file(model, self->description, self->data, &self->decoding, self->word_column,
                      self->json);
    else if (strcmp(model->architecture, "memnn") == 0)
        predict_answers(self);
    else if (model->rank == 0)
        (void)KEEL_BAD_DATA(self->memory,
                            "%s: is a run of %s, which does not predict; use keel generate",
                            self->run, model->architecture);
    else
        predict_rows(self);
    if (keel_sound(self->memory) && !tags)
        keel_print_predictions(&self->predictions, self->json);
    keel_predictions_clear(&self->predictions);
    json_decref(run);
}

static int run(const keel_arguments *arguments) {
    request self = *(request *)arguments->user;
    self.run = arguments->operands[0];
    if (!self.run || !self.data)
        return keel_usage_error(COMMAND, "%s is needed",
                                self.run ? "--data PATH" : "a run's folder");
    keel_context_options options;
    keel_context_options_init(&options, sizeof options);
    options.threads = self.threads;
    options.device = self.device;
    self.context = keel_context_new(&options);
    keel_print_notes(self.context);
    self.predictor = keel_open_run(self.context, self.run);
    if (self.predictor) {
        self.memory = keel_context_memory(self.context);
        predict(&self);
    }
    return keel_end_command(COMMAND, self.context);
}

void keel_predict_command(keel_command *command) {
    static request self;
    self = (request){.word_column = -1};
    keel_dataset_options_init(&self.options, sizeof self.options);
    command->name = COMMAND;
    command->usage = "RUN --data PATH [flags]";
    command->summary = "Prints a prediction for each row or image, in their order.\n"
                       "Columns are matched by name, and the target may be there or not.";
    command->example = COMMAND " runs/penguins --data new.csv";
    command->flags = flags;
    command->user = &self;
    command->max_operands = 1;
    command->run = run;
}
