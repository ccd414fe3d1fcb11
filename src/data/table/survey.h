/* Finding which of a table's columns are the strings that a model reads, and which is its target.
 */
#ifndef KEEL_DATA_TABLE_SURVEY_H
#define KEEL_DATA_TABLE_SURVEY_H

#include "data/labelled.h"
#include "data/table/layout.h"

/* The counts are of the cells that are no gaps. */
typedef struct keel_column_survey {
    int64_t filled, distinct, numbers, dates;
    int64_t words; /* two characters of a script with no spaces count as one */
    bool is_identifier, is_ignored;
} keel_column_survey;

typedef struct keel_survey {
    keel_memory *memory;
    const char *path;
    const keel_layout *layout;
    const keel_sample *cells; /* the whole table, or its start */
    int64_t first_row;        /* of the data among those */
    keel_column_survey *columns;

    int64_t input_count, inputs[KEEL_MOST_INPUTS];
    int64_t target; /* or -1 */
} keel_survey;

/* Sets the inputs, none of which is the target, or raises an error. `named` is the value of the
 * flag that names them, or NULL. */
typedef bool keel_choose_function(keel_survey *survey, const char *named);

keel_choose_function keel_choose_texts;

/* Fills `columns`, for the caller to free. */
bool keel_survey_columns(keel_survey *survey);

/* The same, with the options' `target` and `ignore`. */
bool keel_survey_by_options(keel_survey *survey, const keel_dataset_options *options);

/* Whether it is a name such as "label". */
bool keel_is_target_name(const char *name);

/* Sets the target, once there are inputs, or raises an error. */
bool keel_choose_target(keel_survey *survey);

#endif
