/* The inside of an evaluation. Each kind of data has a function that reads it, predicts, and hands
 * the batches over. */
#ifndef KEEL_DATA_EVALUATION_EVALUATOR_H
#define KEEL_DATA_EVALUATION_EVALUATOR_H

#include "data/dataset.h"

#include <keel/evaluation.h>

typedef struct keel_kept_mistake {
    keel_mistake shown; /* its pointers are set once it is known to be among the worst */
    keel_memory *memory;
    double badness;
    keel_text file;
    keel_text characters; /* each cell's name and text, and then any words, with terminators */
    const char **strings;
    uint8_t *pixels;
} keel_kept_mistake;

typedef struct keel_evaluator {
    keel_object object;
    keel_context *context;
    keel_memory *memory;
    keel_evaluation result;
    keel_scorer *scorer;
    keel_entity_scores entities;
    keel_vocabulary unknown_classes; /* numbered from the model's last */
    KEEL_ARRAY(const char *) class_names, columns;
    KEEL_ARRAY(double) drops;
    KEEL_ARRAY(int64_t) lines;
    KEEL_ARRAY(keel_kept_mistake) mistakes;
    KEEL_ARRAY(const keel_mistake *) worst;
    keel_text target;
    keel_predictor *predictor; /* which has the names that the result points to */

    /* These serve only while it is being made. */
    const keel_predictor_info *model;
    const char *path;
    keel_evaluation_options options;
    keel_dataset data;      /* the training data, as far as the description tells of it */
    keel_vocabulary labels; /* that a class finder did not find */
    KEEL_ARRAY(int64_t) label_classes;
    double least_badness; /* that a mistake must pass to be kept */
    int64_t total;        /* the rows to be scored, or 0 if that is not known */
} keel_evaluator;

typedef struct keel_scored_batch {
    keel_tensor *predictions;
    /* Values; or classes as a finder gives them, which keel_score_batch makes those of the scores.
     */
    double *targets;
    const int64_t *answers; /* or NULL for the likeliest classes */
    const int64_t *lines;   /* or NULL */
    /* Gives a row of the batch its file, cells or picture. */
    void (*show)(const void *user, int64_t row, keel_kept_mistake *mistake);
    const void *user;
} keel_scored_batch;

/* evaluator.c. The second gives a scorer with no rows, which is the context's. */
bool keel_score_batch(keel_evaluator *self, const keel_scored_batch *batch);
keel_scorer *keel_new_scorer_for(const keel_evaluator *self);

/* Tells the caller how far it is. False if that stops it, or after an error. */
bool keel_tell_rows(keel_evaluator *self, const char *task, int64_t done, int64_t total);

/* For data that is no table: raises an error if the options name a column. */
bool keel_refuse_columns(const keel_evaluator *self);

/* The name of the training data's column of that kind; or NULL. */
const char *keel_column_of_kind(const json_t *description, const char *kind);

/* mistakes.c. The first comes before the batch's rows are counted, and the second at the end. */
void keel_keep_mistakes(keel_evaluator *self, const keel_scored_batch *batch);
void keel_list_mistakes(keel_evaluator *self);
void keel_clear_mistakes(keel_evaluator *self);

/* For a `show` function. The last does nothing unless the row has the shape of a picture. */
void keel_show_file(keel_kept_mistake *mistake, const char *path);
void keel_show_cell(keel_kept_mistake *mistake, const char *name, const char *text);
void keel_show_word(keel_kept_mistake *mistake, const char *word);
void keel_show_picture(keel_kept_mistake *mistake, keel_tensor *row);

/* importance.c. A sample of a table's encoded rows, which may be cleared when it is zeroed. */
typedef struct keel_row_sample {
    KEEL_ARRAY(char) rows;
    KEEL_ARRAY(double) targets;
    keel_dtype dtype;
    int64_t offered;
} keel_row_sample;

void keel_offer_rows(const keel_evaluator *self, keel_row_sample *sample, keel_tensor *rows,
                     const double *targets);
void keel_measure_importance(keel_evaluator *self, const keel_row_sample *sample);

/* The kinds of data: in table.c, arrays.c, labelled.c and sentences.c. */
void keel_evaluate_table(keel_evaluator *evaluator);
void keel_evaluate_arrays(keel_evaluator *evaluator, const keel_data_reader *reader);
void keel_evaluate_stories(keel_evaluator *evaluator);
void keel_evaluate_texts(keel_evaluator *evaluator);
void keel_evaluate_pictures(keel_evaluator *evaluator);
void keel_evaluate_sentences(keel_evaluator *evaluator);

#endif
