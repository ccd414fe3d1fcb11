/* Scoring predictions against their targets, beside a baseline that never looks at the inputs. Each
 * figure is that of scikit-learn's function of the name in its comment, and NaN where it is not
 * defined. evaluation.h scores a model on a file, and docs/evaluating.md explains the figures. */
#ifndef KEEL_METRICS_H
#define KEEL_METRICS_H

#include <keel/types.h>

KEEL_BEGIN_DECLARATIONS

/* With more classes than this there is no `confusion`. */
#define KEEL_MAX_CONFUSED_CLASSES 1000

typedef struct keel_scorer keel_scorer;

typedef struct keel_scorer_options {
    uint32_t size, marker; /* set by the init function */
    int64_t class_count;   /* of the model; 0, the default, for values */
    int64_t output_count;  /* the values in a row, if there are no classes; default 1 */
    /* What the baseline knows of the training data: the rows of each class, or the mean of each
     * value. With NULL it takes those of the rows that are scored, but for any class that the model
     * lacks. */
    const double *prior;
} keel_scorer_options;

KEEL_API void keel_scorer_options_init(keel_scorer_options *options, size_t size);

/* Gathers rows, a batch at a time. It keeps a few numbers of each, however many classes there are.
 */
KEEL_API keel_scorer *keel_scorer_new(keel_context *context, const keel_scorer_options *options);

/* Frees a scorer before its context would. */
KEEL_API void keel_scorer_free(keel_scorer *scorer);

/* `predictions` are finite, as keel_predict gives them: probabilities [rows, class_count], or
 * values [rows, output_count]. `targets` are classes [rows], or finite values of the same shape. A
 * class from `class_count` up is one that the model does not know, so its rows are wrong; number
 * those without gaps. Both may be of any dtype and on any device, and one value may come as [rows].
 *
 * `answers` is NULL to answer the likeliest class, or the first of those. Otherwise it has the
 * answered classes [rows], such as a CRF's best path. */
KEEL_API bool keel_scorer_add(keel_scorer *scorer, keel_tensor *predictions, keel_tensor *targets,
                              keel_tensor *answers);

/* The library owns it, and later versions may add fields at its end. Those of the other kind of
 * target are NaN. */
typedef struct keel_figures {
    /* log_loss, with probabilities held within 2^-52 of 0 and 1; or mean_squared_error */
    double loss;
    double accuracy; /* accuracy_score */
    double
        balanced_accuracy; /* balanced_accuracy_score: the mean recall of the classes with rows */
    double f1;             /* f1_score, macro: over the classes that are true or answered */
    double auc;            /* roc_auc_score, if the model has two classes; over their rows */
    /* root_mean_squared_error, mean_absolute_error and r2_score; for several values, their means */
    double rmse, mae, r2;
} keel_figures;

/* The library owns it, and later versions may add fields at its end. */
typedef struct keel_scores {
    int64_t rows;
    const keel_figures *model;
    /* That of DummyClassifier(strategy="prior"), which gives each class its share and answers the
     * commonest; or of DummyRegressor, which answers the mean. */
    const keel_figures *baseline;
    int64_t has_prior;            /* nonzero if the baseline's answer is from the training data */
    int64_t baseline_class;       /* its answer; -1 for values */
    const double *baseline_means; /* its answer [output_count]; NULL for classes */
    /* Nonzero if the model beats it: in both loss and balanced accuracy, or in RMSE. */
    int64_t beats_baseline;

    /* The first `known_count` classes are the model's, and the rest only the targets have. Both are
     * 0 for values, and then the pointers down to `positives` are NULL. */
    int64_t class_count, known_count;
    const int64_t *counts, *answer_counts; /* [class_count]: its rows, and those answered with it */
    const double *precisions, *recalls;    /* [class_count]; 0 where those counts are 0 */
    const int64_t *confusion; /* [class_count, class_count], a row for each true class; or NULL */
    const int64_t *classes, *answers; /* [rows]: the true class, and the answered one */
    const double *confidences;        /* [rows]: the probability of the answered class */
    const double *likelihoods;        /* [rows]: that of the true class */
    const double *positives;          /* [rows]: that of class 1, if the model has two; else NULL */

    int64_t output_count;                /* 0 for classes */
    const double *targets, *predictions; /* [rows, output_count]; NULL for classes */
} keel_scores;

/* The scores of all the rows so far. They last until the next call with this scorer. */
KEEL_API const keel_scores *keel_scorer_scores(keel_scorer *scorer);

/* A plain sentence on how the model falls short of the baseline; or NULL if it beats it. */
KEEL_API const char *keel_verdict(const keel_figures *model, const keel_figures *baseline);

KEEL_END_DECLARATIONS

#endif
