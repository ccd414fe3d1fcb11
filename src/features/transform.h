/* The transforms that were fitted on a run's training rows, as its description gives them. */
#ifndef KEEL_FEATURES_TRANSFORM_H
#define KEEL_FEATURES_TRANSFORM_H

#include "base/json.h"
#include "features/categories.h"
#include "features/column_features.h"
#include "tensor/tensor.h"

#include <keel/predict.h>

/* (x - mean) / deviation. Both have one axis, which broadcasts to the last of x. They are f32 where
 * that loses nothing of weight, and else f64. */
typedef struct keel_scaling {
    keel_tensor *mean, *deviation;
} keel_scaling;

/* A column that the model uses. */
typedef struct keel_used_column {
    const char *name;
    int64_t index; /* among all the columns */
    bool is_number;
    keel_categories categories; /* of numbers, it has only the decimal mark */
    double gap; /* what a missing cell of a category is taken for: a position, or NaN */
    keel_column_features features; /* if rows are finished */
} keel_used_column;

/* How rows become a model's features. For arrays, that is the scaling alone. For a table, feature f
 * looks at the value of column sources[f]: it is that value scaled if codes[f] is KEEL_SCALED_CODE,
 * whether it is missing if codes[f] is KEEL_MISSING_CODE, and else whether it equals the code.
 * Or the rows that are encoded are finished features, and there are no tensors. */
typedef struct keel_transform {
    int64_t format_version; /* of the run */
    keel_shape shape;       /* of a row */
    int64_t features;
    bool is_finished;
    const char *device; /* that was the default when it was read */
    keel_scaling scaling;
    keel_tensor *sources, *codes;
    KEEL_ARRAY(const char *) names, kinds; /* of all the columns; they lie in the description */
    KEEL_ARRAY(keel_used_column) used;
    KEEL_ARRAY(int64_t) input_columns; /* by value of a table's row: its column's index */
} keel_transform;

enum {
    KEEL_SCALED_CODE = -2,
    KEEL_MISSING_CODE = -3
};

/* Each fills a zeroed struct, which its `clear` releases even after a failure. `source` names the
 * description in errors. A scaling has one value, or `width`. */
bool keel_read_scaling(keel_context *context, const char *source, const json_t *description,
                       int64_t width, int64_t format_version, keel_scaling *scaling);
bool keel_read_transform(keel_context *context, const char *source, const json_t *description,
                         int64_t format_version, keel_transform *transform);
void keel_clear_scaling(keel_scaling *scaling);
void keel_clear_transform(keel_context *context, keel_transform *transform);

/* read_features.c. Gives the used columns their places in a finished row. `described` is the
 * inputs' "features", which must agree. */
bool keel_lay_out_features(keel_context *context, const char *source, const json_t *described,
                           keel_transform *transform);

/* The first gives f32, and the second the scaling's own dtype. */
keel_tensor *keel_apply_scaling(const keel_scaling *scaling, keel_tensor *x);
keel_tensor *keel_undo_scaling(const keel_scaling *scaling, keel_tensor *x);

keel_tensor *keel_apply_transform(const keel_transform *transform, keel_tensor *inputs);

typedef struct keel_rows {
    int64_t column_count, row_count;
    const char *const *names, *const *cells;
    keel_rows_options settings;
} keel_rows;

/* keel_add_category and keel_find_category, for a run of format 1. */
bool keel_add_category_of_format_1(keel_memory *memory, keel_categories *categories,
                                   const char *name, keel_cell_scratch *scratch);
int64_t keel_find_category_of_format_1(keel_memory *memory, const keel_categories *categories,
                                       keel_span cell, char mark, keel_cell_scratch *scratch);

/* What keel_encode_rows gives. */
keel_tensor *keel_encode_cells(keel_context *context, const keel_transform *transform,
                               const keel_rows *rows);

#endif
