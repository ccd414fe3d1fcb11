/* Finding a split's inputs and targets among IDX files or NumPy arrays. */
#ifndef KEEL_DATA_ARRAYS_FILES_H
#define KEEL_DATA_ARRAYS_FILES_H

#include "data/arrays/array.h"
#include "data/dataset.h"

typedef struct keel_arrays {
    keel_array inputs;  /* with no context if the data set has no such split */
    keel_array targets; /* with no values if they are not wanted, or there are only inputs */
    bool is_idx;
    keel_dictionary *dictionary; /* that large inputs are read from; or NULL */
} keel_arrays;

/* Fills the struct, which must be cleared even after a failure. `kind` is KEEL_DATA_ARRAYS,
 * KEEL_DATA_IDX or KEEL_DATA_AUTO. */
bool keel_read_arrays(keel_context *context, const char *path, int64_t kind, keel_purpose purpose,
                      bool wants_targets, keel_arrays *arrays);
void keel_arrays_clear(keel_arrays *arrays);

/* inputs.c. A reader's `open_inputs`. */
void keel_open_array_inputs(keel_inputs *inputs, const keel_dataset_options *options);

#endif
