/* Scoring the predictions that an evaluation reports, over all ranks. */
#include "runs/metrics.h"
#include "train/trainer.h"

#include <math.h>

enum {
    LEFT_OUT = -1
};

bool keel_trainer_keep_scores(keel_trainer *trainer, const keel_scorer_options *options) {
    keel_scorer *scorer = keel_scorer_new(keel_usable_trainer(trainer), options);
    if (!scorer)
        return false;
    keel_object_release(trainer->scorer);
    trainer->scorer = keel_object_take(scorer);
    for (int phase = 0; phase < trainer->phase_count; phase++)
        keel_step_recheck(trainer->phases[phase].duties[KEEL_ROLE_EVALUATE].step);
    return true;
}

void keel_begin_scores(keel_trainer *trainer) {
    trainer->has_spoiled_scores = false;
    if (trainer->scorer)
        keel_empty_scorer(trainer->scorer);
}

static keel_tensor *own_copy(keel_tensor *tensor) {
    return keel_clone(keel_cast(keel_to_device(tensor, "cpu"), KEEL_F64));
}

/* Moves the rows that count to the front, and gives their number. */
static int64_t keep_counted(double *probabilities, double *classes, int64_t rows, int64_t known) {
    int64_t kept = 0;
    for (int64_t row = 0; row < rows; row++) {
        if (classes[row] == LEFT_OUT)
            continue;
        memmove(probabilities + kept * known, probabilities + row * known,
                (size_t)known * sizeof *probabilities);
        classes[kept++] = classes[row] < 0 ? (double)known : classes[row];
    }
    return kept;
}

/* A model that has diverged is for the loss to tell of, and no error here. */
void keel_take_scored_rows(keel_trainer *trainer, keel_tensor *predictions, keel_tensor *targets) {
    if (!predictions || trainer->has_spoiled_scores)
        return;
    keel_scope scope = keel_scope_begin(trainer->object.context);
    predictions = own_copy(predictions);
    targets = own_copy(targets);
    double *predicted = (double *)keel_data(predictions), *wanted = (double *)keel_data(targets);
    int64_t rows = keel_numel(targets), known = trainer->scorer->scores.known_count;
    if (predicted && wanted && known > 0 && keel_numel(predictions) == rows * known) {
        rows = keep_counted(predicted, wanted, rows, known);
        predictions = keel_slice(keel_reshape(predictions, KEEL_SHAPE(-1, known)), 0, 0, rows, 1);
        targets = keel_slice(keel_reshape(targets, KEEL_SHAPE(-1)), 0, 0, rows, 1);
    }
    for (int64_t i = 0, count = keel_numel(predictions); predicted && i < count; i++)
        trainer->has_spoiled_scores |= !isfinite(predicted[i]);
    for (int64_t i = 0, count = keel_numel(targets); wanted && i < count; i++)
        trainer->has_spoiled_scores |= !isfinite(wanted[i]);
    if (!trainer->has_spoiled_scores)
        keel_scorer_add(trainer->scorer, predictions, targets, NULL);
    keel_scope_end(scope);
}

/* Each rank tells how many rows it has, or -1, and pads them to the most. */
static void gather_rows(keel_trainer *trainer) {
    keel_context *context = trainer->object.context;
    keel_scorer *scorer = trainer->scorer;
    int64_t own = trainer->has_spoiled_scores ? -1 : scorer->scores.rows, most = 0,
            ranks = keel_rank_count(context);
    const int64_t *counts =
        keel_data(keel_all_gather(keel_from_data(context, &own, KEEL_I64, KEEL_SCALAR_SHAPE)));
    for (int64_t rank = 0; counts && rank < ranks; rank++) {
        trainer->has_spoiled_scores |= counts[rank] < 0;
        most = keel_larger(most, counts[rank]);
    }
    if (most == 0 || trainer->has_spoiled_scores)
        return;
    keel_tensor *all =
        keel_all_gather(keel_pad(keel_pack_scored_rows(scorer), 0, 0, most - own, 0));
    const double *packed = keel_data(all);
    keel_empty_scorer(scorer);
    for (int64_t rank = 0; packed && rank < ranks; rank++)
        keel_add_packed_rows(scorer, packed + rank * most * keel_size(all, 2), counts[rank]);
}

void keel_end_scores(keel_trainer *trainer) {
    keel_context *context = trainer->object.context;
    if (trainer->scorer && keel_rank_count(context) > 1 && keel_usable(context)) {
        const char *device = keel_set_default_device(context, "cpu");
        gather_rows(trainer);
        keel_set_default_device(context, device);
    }
    trainer->has_spoiled_scores |= !keel_usable(context);
}

const keel_scores *keel_trainer_scores(keel_trainer *trainer) {
    return trainer && trainer->scorer && trainer->scorer->scores.rows > 0 &&
                   !trainer->has_spoiled_scores
               ? keel_scorer_scores(trainer->scorer)
               : NULL;
}
