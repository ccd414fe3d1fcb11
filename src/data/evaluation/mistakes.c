/* Keeping the worst mistakes as the rows go by, with what the model was given. */
#include "data/evaluation/evaluator.h"

#include "data/messages.h"

#include <math.h>
#include <stdlib.h>

enum {
    SHORTEST_SIDE = 4,
    MOST_PIXELS = 1 << 20
};

static void clear_mistake(keel_kept_mistake *mistake) {
    keel_free(mistake->memory, mistake->file.items);
    keel_free(mistake->memory, mistake->characters.items);
    keel_free(mistake->memory, mistake->strings);
    keel_free(mistake->memory, mistake->pixels);
}

void keel_clear_mistakes(keel_evaluator *self) {
    for (int64_t i = 0; i < self->mistakes.count; i++)
        clear_mistake(&self->mistakes.items[i]);
    keel_free(self->memory, self->mistakes.items);
    keel_free(self->memory, self->worst.items);
}

static int worse_first(const void *first, const void *second) {
    const keel_kept_mistake *a = first, *b = second;
    if (a->badness != b->badness)
        return a->badness > b->badness ? -1 : 1;
    return (a->shown.row > b->shown.row) - (a->shown.row < b->shown.row);
}

static void keep_worst(keel_evaluator *self) {
    if (self->mistakes.count == 0)
        return;
    qsort(self->mistakes.items, (size_t)self->mistakes.count, sizeof *self->mistakes.items,
          worse_first);
    while (self->mistakes.count > self->options.mistakes)
        clear_mistake(&self->mistakes.items[--self->mistakes.count]);
    self->least_badness = self->mistakes.items[self->mistakes.count - 1].badness;
}

/* Minus infinity for a row that is right. */
static double badness_of(const keel_predictor_info *model, const keel_scored_batch *batch,
                         const double *predicted, int64_t row) {
    if (model->class_count == 0) {
        double error = 0;
        for (int64_t i = 0; i < model->output_count; i++)
            error += fabs(predicted[i] - batch->targets[row * model->output_count + i]);
        return error > 0 ? error : -INFINITY;
    }
    int64_t class = (int64_t)batch->targets[row], answer = batch->answers ? batch->answers[row] : 0;
    for (int64_t i = 1; !batch->answers && i < model->class_count; i++)
        answer = predicted[i] > predicted[answer] ? i : answer;
    return answer == class ? -INFINITY : class < model->class_count ? -predicted[class] : 0;
}

/* It sorts whenever it has twice as many as are wanted, so a row costs little on average. */
void keel_keep_mistakes(keel_evaluator *self, const keel_scored_batch *batch) {
    const double *predicted = self->options.mistakes > 0 ? keel_data(batch->predictions) : NULL;
    for (int64_t row = 0, rows = keel_size(batch->predictions, 0); predicted && row < rows;
         row++, predicted += self->model->output_count) {
        keel_kept_mistake mistake = {
            .shown = {.row = self->lines.count + row, .line = batch->lines ? batch->lines[row] : 0},
            .memory = self->memory,
            .badness = badness_of(self->model, batch, predicted, row)};
        if (mistake.badness <= self->least_badness)
            continue;
        if (!KEEL_PUSH(self->memory, &self->mistakes, mistake))
            return;
        batch->show(batch->user, row, &self->mistakes.items[self->mistakes.count - 1]);
        if (self->mistakes.count / 2 >= self->options.mistakes)
            keep_worst(self);
    }
}

static bool point_to_contents(keel_kept_mistake *mistake) {
    keel_mistake *shown = &mistake->shown;
    shown->file = mistake->file.items;
    shown->pixels = mistake->pixels;
    int64_t paired = 2 * shown->cell_count, count = paired + shown->word_count;
    if (count == 0)
        return true;
    const char **strings = mistake->strings =
        keel_allocate_zeroed(mistake->memory, (size_t)count, sizeof *strings);
    if (!strings)
        return false;
    const char *text = mistake->characters.items;
    for (int64_t i = 0; i < count; i++, text += strlen(text) + 1)
        strings[i < paired ? i % 2 * shown->cell_count + i / 2 : i] = text;
    shown->names = strings;
    shown->cells = strings + shown->cell_count;
    shown->words = strings + paired;
    return true;
}

void keel_list_mistakes(keel_evaluator *self) {
    keep_worst(self);
    for (int64_t i = 0; i < self->mistakes.count && keel_sound(self->memory); i++)
        if (point_to_contents(&self->mistakes.items[i]))
            (void)KEEL_PUSH(self->memory, &self->worst, &self->mistakes.items[i].shown);
    self->result.mistake_count = self->worst.count;
    self->result.mistakes = self->worst.items;
}

void keel_show_file(keel_kept_mistake *mistake, const char *path) {
    keel_text_add(mistake->memory, &mistake->file, path, strlen(path));
}

void keel_show_cell(keel_kept_mistake *mistake, const char *name, const char *text) {
    mistake->shown.cell_count +=
        keel_text_add(mistake->memory, &mistake->characters, name, strlen(name) + 1) &&
        keel_text_add(mistake->memory, &mistake->characters, text, strlen(text) + 1);
}

void keel_show_word(keel_kept_mistake *mistake, const char *word) {
    mistake->shown.word_count +=
        keel_text_add(mistake->memory, &mistake->characters, word, strlen(word) + 1);
}

/* Values that are no bytes are spread from black to white. */
void keel_show_picture(keel_kept_mistake *mistake, keel_tensor *row) {
    int rank = keel_rank(row);
    if (rank < 2 || rank > 3)
        return;
    int64_t height = keel_size(row, 0), width = keel_size(row, 1),
            channels = rank == 3 ? keel_size(row, 2) : 1, count = keel_numel(row);
    if (height < SHORTEST_SIDE || width < SHORTEST_SIDE || height * width > MOST_PIXELS ||
        (channels != 1 && channels != 3))
        return;
    keel_scope scope = keel_scope_begin(keel_tensor_context(row));
    if (keel_tensor_dtype(row) != KEEL_U8) {
        row = keel_cast(row, KEEL_F64);
        double least = keel_item(keel_min(row, KEEL_ALL_AXES, false)),
               range = keel_item(keel_max(row, KEEL_ALL_AXES, false)) - least;
        row = keel_add_scalar(
            keel_mul_scalar(keel_sub_scalar(row, least), range > 0 ? UINT8_MAX / range : 0), 0.5);
    }
    mistake->pixels = keel_allocate(mistake->memory, (size_t)count);
    if (mistake->pixels)
        keel_read(row, mistake->pixels, KEEL_U8, count);
    keel_scope_end(scope);
    mistake->shown.height = height;
    mistake->shown.width = width;
    mistake->shown.channels = channels;
}
