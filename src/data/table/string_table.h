/* A table of which a model reads one or two columns, as strings. */
#ifndef KEEL_DATA_TABLE_STRING_TABLE_H
#define KEEL_DATA_TABLE_STRING_TABLE_H

#include "data/table/batches.h"
#include "data/table/survey.h"

typedef struct keel_string_table {
    keel_table_batches batches; /* for its records */
    KEEL_ARRAY(const char *) names, kinds;
    keel_survey survey;
} keel_string_table;

/* Fills the struct, which must be closed even after a failure. If the description has "columns",
 * the survey gets the inputs and any target from those. Otherwise it is ready for
 * keel_survey_columns, on the table's first rows. */
bool keel_string_table_open(keel_memory *memory, const char *path, const json_t *description,
                            keel_layout_hints hints, keel_string_table *table);
void keel_string_table_close(keel_string_table *table);

/* The "inputs" of a description, for the function above. */
json_t *keel_describe_survey(const keel_survey *survey);

/* Says which columns are read, as in: the text is "body". */
void keel_note_on_inputs(const keel_survey *survey, const char *noun);

/* Whether its name ends as a table's does. */
bool keel_has_table_name(const char *path);

/* How a reader finds its columns. */
typedef struct keel_input_rule {
    const char *noun; /* as in "the text is" */
    keel_choose_function *choose;
    const char *named; /* for that */
    /* As a competition's own test.csv does. It is then passed over, with a note. */
    bool may_lack_targets;
} keel_input_rule;

/* labelled_table.c. Appends the rows that have a target. The first table is the training data: it
 * loses its rows with no input too, and gives the description its "inputs", and "outputs" with any
 * "classes". Once that has "outputs", a table is read as they say. */
bool keel_read_labelled_table(keel_dataset *dataset, const char *path, const keel_input_rule *rule,
                              keel_labelled_rows *rows);

#endif
