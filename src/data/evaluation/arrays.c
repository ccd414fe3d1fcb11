/* Evaluating on what a reader gives as a loader: arrays, small images and stories. */
#include "data/evaluation/evaluator.h"

#include "data/messages.h"
#include "data/text/stories.h"

enum {
    ROWS_AT_ONCE = 1024
};

typedef struct scored_arrays {
    keel_evaluator *evaluator;
    keel_vocabulary files; /* by row, if they are images */
    keel_line_list lines;  /* by row, if they are questions */
    int64_t first;         /* the row that this batch starts with */
    keel_tensor *inputs;
} scored_arrays;

static void show_array(const void *user, int64_t row, keel_kept_mistake *mistake) {
    const scored_arrays *self = user;
    if (keel_vocabulary_count(&self->files) > 0)
        keel_show_file(mistake, keel_vocabulary_text(&self->files, self->first + row));
    keel_show_picture(mistake, keel_select(self->inputs, 0, row));
}

static void add_sentence(const scored_arrays *self, const int32_t *words, const char *mark,
                         keel_text *text) {
    const keel_evaluator *evaluator = self->evaluator;
    int64_t count = 0;
    for (; count < keel_size(self->inputs, 2) && words[count] >= 0; count++)
        keel_text_append(evaluator->memory, text, "%s%s", text->count > 0 ? " " : "",
                         evaluator->model->class_names[words[count]]);
    keel_text_append(evaluator->memory, text, "%s", count > 0 ? mark : "");
}

/* A row has the question, and then the story from its end back. */
static void show_story(const void *user, int64_t row, keel_kept_mistake *mistake) {
    const scored_arrays *self = user;
    const int32_t *words = keel_data(keel_contiguous(keel_select(self->inputs, 0, row)));
    keel_text story = {0}, question = {0};
    for (int64_t slot = keel_size(self->inputs, 1) - 1; words && slot >= 0; slot--)
        add_sentence(self, words + slot * keel_size(self->inputs, 2), slot > 0 ? "." : "?",
                     slot > 0 ? &story : &question);
    if (keel_sound(mistake->memory)) {
        keel_show_cell(mistake, "story", story.items);
        keel_show_cell(mistake, "question", question.items);
    }
    keel_free(mistake->memory, story.items);
    keel_free(mistake->memory, question.items);
}

static void score_rows(scored_arrays *self, keel_loader *all) {
    keel_evaluator *evaluator = self->evaluator;
    keel_loader *loader = keel_loader_in_order(all, NULL, ROWS_AT_ONCE);
    evaluator->total = keel_loader_row_count(loader);
    for (keel_tensor *batch[2]; keel_loader_next(loader, batch);) {
        keel_scope scope = keel_scope_begin(evaluator->context);
        self->inputs = batch[0];
        keel_score_batch(
            evaluator,
            &(keel_scored_batch){
                .predictions = keel_predict(evaluator->predictor, batch[0]),
                .targets = (double *)keel_data(keel_clone(keel_cast(batch[1], KEEL_F64))),
                .lines = self->lines.items ? self->lines.items + self->first : NULL,
                .show = self->lines.items ? show_story : show_array,
                .user = self});
        self->first += keel_size(batch[0], 0);
        keel_scope_end(scope);
    }
    keel_loader_free(loader);
    keel_loader_free(all);
    keel_vocabulary_free(evaluator->memory, &self->files);
    keel_free(evaluator->memory, self->lines.items);
}

void keel_evaluate_arrays(keel_evaluator *evaluator, const keel_data_reader *reader) {
    scored_arrays self = {.evaluator = evaluator};
    bool are_images = reader == &keel_image_reader;
    if (!reader->load_more || (are_images && evaluator->model->class_count == 0)) {
        (void)KEEL_BAD_DATA(evaluator->memory,
                            "%s: is read as %s, which have no such targets as %s", evaluator->path,
                            reader->name, evaluator->data.path);
        return;
    }
    if (!keel_refuse_columns(evaluator))
        return;
    evaluator->result.unit = are_images ? "picture" : "row";
    evaluator->data.image_files = &self.files;
    keel_loader *all = reader->load_more(&evaluator->data, evaluator->path, KEEL_FOR_TEST);
    evaluator->data.image_files = NULL;
    score_rows(&self, all);
}

void keel_evaluate_stories(keel_evaluator *evaluator) {
    scored_arrays self = {.evaluator = evaluator};
    evaluator->result.unit = "question";
    score_rows(&self, keel_load_scored_stories(&evaluator->data, evaluator->path, &self.lines));
}
