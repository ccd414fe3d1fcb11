/* Rows of one or two strings, such as texts or pictures' paths, each with a target. */
#ifndef KEEL_DATA_LABELLED_H
#define KEEL_DATA_LABELLED_H

#include "data/dataset.h"

enum {
    KEEL_MOST_INPUTS = 2
};

typedef struct keel_labelled_row {
    int64_t starts[KEEL_MOST_INPUTS]; /* in the characters */
    int64_t source, line;             /* the line is 0 if the row is a whole file */
    double target;                    /* a class's position, KEEL_UNKNOWN_CLASS, or a value */
} keel_labelled_row;

/* Zeroed but for its memory, it is empty. */
typedef struct keel_labelled_rows {
    keel_memory *memory;
    int64_t input_count;
    keel_text characters;
    keel_vocabulary sources; /* the files' paths */
    KEEL_ARRAY(keel_labelled_row) rows;
    int64_t skipped; /* of the tables to score on: the rows with no target */
} keel_labelled_rows;

static inline const char *keel_input_of(const keel_labelled_rows *rows, int64_t row,
                                        int64_t input) {
    return rows->characters.items + rows->rows.items[row].starts[input];
}

/* `inputs` has the rows' input_count strings. */
bool keel_add_labelled_row(keel_labelled_rows *rows, const keel_span *inputs, const char *path,
                           int64_t line, double target);
void keel_labelled_rows_clear(keel_labelled_rows *rows);

/* The classes of the rows from `first` on, for the caller to free. */
int64_t *keel_classes_of_rows(const keel_labelled_rows *rows, int64_t first);

typedef struct keel_row_place {
    char text[sizeof(keel_path) + 32];
} keel_row_place;

/* What messages call it, such as "train.csv:14". */
keel_row_place keel_place_of_row(const keel_labelled_rows *rows, int64_t row);

/* The table or the folder of classes that the data set's path and options give for a split; or "".
 * In a folder, that is a table such as train.csv, or else a subfolder such as train. */
keel_path keel_find_labelled_split(const keel_dataset *dataset, keel_data_split split);

/* keel_find_firsts for all the rows, by the hash that the function gives for each. */
int64_t *keel_find_first_rows(const keel_labelled_rows *all,
                              uint64_t (*hash)(const void *user, int64_t row), const void *user);

/* The first `rows` are the training data's. Unless there is a validation split, it holds some of
 * them out, as keel_hold_out_by_class does. For values, it then describes their mean and deviation.
 */
void keel_hold_out_labelled(keel_dataset *dataset, const keel_labelled_rows *all, int64_t rows,
                            bool has_valid, const int64_t *firsts);

#endif
