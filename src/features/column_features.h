/* What one column of a table adds to a finished row of features, which is the numbers of all the
 * columns, then their ids of categories, and then the slots of their texts. */
#ifndef KEEL_FEATURES_COLUMN_FEATURES_H
#define KEEL_FEATURES_COLUMN_FEATURES_H

#include "base/json.h"
#include "features/date_features.h"

typedef enum keel_cell_type {
    KEEL_CELLS_OF_NUMBERS,
    KEEL_CELLS_OF_CATEGORY,
    KEEL_CELLS_OF_DATES,
    KEEL_CELLS_OF_TEXT,
    KEEL_CELL_TYPES
} keel_cell_type;

typedef KEEL_ARRAY(double) keel_reals;

/* Something for each part of a row. */
typedef struct keel_row_parts {
    int64_t numbers, ids, slots;
} keel_row_parts;

typedef struct keel_column_features {
    keel_cell_type type;
    keel_row_parts counts, places; /* how many values it has in each part, and from where on */
    double median, scale;
    keel_reals knots, levels; /* the corners of a line from a number to its rank; or none */
    keel_reals codes;         /* rising; each has its position as its id */
    keel_reals frequencies;   /* by position, as the model gets them; or none */
    /* How many ids it has, or 0; and those of a gap and of a value that is not listed. With an
     * `other` of -1, a number takes that of the nearest code. */
    int64_t size, gap, other;
    keel_date_transform date;
    int64_t buckets;
} keel_column_features;

/* Fills a zeroed struct but for its `places`. It must be cleared even after a failure. */
bool keel_read_column_features(keel_memory *memory, const char *source, const json_t *column,
                               keel_cell_type type, keel_column_features *features);
void keel_clear_column_features(keel_memory *memory, keel_column_features *features);

/* Each writes its values into the row. NaN is a gap, and a position of -1 a value not listed. */
void keel_finish_number(const keel_column_features *features, double number, float *row);
void keel_finish_date(const keel_column_features *features, double seconds, float *row);
void keel_finish_category(const keel_column_features *features, double position, float *row);

#endif
