/* libkeel-data: how good a model is on a file or folder with targets, as `keel evaluate` shows it.
 * docs/evaluating.md has an example. */
#ifndef KEEL_EVALUATION_H
#define KEEL_EVALUATION_H

#include <keel/dataset.h>
#include <keel/metrics.h>

KEEL_BEGIN_DECLARATIONS

typedef struct keel_evaluation_options {
    uint32_t size, marker; /* set by the init function */
    /* How the file is read; or NULL. What it leaves open is read as in training. */
    const keel_dataset_options *reading;
    /* The most rows of a table on which its columns' importance is measured; default 2,000. With 0
     * it is not measured. */
    int64_t importance_rows;
    uint64_t seed;    /* chooses those rows, and shuffles them */
    int64_t mistakes; /* the most to keep, with their cells, texts or pictures; default 0 */
    /* Is told how many rows are through, or after those how many shuffles; or NULL. Its task is the
     * evaluation's `unit`, or "shuffle". */
    keel_progress_function progress;
    void *user;
} keel_evaluation_options;

KEEL_API void keel_evaluation_options_init(keel_evaluation_options *options, size_t size);

/* A row that the model got wrong. The library owns it, and later versions may add fields at its
 * end. Texts are C strings of the user's bytes. */
typedef struct keel_mistake {
    int64_t row;      /* among those of the scores, which have its target and prediction */
    int64_t line;     /* in the file that was evaluated, from 1; or 0 if that has no lines */
    const char *file; /* its own, such as a picture; or NULL */
    /* What the model was given: a table's cells under their columns' names, a text or two, or a
     * question and its story. There may be none. */
    int64_t cell_count;
    const char *const *names, *const *cells;
    /* Its picture as the model saw it, in rows from the top of 1 or 3 bytes a pixel; or NULL. */
    const uint8_t *pixels;
    int64_t height, width, channels;
    /* For a word: its sentence, or up to 40 words on each side of it, and the first one's row. */
    int64_t word_count, first_row;
    const char *const *words;
} keel_mistake;

/* Spans of tags, such as names, by the rules of conlleval. The library owns it, and later versions
 * may add fields at its end. */
typedef struct keel_entity_scores {
    int64_t count, answer_count; /* the true spans, and those that the model marked */
    double precision, recall, f1;
} keel_entity_scores;

/* The library owns it, and later versions may add fields at its end. */
typedef struct keel_evaluation {
    const keel_scores *scores;
    const char *const *class_names; /* [scores->class_count]; NULL for values */
    const char
        *unit; /* what a row of the scores is: "row", "text", "picture", "word" or "question" */
    const char *target;   /* the name of its column; or NULL */
    int64_t skipped;      /* the rows with no target, which are not in the scores */
    const int64_t *lines; /* [scores->rows], as a mistake's `line` */

    /* For a table: the columns that the model reads, the most important first. A drop is how much
     * the loss, or for values the RMSE, rises when that column is shuffled among `sampled_rows`. */
    int64_t column_count, sampled_rows;
    const char *const *columns;
    const double *drops;

    const keel_entity_scores *entities; /* if the tags mark spans; else NULL */

    /* The worst first: the wrong answers whose true class got the least probability, or the values
     * that are furthest off. */
    int64_t mistake_count;
    const keel_mistake *const *mistakes;
} keel_evaluation;

/* Predicts for every row of a file or folder, and scores that against its targets. It takes the
 * data that training takes, and of a folder with splits the one for testing. A model that generates
 * or only embeds is a KEEL_ERROR_STATE. */
KEEL_API const keel_evaluation *keel_evaluate_file(keel_predictor *predictor, const char *path,
                                                   const keel_evaluation_options *options);

/* Frees it before its context would. Until then it keeps the predictor alive. */
KEEL_API void keel_evaluation_free(const keel_evaluation *evaluation);

KEEL_END_DECLARATIONS

#endif
