/* Evaluating an encoder on labelled texts or pictures, from a table or a folder for each class. */
#include "data/evaluation/evaluator.h"

#include "base/integer.h"
#include "data/images/path_table.h"
#include "data/messages.h"
#include "data/table/string_table.h"
#include "data/text/text_folders.h"
#include "os/lookup.h"

#include <inttypes.h>

enum {
    ROWS_AT_ONCE = 256,
    PICTURES_AT_ONCE = 64
};

typedef struct scored_rows {
    keel_evaluator *evaluator;
    keel_labelled_rows rows;
    keel_picture_stream *stream; /* or NULL for texts */
    int64_t first, cut; /* the row that this batch starts with; the texts so far that were */
    keel_tensor *pictures;
} scored_rows;

static void show(const void *user, int64_t row, keel_kept_mistake *mistake) {
    const scored_rows *self = user;
    const keel_labelled_row *labelled = &self->rows.rows.items[self->first + row];
    if (self->stream) {
        keel_show_file(mistake, keel_image_path(&self->stream->list,
                                                self->stream->files.items[self->first + row]));
        keel_show_picture(mistake, keel_select(self->pictures, 0, row));
        return;
    }
    if (labelled->line == 0)
        keel_show_file(mistake, keel_vocabulary_text(&self->rows.sources, labelled->source));
    for (int64_t i = 0; i < self->rows.input_count; i++)
        keel_show_cell(mistake, i == 0 ? "text" : "second text",
                       keel_input_of(&self->rows, self->first + row, i));
}

static keel_tensor *predict(scored_rows *self, int64_t count) {
    keel_predictor *predictor = self->evaluator->predictor;
    int64_t numbers[ROWS_AT_ONCE];
    const char *texts[KEEL_MOST_INPUTS][ROWS_AT_ONCE];
    for (int64_t i = 0; i < count; i++) {
        numbers[i] = self->first + i;
        for (int64_t input = 0; input < self->rows.input_count; input++)
            texts[input][i] = keel_input_of(&self->rows, numbers[i], input);
    }
    if (!self->stream)
        return keel_predict_texts(predictor, count, texts[0],
                                  self->rows.input_count > 1 ? texts[1] : NULL, &self->cut);
    self->pictures = keel_fetch_pictures(self->stream, count, numbers, 0, 0);
    return keel_predict(predictor, self->pictures);
}

static void score_rows(scored_rows *self) {
    keel_evaluator *evaluator = self->evaluator;
    int64_t total = evaluator->total = self->rows.rows.count, lines[ROWS_AT_ONCE] = {0};
    double targets[ROWS_AT_ONCE];
    evaluator->result.skipped = self->rows.skipped;
    while (self->first < total && keel_sound(evaluator->memory)) {
        int64_t count =
            keel_smaller(total - self->first, self->stream ? PICTURES_AT_ONCE : ROWS_AT_ONCE);
        for (int64_t i = 0; i < count; i++) {
            targets[i] = self->rows.rows.items[self->first + i].target;
            lines[i] = self->rows.rows.items[self->first + i].line;
        }
        keel_scope scope = keel_scope_begin(evaluator->context);
        keel_score_batch(evaluator, &(keel_scored_batch){.predictions = predict(self, count),
                                                         .targets = targets,
                                                         .lines = lines[0] > 0 ? lines : NULL,
                                                         .show = show,
                                                         .user = self});
        keel_scope_end(scope);
        self->first += count;
    }
}

/* Once a flag names a column, the table is read by names alone: the flags', and else training's. */
static void choose_columns(keel_evaluator *evaluator, const char **inputs, keel_text *trained) {
    keel_dataset *data = &evaluator->data;
    const char *target = keel_column_of_kind(data->description, "target"),
               *first = keel_column_of_kind(data->description, "input"),
               *second = keel_column_of_kind(data->description, "second input");
    bool is_named = *inputs || data->options.target;
    if (data->options.target || target)
        keel_text_append(evaluator->memory, &evaluator->target, "%s",
                         data->options.target ? data->options.target : target);
    if (!is_named || !first)
        return;
    if (!*inputs && keel_text_append(evaluator->memory, trained, "%s%s%s", first, second ? "," : "",
                                     second ? second : ""))
        *inputs = trained->items;
    data->options.target = evaluator->target.items;
    json_object_del(json_object_get(data->description, "inputs"), "columns");
}

void keel_evaluate_texts(keel_evaluator *evaluator) {
    keel_dataset *data = &evaluator->data;
    scored_rows self = {.evaluator = evaluator, .rows = {.memory = evaluator->memory}};
    keel_input_rule rule = {
        .noun = "text", .choose = keel_choose_texts, .named = data->options.text};
    keel_text trained = {0};
    keel_path path = keel_find_labelled_split(data, KEEL_SPLIT_TEST);
    evaluator->result.unit = "text";
    self.rows.input_count =
        json_integer_value(keel_described(data->description, "inputs", "texts"));
    if (keel_sound(data->memory) && keel_finds_folder(data->memory, path.text)) {
        if (keel_refuse_columns(evaluator))
            keel_read_labelled_folder(data, path.text, &self.rows);
    } else if (keel_sound(data->memory)) {
        choose_columns(evaluator, &rule.named, &trained);
        keel_read_labelled_table(data, path.text, &rule, &self.rows);
    }
    score_rows(&self);
    if (self.cut > 0)
        keel_add_note(data->memory,
                      "%s: cut %" PRId64 " of %" PRId64 " texts to %" PRId64 " tokens", path.text,
                      self.cut, evaluator->total,
                      keel_encoder_describe(evaluator->model->encoder)->max_length);
    keel_labelled_rows_clear(&self.rows);
    keel_free(data->memory, trained.items);
}

void keel_evaluate_pictures(keel_evaluator *evaluator) {
    keel_dataset *data = &evaluator->data;
    scored_rows self = {.evaluator = evaluator,
                        .rows = {.memory = evaluator->memory, .input_count = 1},
                        .stream = keel_picture_stream_new(evaluator->context)};
    if (!self.stream)
        return;
    keel_text trained = {0};
    evaluator->result.unit = "picture";
    self.stream->rules = *keel_encoder_describe(evaluator->model->encoder)->picture_rules;
    keel_path path = keel_find_labelled_split(data, KEEL_SPLIT_TEST);
    if (keel_finds_folder(data->memory, path.text))
        keel_refuse_columns(evaluator);
    else
        choose_columns(evaluator, &data->options.paths, &trained);
    if (keel_read_test_pictures(data, self.stream, &self.rows) && keel_check_stream(self.stream))
        score_rows(&self);
    data->options.paths = NULL;
    keel_labelled_rows_clear(&self.rows);
    keel_picture_stream_release(self.stream);
    keel_free(data->memory, trained.items);
}
