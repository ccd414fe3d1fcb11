/* Evaluating a predictor on a file: what all kinds of data share. */
#include "data/evaluation/evaluator.h"

#include "base/number.h"
#include "base/options.h"
#include "data/classes.h"
#include "data/messages.h"
#include "formats/run_files.h"

#include <inttypes.h>
#include <math.h>

static const keel_evaluation_options default_options = {.importance_rows = 2000};

void keel_evaluation_options_init(keel_evaluation_options *options, size_t size) {
    keel_options_init(options, size, &default_options, sizeof default_options);
}

static void clear_evaluator(keel_object *object) {
    keel_evaluator *self = (keel_evaluator *)object;
    keel_clear_mistakes(self);
    keel_object_release(self->scorer);
    keel_vocabulary_free(self->memory, &self->unknown_classes);
    keel_free(self->memory, self->class_names.items);
    keel_free(self->memory, self->columns.items);
    keel_free(self->memory, self->drops.items);
    keel_free(self->memory, self->lines.items);
    keel_free(self->memory, self->target.items);
    keel_object_release(self->predictor);
}

void keel_evaluation_free(const keel_evaluation *evaluation) {
    if (evaluation)
        keel_object_disown((char *)evaluation - offsetof(keel_evaluator, result));
}

const char *keel_column_of_kind(const json_t *description, const char *kind) {
    const json_t *columns = keel_described(description, "inputs", "columns");
    for (size_t i = 0; i < json_array_size(columns); i++)
        if (keel_json_text_is(json_array_get(columns, i), "kind", kind))
            return keel_json_text(json_array_get(columns, i), "name");
    return NULL;
}

keel_scorer *keel_new_scorer_for(const keel_evaluator *self) {
    keel_scorer_options options;
    keel_scorer_options_init(&options, sizeof options);
    options.class_count = self->model->class_count;
    options.output_count = self->model->output_count;
    double *prior = keel_read_prior(self->memory, self->data.description, options.output_count);
    options.prior = prior;
    keel_scorer *scorer = keel_scorer_new(self->context, &options);
    keel_free(self->memory, prior);
    return scorer;
}

bool keel_tell_rows(keel_evaluator *self, const char *task, int64_t done, int64_t total) {
    const keel_evaluation_options *options = &self->options;
    if (keel_sound(self->memory) && options->progress &&
        !options->progress(task, done, total, false, options->user))
        keel_set_errorf(self->context, KEEL_ERROR_INTERRUPTED, "%s: the evaluation was stopped",
                        self->path);
    return keel_sound(self->memory);
}

/* Data for a Hugging Face classifier often has the numbers of its labels, and not their names. */
static int64_t class_by_position(const keel_evaluator *self, const char *label) {
    const keel_predictor_info *model = self->model;
    int64_t position;
    if (json_object_get(self->data.description, "model") || !keel_parse_integer(label, &position) ||
        position < 0 || position >= model->class_count)
        return -1;
    for (int64_t i = 0; i < model->class_count; i++)
        if (!isnan(keel_label_value(model->class_names[i])))
            return -1;
    keel_add_note(self->memory, "%s: the label %s is taken for the model's class \"%s\"",
                  self->path, label, model->class_names[position]);
    return position;
}

/* Only a label that a row has becomes a class. `label_classes` holds that plus 1, or 0. */
static int64_t class_of(keel_evaluator *self, int64_t found) {
    if (found >= 0)
        return found;
    int64_t label = keel_unknown_label(found);
    if (!KEEL_RESERVE(self->memory, &self->label_classes, label + 1))
        return 0;
    int64_t *class = &self->label_classes.items[label];
    if (*class > 0)
        return *class - 1;
    const char *name = keel_vocabulary_text(&self->labels, label);
    int64_t position = class_by_position(self, name);
    if (position < 0)
        position = self->model->class_count +
                   keel_vocabulary_add(self->memory, &self->unknown_classes, keel_span_of(name));
    *class = position + 1;
    return position;
}

static void check_finite(const keel_evaluator *self, const keel_scored_batch *batch) {
    const double *values = keel_data(batch->predictions);
    for (int64_t i = 0, count = values ? keel_numel(batch->predictions) : 0; i < count; i++) {
        if (isfinite(values[i]))
            continue;
        int64_t row = i / self->model->output_count;
        (void)KEEL_BAD_DATA(self->memory, "%s: the prediction for %s %" PRId64 " is not finite",
                            self->path, batch->lines ? "line" : self->result.unit,
                            batch->lines ? batch->lines[row] : self->lines.count + row + 1);
        return;
    }
}

bool keel_score_batch(keel_evaluator *self, const keel_scored_batch *given) {
    keel_context *context = self->context;
    keel_scope scope = keel_scope_begin(context);
    keel_scored_batch batch = *given;
    batch.predictions =
        keel_contiguous(keel_cast(keel_to_device(given->predictions, "cpu"), KEEL_F64));
    bool classifies = self->model->class_count > 0;
    int64_t rows = batch.predictions ? keel_size(batch.predictions, 0) : 0;
    for (int64_t row = 0; classifies && row < rows && keel_sound(self->memory); row++)
        batch.targets[row] = (double)class_of(self, (int64_t)batch.targets[row]);
    check_finite(self, &batch);
    if (keel_scorer_add(
            self->scorer, batch.predictions,
            keel_from_data(context, batch.targets, KEEL_F64,
                           KEEL_SHAPE(rows, classifies ? 1 : self->model->output_count)),
            batch.answers ? keel_from_data(context, batch.answers, KEEL_I64, 1, &rows) : NULL))
        keel_keep_mistakes(self, &batch);
    for (int64_t row = 0; row < rows && keel_sound(self->memory); row++)
        (void)KEEL_PUSH(self->memory, &self->lines, batch.lines ? batch.lines[row] : 0);
    keel_scope_end(scope);
    return keel_tell_rows(self, self->result.unit, self->lines.count, self->total);
}

bool keel_refuse_columns(const keel_evaluator *self) {
    const keel_dataset_options *options = &self->data.options;
    const char *flag = options->target  ? "--target"
                       : options->text  ? "--text"
                       : options->paths ? "--paths"
                                        : NULL;
    return !flag ? keel_sound(self->memory)
                 : KEEL_BAD_DATA(self->memory, "%s: is not read as a table, so %s does not apply",
                                 self->path, flag);
}

/* A Hugging Face folder has no description, and its config names the classes. */
static void describe_training_data(keel_evaluator *self) {
    keel_dataset *data = &self->data;
    const keel_predictor_info *model = self->model;
    data->context = self->context;
    data->memory = self->memory;
    data->path = "the training data";
    data->description = keel_read_description(self->memory, self->predictor);
    data->options.test = self->path;
    data->options.run_format = model->format_version;
    data->decoding =
        (keel_decoding){.encoding = data->options.encoding, .sheet = data->options.sheet};
    keel_recall_decoding(data->description, model->format_version, &data->decoding);
    data->regressed_values = model->class_count > 0 ? 0 : model->output_count;
    data->unknown_labels = &self->labels;
    if (!data->description || json_object_get(data->description, "outputs"))
        return;
    json_t *classes = model->class_count > 0 ? json_array() : NULL;
    for (int64_t i = 0; i < model->class_count; i++)
        keel_json_push(self->memory->error, classes, keel_json_string(model->class_names[i]));
    keel_json_set(self->memory->error, data->description, "outputs",
                  json_pack("{so*}", "classes", classes));
}

static bool check_model(keel_context *context, const keel_predictor_info *model) {
    const keel_encoder_info *encoder = keel_encoder_describe(model->encoder);
    const char *cause = NULL;
    if (!encoder && model->rank == 0 && strcmp(model->architecture, "memnn") != 0 &&
        strcmp(model->architecture, "tagger") != 0)
        cause = "generates, and does not predict";
    else if (encoder && encoder->head == KEEL_HEAD_NONE)
        cause = "has no head that gives classes, values or tags";
    else if (encoder && (encoder->head == KEEL_HEAD_LABELS ||
                         (encoder->head == KEEL_HEAD_VALUES && model->output_count > 1)))
        cause = "gives several labels or values for a row, and a file has only one target";
    return !cause || keel_set_errorf(context, KEEL_ERROR_STATE,
                                     "the model cannot be evaluated: it %s", cause);
}

static void read_and_score(keel_evaluator *self) {
    const keel_encoder_info *encoder = keel_encoder_describe(self->model->encoder);
    const char *architecture = self->model->architecture;
    keel_dataset *data = &self->data;
    bool tags = encoder ? encoder->head == KEEL_HEAD_TAGS : strcmp(architecture, "tagger") == 0;
    const keel_data_reader *reader = data->reader =
        tags      ? &keel_sentence_reader
        : encoder ? (encoder->picture_rules ? &keel_picture_reader : &keel_labelled_text_reader)
        : strcmp(architecture, "memnn") == 0
            ? &keel_story_reader
            : keel_find_reader_for(self->memory, data->description, self->path, data->options.kind);
    keel_dataset given = {
        .memory = self->memory, .path = self->path, .reader = reader, .options = data->options};
    if (!reader || !keel_find_reader(self->memory, self->path, reader->kind) ||
        !keel_check_options_apply(&given))
        return;
    if (tags)
        keel_evaluate_sentences(self);
    else if (encoder)
        (encoder->picture_rules ? keel_evaluate_pictures : keel_evaluate_texts)(self);
    else if (reader == &keel_story_reader)
        keel_evaluate_stories(self);
    else if (reader == &keel_table_reader)
        keel_evaluate_table(self);
    else
        keel_evaluate_arrays(self, reader);
}

static void name_classes(keel_evaluator *self, const keel_scores *scores) {
    int64_t known = scores->known_count, unknown_rows = 0;
    for (int64_t i = 0; i < scores->class_count; i++) {
        unknown_rows += i < known ? 0 : scores->counts[i];
        if (!KEEL_PUSH(self->memory, &self->class_names,
                       i < known ? self->model->class_names[i]
                                 : keel_vocabulary_text(&self->unknown_classes, i - known)))
            return;
    }
    const char *const *names = self->result.class_names = self->class_names.items;
    if (unknown_rows == scores->rows)
        (void)KEEL_BAD_DATA(self->memory,
                            "%s: no %s has one of the model's classes: it has such as \"%.100s\", "
                            "and the model such as \"%.100s\"",
                            self->path, self->result.unit, names[known], names[0]);
    if (unknown_rows > 0)
        keel_add_note(self->memory,
                      "%s: %" PRId64 " of %" PRId64 " %ss have a class that the training data "
                      "lacks, such as \"%.100s\", and count as wrong",
                      self->path, unknown_rows, scores->rows, self->result.unit, names[known]);
}

static void evaluate(keel_evaluator *self) {
    keel_evaluation *result = &self->result;
    describe_training_data(self);
    self->scorer = keel_take_over(keel_new_scorer_for(self));
    if (keel_sound(self->memory))
        read_and_score(self);
    if (self->options.progress)
        self->options.progress(result->unit, self->lines.count, self->total, true,
                               self->options.user);
    result->scores = keel_scorer_scores(self->scorer);
    if (result->scores && result->scores->class_count > 0)
        name_classes(self, result->scores);
    keel_list_mistakes(self);
    result->lines = self->lines.items;
    result->target = self->target.items;
    json_decref(self->data.description);
    keel_vocabulary_free(self->memory, &self->labels);
    keel_free(self->memory, self->label_classes.items);
}

const keel_evaluation *keel_evaluate_file(keel_predictor *predictor, const char *path,
                                          const keel_evaluation_options *given) {
    const keel_predictor_info *model = keel_predictor_describe(predictor);
    keel_context *context = model ? keel_module_context(model->module) : NULL;
    keel_evaluation_options options = default_options;
    keel_dataset_options reading;
    if (!model || !keel_options_read(keel_context_memory(context)->error, "keel_evaluation_options",
                                     &options, sizeof options, given))
        return NULL;
    if (!path || options.importance_rows < 0 || options.mistakes < 0)
        keel_set_errorf(context, KEEL_ERROR_ARGUMENT, "evaluate_file: %s",
                        path ? "`importance_rows` or `mistakes` is negative" : "the path is NULL");
    keel_evaluator *self =
        keel_read_dataset_options(context, options.reading, &reading) && check_model(context, model)
            ? keel_object_new(context, sizeof *self, clear_evaluator)
            : NULL;
    if (!self)
        return NULL;
    keel_object_hold(predictor);
    self->context = context;
    self->memory = keel_context_memory(context);
    self->predictor = predictor;
    self->model = model;
    self->path = path;
    self->options = options;
    self->data.options = reading;
    self->least_badness = -INFINITY;
    self->result.unit = "row";

    keel_scope scope = keel_scope_begin(context);
    const char *device = keel_set_default_device(context, "cpu");
    evaluate(self);
    keel_set_default_device(context, device);
    keel_scope_end(scope);
    if (keel_ok(context))
        return &self->result;
    keel_object_disown(self);
    return NULL;
}
