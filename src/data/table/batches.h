/* A table for a model that exists already, in batches of raw cells as keel_predict_rows takes them.
 */
#ifndef KEEL_DATA_TABLE_BATCHES_H
#define KEEL_DATA_TABLE_BATCHES_H

#include "data/classes.h"
#include "data/dataset.h"
#include "data/table/records.h"

typedef struct keel_table_batches {
    keel_records records;
    int64_t width;
    const char **names;
    const char **kinds; /* of the model's columns, as the layout's hints have them */
    int64_t target;     /* its column, or -1 */
    keel_rows_options options;
    bool has_features; /* and so takes a rare category for one that is unseen */

    int64_t rows; /* in this batch */
    KEEL_ARRAY(const char *) cells;
    KEEL_ARRAY(int64_t) lines;
    keel_text characters, marks, dates;
    KEEL_ARRAY(struct keel_unordered_dates) unordered;
    bool starts_with_value; /* the model takes a number or a date from the first column */
} keel_table_batches;

/* Fills the struct, which must be closed even after a failure. Columns are matched by name, or by
 * position if this table or the model's had no header. */
bool keel_table_batches_open(keel_memory *memory, const char *path,
                             const keel_predictor_info *model, const json_t *description,
                             keel_layout_hints hints, keel_table_batches *batches);
void keel_table_batches_close(keel_table_batches *batches);

/* Says which columns have had categories that the model does not know. */
void keel_note_on_unseen(const keel_table_batches *batches);

/* False at the end, or after an error. */
bool keel_next_table_batch(keel_table_batches *batches);

/* batch_dates.c. The first finds the columns of dates whose order training left open, by the
 * model's described `columns`. The second settles those by the rows so far, where they allow. */
void keel_find_unordered_dates(keel_table_batches *batches, const keel_predictor_info *model,
                               const json_t *columns);
void keel_order_dates(keel_table_batches *batches);

/* held_out.c. The class's position, KEEL_UNKNOWN_CLASS, or if the finder has no classes the number,
 * in a cell of the column that is the model's target. False if it has none, or after an error. */
bool keel_read_target(keel_class_finder *finder, const keel_records *records, int64_t column,
                      const char *name, const char *text, int64_t line, double *target);

/* held_out.c. A predictor of the transforms that are fitted, with no model. */
keel_predictor *keel_new_row_encoder(const keel_dataset *dataset);

/* The table reader's uses of them: in held_out.c, and in inputs.c. */
keel_more_function keel_load_more_table;
void keel_open_table_inputs(keel_inputs *inputs, const keel_dataset_options *options);

#endif
