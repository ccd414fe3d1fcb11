/* An array of a data set. A large one stays in its file, and is read a batch at a time. */
#ifndef KEEL_DATA_ARRAYS_ARRAY_H
#define KEEL_DATA_ARRAYS_ARRAY_H

#include "os/path.h"

#include <keel/keel.h>

typedef struct keel_array {
    keel_context *context; /* NULL if there is no array */
    keel_path source;
    keel_dtype dtype;
    /* The shape that rows are given in. The caller may add axes of size 1 after the first. */
    int rank;
    int64_t sizes[KEEL_MAX_RANK];
    bool moves_channels;    /* from the second of four axes to the last, after that */
    int64_t dropped_column; /* from 1; or 0 */

    keel_tensor *values; /* as they are stored; or NULL for an entry of a dictionary */
    keel_dictionary *dictionary;
    int64_t entry;
} keel_array;

/* The second reads no values, and the dictionary must outlive it. A loader keeps that alive. */
keel_array keel_array_of(keel_tensor *values, const char *source);
keel_array keel_array_in(keel_context *context, keel_dictionary *dictionary, int64_t entry,
                         const char *source);

int64_t keel_array_count(const keel_array *array);

/* Whether it is small enough to be held in memory. */
bool keel_array_is_small(const keel_array *array);

/* How many rows to take at once in a pass over all of them. */
int64_t keel_array_stride(const keel_array *array);

/* The rows from `first` up to `end`, or to the last. */
keel_tensor *keel_array_rows(const keel_array *array, int64_t first, int64_t end);

/* Takes a column, counted from 1, out of an array with two axes, and gives it as [rows, 1]. */
keel_tensor *keel_take_column(keel_array *array, int64_t column);

/* Raises an error that names the first row with a value that is not finite as an f32. */
bool keel_check_finite(const keel_array *array);

/* Raises an error if scaling in f64 would round away what the i64 values of a column differ by. */
bool keel_check_resolution(const keel_array *array);

/* A loader of the rows, and of their targets unless that is NULL. */
keel_loader *keel_array_loader(const keel_array *array, keel_tensor *targets);

/* The shape of a row for a message, such as "28 x 28". */
typedef struct keel_row_text {
    char text[KEEL_MAX_RANK * 24];
} keel_row_text;

keel_row_text keel_describe_row(int64_t rank, const int64_t *sizes);

/* Whether an image's three sizes are PyTorch's [channels, height, width]. */
static inline bool keel_has_channels_first(const int64_t sizes[3]) {
    return sizes[0] <= 4 && sizes[2] > 4;
}

#endif
