/* Permutation importance: how much worse the model does with one column shuffled. */
#include "data/evaluation/evaluator.h"

#include "base/integer.h"
#include "data/messages.h"

#include <stdlib.h>

enum {
    MOST_SHUFFLES = 10, /* of a column, in a table with few rows */
    /* A table with more columns than this gets fewer rows, but no fewer than a tenth. */
    MOST_COLUMNS_IN_FULL = 100
};

/* Each row is as likely to be kept, and the sample is always in a random order, so that its start
 * is a sample too. */
void keel_offer_rows(const keel_evaluator *self, keel_row_sample *sample, keel_tensor *rows,
                     const double *targets) {
    int64_t most = self->options.importance_rows;
    const char *row = most > 0 ? keel_data(keel_contiguous(rows)) : NULL;
    if (!row)
        return;
    sample->dtype = keel_tensor_dtype(rows);
    int64_t size = keel_size(rows, 1) * (int64_t)keel_dtype_size(sample->dtype);
    for (int64_t i = 0, count = keel_size(rows, 0); i < count; i++, row += size) {
        int64_t last = sample->offered++,
                place = (int64_t)(keel_mix_bits(keel_mix_bits(self->options.seed + 1) +
                                                (uint64_t)last) %
                                  (uint64_t)sample->offered);
        if (last < most) {
            if (!KEEL_RESERVE(self->memory, &sample->rows, (last + 1) * size) ||
                !KEEL_PUSH(self->memory, &sample->targets, 0))
                return;
            memmove(sample->rows.items + last * size, sample->rows.items + place * size,
                    (size_t)size);
            sample->targets.items[last] = sample->targets.items[place];
        }
        if (place < most) {
            memcpy(sample->rows.items + place * size, row, (size_t)size);
            sample->targets.items[place] = targets[i];
        }
    }
}

static double loss_on(const keel_evaluator *self, keel_tensor *rows, keel_tensor *targets) {
    keel_scorer *scorer = keel_new_scorer_for(self);
    keel_scorer_add(scorer, keel_predict(self->predictor, rows), targets, NULL);
    const keel_scores *scores = keel_scorer_scores(scorer);
    double loss = !scores ? 0 : scores->class_count > 0 ? scores->model->loss : scores->model->rmse;
    keel_scorer_free(scorer);
    return loss;
}

typedef struct ranked_column {
    int64_t column;
    double drop;
} ranked_column;

static int larger_drop_first(const void *first, const void *second) {
    const ranked_column *a = first, *b = second;
    if (a->drop != b->drop)
        return a->drop > b->drop ? -1 : 1;
    return (a->column > b->column) - (a->column < b->column);
}

/* All the values that come from a column move together, as if its cells had been shuffled. */
static void measure(keel_evaluator *self, const keel_row_sample *sample, ranked_column *ranked,
                    int64_t count) {
    keel_context *context = self->context;
    int64_t width = self->model->shape[0],
            budget = keel_smaller(self->options.importance_rows, INT32_MAX);
    budget = keel_larger(budget * MOST_COLUMNS_IN_FULL / keel_larger(count, MOST_COLUMNS_IN_FULL),
                         keel_divide_up(budget, 10));
    int64_t sampled = self->result.sampled_rows = keel_smaller(sample->targets.count, budget),
            shuffles = keel_smaller(budget / sampled, MOST_SHUFFLES);
    keel_tensor *rows = keel_from_data(context, sample->rows.items, sample->dtype,
                                       KEEL_SHAPE(sampled, width)),
                *targets = keel_from_data(context, sample->targets.items, KEEL_F64, 1, &sampled),
                *sources = keel_from_data(context, self->model->input_columns, KEEL_I64, 1, &width);
    double plain = loss_on(self, rows, targets);
    for (int64_t turn = 0; turn < shuffles; turn++) {
        keel_scope outer = keel_scope_begin(context);
        keel_tensor *shuffled = keel_index_select(
            rows, 0,
            keel_permutation(context, sampled, keel_mix_bits(self->options.seed) + (uint64_t)turn));
        for (int64_t i = 0;
             i < count && keel_tell_rows(self, "shuffle", turn * count + i, shuffles * count);
             i++) {
            keel_scope scope = keel_scope_begin(context);
            keel_tensor *moves = keel_eq(sources, keel_integer(context, ranked[i].column));
            ranked[i].drop += (loss_on(self, keel_where(moves, shuffled, rows), targets) - plain) /
                              (double)shuffles;
            keel_scope_end(scope);
        }
        keel_scope_end(outer);
    }
}

void keel_measure_importance(keel_evaluator *self, const keel_row_sample *sample) {
    const keel_predictor_info *model = self->model;
    ranked_column *ranked =
        sample->targets.count > 0 && keel_sound(self->memory)
            ? keel_allocate_zeroed(self->memory, (size_t)model->column_count, sizeof *ranked)
            : NULL;
    if (!ranked)
        return;
    int64_t count = 0;
    for (int64_t i = 0; i < model->shape[0]; i++)
        ranked[model->input_columns[i]].column = 1;
    for (int64_t column = 0; column < model->column_count; column++)
        if (ranked[column].column > 0)
            ranked[count++].column = column;
    measure(self, sample, ranked, count);
    qsort(ranked, (size_t)count, sizeof *ranked, larger_drop_first);
    for (int64_t i = 0; i < count && keel_sound(self->memory); i++)
        (void)(KEEL_PUSH(self->memory, &self->columns, model->column_names[ranked[i].column]) &&
               KEEL_PUSH(self->memory, &self->drops, ranked[i].drop));
    keel_free(self->memory, ranked);
    self->result.column_count = count;
    self->result.columns = self->columns.items;
    self->result.drops = self->drops.items;
}
