/* Inputs with a target each, from a table, arrays or pictures: loading, splitting and fitting. */
#ifndef KEEL_DATA_LABELLED_H
#define KEEL_DATA_LABELLED_H

#include "base/json.h"
#include "data/copies.h"
#include "data/table/layout.h"
#include "os/path.h"

#include <keel/app.h>

#define KEEL_TASK_CHOICES "auto|classify|regress"
enum {
    KEEL_TASK_AUTO,
    KEEL_TASK_CLASSIFY,
    KEEL_TASK_REGRESS
};

#define KEEL_GAPS_CHOICES "auto|drop|keep"
enum {
    KEEL_GAPS_AUTO,
    KEEL_GAPS_DROP,
    KEEL_GAPS_KEEP
};

#define KEEL_SPELLINGS_CHOICES "auto|merge|keep"
enum {
    KEEL_SPELLINGS_AUTO,
    KEEL_SPELLINGS_MERGE,
    KEEL_SPELLINGS_KEEP
};

/* The flags that say how to read the data. */
typedef struct keel_data_settings {
    const char *target, *ignore, *numbers, *categories;
    int64_t task, header, decimal;
    int64_t image_size; /* or 0 */
    const char *encoding;
    int64_t target_gaps, target_spellings;
} keel_data_settings;

typedef enum keel_data_kind {
    KEEL_DATA_TABLE,
    KEEL_DATA_IDX,
    KEEL_DATA_NUMPY,
    KEEL_DATA_PICTURES
} keel_data_kind;

/* By the content. A path that cannot be read gets the kind whose reader will say why. */
keel_data_kind keel_kind_of_data(keel_memory *memory, const char *path);

/* A data set on its way in. Each loader gives inputs as keel_predict takes them, and classes as i64
 * or values as [rows, outputs]. */
typedef struct keel_labelled {
    keel_training *training;
    keel_context *context;
    keel_memory *memory;
    const keel_data_settings *settings;

    json_t *description;      /* the loading of --data adds "inputs" and "outputs" */
    int64_t regressed_values; /* in a row of arrays; or 0 */
    keel_predictor *predictor;
    keel_loader *data;
    keel_loader *held_out; /* or NULL for some rows of `data` */
    keel_loader *test;
    keel_decoding decoding;
    keel_tensor *training_rows, *held_out_rows; /* of `data`, if keel_hold_out has cut it */
} keel_labelled;

/* Such a run goes on with keel 1.0's reading of cells, scaling in f32, and split. */
static inline bool keel_is_of_format_1(const keel_labelled *labelled) {
    return labelled->training->format_version == 1;
}

/* Gives the description's "model", once --data is loaded. */
typedef json_t *(*keel_model_function)(const keel_labelled *labelled);

/* Loads what the training's paths name, fits the transforms on the training rows, describes the
 * run, and makes its predictor. The caller releases the description, even after a failure. */
bool keel_load_labelled(keel_training *training, const keel_data_settings *settings,
                        keel_model_function model, keel_labelled *labelled);

/* Sets the training's loaders, once its batch size is settled. */
bool keel_use_labelled(const keel_labelled *labelled);

/* Which part of a data set with splits is wanted. */
typedef enum keel_purpose {
    KEEL_FOR_TRAINING,
    KEEL_FOR_VALID,
    KEEL_FOR_TEST, /* and for predicting */
    KEEL_FOR_OWN_VALID,
    KEEL_FOR_OWN_TEST,
    KEEL_FOR_OWN_HELD_OUT /* either of those two, the test split first */
} keel_purpose;

/* Whether it is no error if the data set has no such part. */
static inline bool keel_is_optional(keel_purpose purpose) {
    return purpose >= KEEL_FOR_OWN_VALID;
}

typedef enum keel_data_split {
    KEEL_NO_SPLIT = -1,
    KEEL_MAIN_SPLIT,
    KEEL_VALID_SPLIT,
    KEEL_TEST_SPLIT,
    KEEL_SPLITS
} keel_data_split;

keel_data_split keel_choose_split(keel_purpose purpose, const bool present[KEEL_SPLITS]);

/* The words for a split in the names of arrays and folders, up to a NULL. */
const char *const *keel_split_words(keel_data_split split);

/* Whether one of those is a word of the name, as in train_set or ptb.train.txt. */
bool keel_names_split(const char *name, keel_data_split split);

typedef keel_loader *(*keel_more_function)(const keel_labelled *labelled, const char *path,
                                           keel_purpose purpose);

/* Takes the data's own validation and test splits through `load_more`, unless that is NULL. If no
 * rows are held out by that or by --valid, it cuts some from those of `reader`, or else of `data`.
 * Copies of a row stay on one side. */
bool keel_hold_out(keel_labelled *labelled, keel_more_function load_more,
                   const keel_row_reader *reader);

/* The readers. Each first one sets `data` and the description, and calls keel_hold_out. Each second
 * one reads more rows for the model that those led to. */
bool keel_load_table(keel_labelled *labelled);
keel_loader *keel_load_more_table(const keel_labelled *labelled, const char *path,
                                  keel_purpose purpose);
bool keel_load_arrays(keel_labelled *labelled);
keel_loader *keel_load_more_arrays(const keel_labelled *labelled, const char *path,
                                   keel_purpose purpose);
bool keel_load_pictures(keel_labelled *labelled);
keel_loader *keel_load_more_pictures(const keel_labelled *labelled, const char *path,
                                     keel_purpose purpose);

static inline json_t *keel_described(const json_t *description, const char *part, const char *key) {
    return json_object_get(json_object_get(description, part), key);
}

/* Raises an error unless the model takes that kind of data. */
bool keel_check_kind(keel_memory *memory, const json_t *description, const char *path,
                     keel_data_kind kind);

/* Whether a picture's three sizes are PyTorch's [channels, height, width]. */
static inline bool keel_has_channels_first(const int64_t sizes[3]) {
    return sizes[0] <= 4 && sizes[2] > 4;
}

#endif
