/* Gathering predictions and their targets. */
#include "runs/metrics.h"

#include "base/integer.h"
#include "base/options.h"
#include "tensor/tensor.h"

#include <keel/keel.h>

#include <math.h>

static const keel_scorer_options default_options = {.output_count = 1};

void keel_scorer_options_init(keel_scorer_options *options, size_t size) {
    keel_options_init(options, size, &default_options, sizeof default_options);
}

static void clear_scorer(keel_object *object) {
    keel_scorer *self = (keel_scorer *)object;
    void *blocks[] = {self->prior,
                      self->classes.items,
                      self->answers.items,
                      self->confidences.items,
                      self->likelihoods.items,
                      self->positives.items,
                      self->targets.items,
                      self->predictions.items,
                      self->tallies.items,
                      self->ratios.items};
    for (int i = 0; i < KEEL_COUNT(blocks); i++)
        keel_free(self->memory, blocks[i]);
}

static bool is_sound_prior(const keel_scorer_options *options, int64_t width) {
    double total = 0;
    for (int64_t i = 0; i < width; i++) {
        if (!isfinite(options->prior[i]) || (options->class_count > 0 && options->prior[i] < 0))
            return false;
        total += options->prior[i];
    }
    return options->class_count == 0 || (total > 0 && isfinite(total));
}

keel_scorer *keel_scorer_new(keel_context *context, const keel_scorer_options *given) {
    keel_scorer_options options = default_options;
    if (!keel_usable(context) ||
        !keel_options_read(&context->error, "keel_scorer_options", &options, sizeof options, given))
        return NULL;
    int64_t width = options.class_count != 0 ? options.class_count : options.output_count;
    if (width < 1 || width > INT32_MAX)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                         "scorer_new: cannot score %" PRId64 " classes or values", width);
    if (options.prior && !is_sound_prior(&options, width))
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                         "scorer_new: the prior needs finite means, or counts that are not "
                         "negative and not all 0");
    keel_scorer *self = keel_object_new(context, sizeof *self, clear_scorer);
    if (!self)
        return NULL;
    self->memory = &context->memory;
    self->scores = (keel_scores){.model = &self->model,
                                 .baseline = &self->baseline,
                                 .has_prior = options.prior != NULL,
                                 .baseline_class = -1,
                                 .class_count = options.class_count,
                                 .known_count = options.class_count,
                                 .output_count = options.class_count > 0 ? 0 : width};
    if (!options.prior)
        return self;
    self->prior = keel_allocate_zeroed(self->memory, (size_t)width, sizeof *self->prior);
    if (!self->prior) {
        keel_scorer_free(self);
        return NULL;
    }
    memcpy(self->prior, options.prior, (size_t)width * sizeof *self->prior);
    return self;
}

void keel_scorer_free(keel_scorer *scorer) {
    keel_object_disown(scorer);
}

/* Gives NULL after an error, and for no rows. */
static const double *read_rows(keel_context *context, const char *name, keel_tensor *tensor,
                               int64_t rows, int64_t width) {
    if (keel_tensor_context(tensor) != context)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                         "scorer_add: the %s are NULL, or belong to another context", name);
    int rank = keel_rank(tensor);
    if (rank < 1 || rank > 2 || keel_size(tensor, 0) != rows ||
        (rank == 2 ? keel_size(tensor, 1) : 1) != width)
        return KEEL_FAIL(context, KEEL_ERROR_SHAPE,
                         "scorer_add: the %s must be [%" PRId64 ", %" PRId64 "], not %s", name,
                         rows, width, KEEL_SHOW(&tensor->view.shape));
    const double *values =
        rows > 0 ? keel_data(keel_contiguous(keel_cast(keel_to_device(tensor, "cpu"), KEEL_F64)))
                 : NULL;
    for (int64_t i = 0; values && i < rows * width; i++)
        if (!isfinite(values[i]))
            return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                             "scorer_add: the %s have %g in row %" PRId64, name, values[i],
                             i / width);
    return values;
}

static bool check_classes(keel_context *context, const double *classes, int64_t rows,
                          int64_t limit) {
    for (int64_t row = 0; classes && row < rows; row++)
        if (classes[row] < 0 || classes[row] >= (double)limit ||
            classes[row] != floor(classes[row]))
            return KEEL_REFUSE(context, KEEL_ERROR_INDEX,
                               "scorer_add: %.17g in row %" PRId64 " is no class", classes[row],
                               row);
    return true;
}

/* All that is kept of a row with a class. */
typedef struct class_row {
    double class, answer, confidence, likelihood, positive;
} class_row;

static bool reserve_classes(keel_scorer *self, int64_t rows) {
    int64_t end = self->scores.rows + rows;
    return KEEL_RESERVE(self->memory, &self->classes, end) &&
           KEEL_RESERVE(self->memory, &self->answers, end) &&
           KEEL_RESERVE(self->memory, &self->confidences, end) &&
           KEEL_RESERVE(self->memory, &self->likelihoods, end) &&
           (self->scores.known_count != 2 || KEEL_RESERVE(self->memory, &self->positives, end));
}

static void add_class_row(keel_scorer *self, class_row added) {
    int64_t row = self->scores.rows++;
    self->classes.items[row] = (int64_t)added.class;
    self->answers.items[row] = (int64_t)added.answer;
    self->confidences.items[row] = added.confidence;
    self->likelihoods.items[row] = added.likelihood;
    if (self->positives.items)
        self->positives.items[row] = added.positive;
    self->scores.class_count = keel_larger(self->scores.class_count, (int64_t)added.class + 1);
}

static bool add_classes(keel_scorer *self, int64_t rows, const double *probabilities,
                        const double *targets, const double *answers) {
    int64_t known = self->scores.known_count;
    if (!check_classes(self->object.context, targets, rows, INT32_MAX) ||
        !check_classes(self->object.context, answers, rows, known) || !reserve_classes(self, rows))
        return false;
    for (int64_t row = 0; row < rows; row++, probabilities += known) {
        int64_t target = (int64_t)targets[row], answer = answers ? (int64_t)answers[row] : 0;
        for (int64_t i = 1; !answers && i < known; i++)
            answer = probabilities[i] > probabilities[answer] ? i : answer;
        add_class_row(self, (class_row){.class = targets[row],
                                        .answer = (double)answer,
                                        .confidence = probabilities[answer],
                                        .likelihood = target < known ? probabilities[target] : 0,
                                        .positive = probabilities[known - 1]});
    }
    return true;
}

static bool add_values(keel_scorer *self, int64_t rows, const double *predictions,
                       const double *targets) {
    int64_t width = self->scores.output_count, first = self->scores.rows * width;
    if (!KEEL_RESERVE(self->memory, &self->targets, first + rows * width) ||
        !KEEL_RESERVE(self->memory, &self->predictions, first + rows * width))
        return false;
    memcpy(self->targets.items + first, targets, (size_t)(rows * width) * sizeof *targets);
    memcpy(self->predictions.items + first, predictions, (size_t)(rows * width) * sizeof *targets);
    self->scores.rows += rows;
    return true;
}

void keel_empty_scorer(keel_scorer *scorer) {
    scorer->scores.rows = 0;
    scorer->scores.class_count = scorer->scores.known_count;
}

/* A row of values is its predictions, and then its targets. */
keel_tensor *keel_pack_scored_rows(const keel_scorer *scorer) {
    int64_t rows = scorer->scores.rows, count = scorer->scores.output_count,
            width = count > 0 ? 2 * count : (int64_t)(sizeof(class_row) / sizeof(double));
    keel_tensor *packed = keel_zeros(scorer->object.context, KEEL_F64, KEEL_SHAPE(rows, width));
    double *at = rows > 0 ? (double *)keel_data(packed) : NULL;
    for (int64_t row = 0; at && row < rows; row++, at += width) {
        for (int64_t i = 0; i < count; i++) {
            at[i] = scorer->predictions.items[row * count + i];
            at[count + i] = scorer->targets.items[row * count + i];
        }
        if (count == 0)
            *(class_row *)at =
                (class_row){.class = (double)scorer->classes.items[row],
                            .answer = (double)scorer->answers.items[row],
                            .confidence = scorer->confidences.items[row],
                            .likelihood = scorer->likelihoods.items[row],
                            .positive = scorer->positives.items ? scorer->positives.items[row] : 0};
    }
    return packed;
}

bool keel_add_packed_rows(keel_scorer *scorer, const double *packed, int64_t rows) {
    int64_t count = scorer->scores.output_count;
    if (count == 0 && !reserve_classes(scorer, rows))
        return false;
    for (int64_t row = 0; row < rows; row++) {
        if (count == 0)
            add_class_row(scorer, ((const class_row *)packed)[row]);
        else if (!add_values(scorer, 1, packed + 2 * row * count, packed + (2 * row + 1) * count))
            return false;
    }
    return true;
}

bool keel_scorer_add(keel_scorer *scorer, keel_tensor *predictions, keel_tensor *targets,
                     keel_tensor *answers) {
    keel_context *context = scorer ? scorer->object.context : NULL;
    if (!scorer ||
        !keel_check_not_tracing(context, "scorer_add", "Score the step's results after it."))
        return false;
    int64_t known = scorer->scores.known_count, width = scorer->scores.output_count;
    if (answers && known == 0)
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT, "scorer_add: values take no `answers`");
    keel_scope scope = keel_scope_begin(context);
    bool was_enabled = keel_set_grad_enabled(context, false);
    int64_t rows = keel_rank(predictions) > 0 ? keel_size(predictions, 0) : 0;
    const double *predicted = read_rows(context, "predictions", predictions, rows, known + width),
                 *wanted = read_rows(context, "targets", targets, rows, known > 0 ? 1 : width),
                 *answered = answers ? read_rows(context, "answers", answers, rows, 1) : NULL;
    if (predicted && wanted && keel_usable(context))
        (void)(known > 0 ? add_classes(scorer, rows, predicted, wanted, answered)
                         : add_values(scorer, rows, predicted, wanted));
    keel_set_grad_enabled(context, was_enabled);
    keel_scope_end(scope);
    return keel_usable(context);
}

const keel_scores *keel_scorer_scores(keel_scorer *scorer) {
    if (!scorer || !keel_usable(scorer->object.context))
        return NULL;
    scorer->model = scorer->baseline = (keel_figures){.loss = NAN,
                                                      .accuracy = NAN,
                                                      .balanced_accuracy = NAN,
                                                      .f1 = NAN,
                                                      .auc = NAN,
                                                      .rmse = NAN,
                                                      .mae = NAN,
                                                      .r2 = NAN};
    keel_scores *scores = &scorer->scores;
    scores->classes = scorer->classes.items;
    scores->answers = scorer->answers.items;
    scores->confidences = scorer->confidences.items;
    scores->likelihoods = scorer->likelihoods.items;
    scores->positives = scorer->positives.items;
    scores->targets = scorer->targets.items;
    scores->predictions = scorer->predictions.items;
    return (scores->known_count > 0 ? keel_score_classes : keel_score_values)(scorer) ? scores
                                                                                      : NULL;
}
