/* keel predict: a run's predictions for a table, arrays or pictures. */
#include "commands.h"
#include "data/array_files.h"
#include "data/images/album.h"
#include "data/messages.h"
#include "data/table/batches.h"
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
    keel_layout_hints hints;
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
     "a table, arrays, pictures, sentences or stories"},
    {"--word-column", "N", KEEL_FLAG_WHOLE, FIELD(word_column),
     "for a tagger: the column of words, from 1; or 0 for plain sentences"},
    {"--header", KEEL_HEADER_CHOICES, KEEL_FLAG_CHOICE, FIELD(hints.header),
     "whether the table has a header"},
    {"--decimal", KEEL_DECIMAL_CHOICES, KEEL_FLAG_CHOICE, FIELD(hints.decimal),
     "the table's decimal mark"},
    KEEL_ENCODING_FLAG(FIELD(decoding.encoding)),
    {"--device", "NAME", KEEL_FLAG_TEXT, FIELD(device), "cpu, cuda[:N] or opencl[:N]; default cpu"},
    {"--threads", "N", KEEL_FLAG_COUNT, FIELD(threads),
     "default: every core that the process may use"},
    {"--json", NULL, KEEL_FLAG_SWITCH, FIELD(json), "print one JSON array, and not CSV"},
    {0},
};

static void predict_table(request *self) {
    keel_table_batches batches;
    bool had_header = json_is_true(keel_described(self->description, "inputs", "header"));
    if (keel_table_batches_open(self->memory, self->data, keel_predictor_describe(self->predictor),
                                had_header, self->hints, &batches)) {
        while (keel_next_table_batch(&batches)) {
            keel_scope scope = keel_scope_begin(self->context);
            keel_add_predictions(&self->predictions,
                                 keel_predict_rows(self->predictor, batches.width, batches.names,
                                                   batches.rows, batches.cells.items,
                                                   &batches.options));
            keel_scope_end(scope);
        }
        keel_note_on_layout(&batches.records, self->predictions.rows);
    }
    keel_table_batches_close(&batches);
}

static void predict_batches(request *self, keel_loader *data) {
    keel_loader_options options;
    keel_loader_options_init(&options, sizeof options);
    options.batch_size = ROWS_AT_ONCE;
    options.shuffle = false;
    keel_loader *batches = keel_loader_over(data, &options);
    for (keel_tensor *batch; keel_loader_next(batches, &batch);) {
        keel_scope scope = keel_scope_begin(self->context);
        keel_add_predictions(&self->predictions, keel_predict(self->predictor, batch));
        keel_scope_end(scope);
    }
}

static void predict_arrays(request *self) {
    const keel_predictor_info *model = keel_predictor_describe(self->predictor);
    keel_arrays arrays;
    if (!keel_read_arrays(self->context, self->data, KEEL_FOR_TEST, false, &arrays))
        return;
    int64_t column =
        json_integer_value(keel_described(self->description, "inputs", "target_column"));
    keel_array *inputs = &arrays.inputs;
    if (column > 0 && inputs->rank == 2 && inputs->sizes[1] == model->shape[0] + 1 &&
        column <= inputs->sizes[1])
        keel_take_column(inputs, column);
    /* One row may come without its axis of rows. */
    if (inputs->rank == 0 ||
        (inputs->rank == model->rank &&
         memcmp(inputs->sizes, model->shape, (size_t)model->rank * sizeof *model->shape) == 0))
        *inputs = keel_array_of(
            keel_unsqueeze(
                inputs->rank ? keel_array_rows(inputs, 0, inputs->sizes[0]) : inputs->values, 0),
            inputs->source.text);
    if (!keel_ok(self->context) || !keel_check_finite(inputs))
        return;
    predict_batches(self, keel_array_loader(inputs, NULL));
    if (keel_error_code(self->context) == KEEL_ERROR_SHAPE) {
        keel_error cause = *self->memory->error;
        keel_clear_error(self->context);
        (void)KEEL_BAD_DATA(self->memory, "%s: %s", inputs->source.text, cause.message);
    }
}

static void predict_pictures(request *self, keel_album *album) {
    keel_picture_shape shape;
    if (!keel_shape_for_model(self->memory, self->description, self->data, &shape) ||
        !keel_list_pictures(album, self->data) || !keel_check_album(album, self->data))
        return;
    self->predictions.files = &album->paths;
    predict_batches(self, keel_decode_album(album, self->data, shape, NULL));
}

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

static void predict_rows(request *self, keel_album *album) {
    keel_data_kind kind = keel_kind_of_data(self->memory, self->data);
    if (!keel_check_kind(self->memory, self->description, self->data, kind))
        return;
    if (kind == KEEL_DATA_TABLE)
        predict_table(self);
    else if (kind == KEEL_DATA_PICTURES)
        predict_pictures(self, album);
    else
        predict_arrays(self);
}

static void predict(request *self) {
    const keel_predictor_info *model = keel_predictor_describe(self->predictor);
    /* Files are read on the host, and each batch goes to the model. */
    keel_set_default_device(self->context, "cpu");
    json_t *run = keel_load_run_json(self->memory, self->run);
    keel_album album = {self->context, model->format_version};
    self->description = json_object_get(run, "description");
    keel_recall_decoding(self->description, model->format_version, &self->decoding);
    self->hints.decoding = &self->decoding;
    self->hints.owes_rows = model->format_version > 1;
    self->predictions = (keel_predictions){self->memory, model};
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
        predict_rows(self, &album);
    if (keel_sound(self->memory) && !tags)
        keel_print_predictions(&self->predictions, self->json);
    keel_predictions_clear(&self->predictions);
    keel_vocabulary_free(self->memory, &album.paths);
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
    static request self = {.word_column = -1};
    command->name = COMMAND;
    command->usage = "RUN --data PATH [flags]";
    command->summary = "Prints a prediction for each row or picture, in their order.\n"
                       "Columns are matched by name, and the target may be there or not.";
    command->example = COMMAND " runs/penguins --data new.csv";
    command->flags = flags;
    command->user = &self;
    command->max_operands = 1;
    command->run = run;
}
