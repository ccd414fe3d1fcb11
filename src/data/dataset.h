/* The inside of a data set, and what a reader of one kind of data provides. */
#ifndef KEEL_DATA_DATASET_H
#define KEEL_DATA_DATASET_H

#include "base/json.h"
#include "base/vocabulary.h"
#include "data/decoding.h"
#include "data/duplicates.h"
#include "data/splits.h"
#include "data/table/kept.h"
#include "os/path.h"
#include "tensor/object.h"

struct keel_dataset {
    keel_object object;
    keel_context *context;
    keel_memory *memory;
    const struct keel_data_reader *reader;
    json_t *description;
    keel_loader *splits[KEEL_SPLITS];
    keel_dataset_info info;
    keel_text transforms;
    KEEL_ARRAY(const char *) class_names;
    KEEL_ARRAY(double) means, deviations;
    /* Of the training split's rows, as keel_find_duplicates gives them, once they are known. */
    int64_t *firsts;
    bool knows_duplicates;
    /* What a reader that makes its own loaders keeps for that. */
    keel_release_function release;
    void *state;

    /* These serve only while it is being opened. */
    const char *path;
    keel_dataset_options options;
    keel_decoding decoding;
    int64_t regressed_values; /* in a row of arrays; or 0 */
    /* For an evaluation, and else NULL: a class finder's list, and one that takes images' paths. */
    keel_vocabulary *unknown_labels, *image_files;
    /* If keel_hold_out has cut the rows, the training split's loader still has both parts. */
    keel_tensor *training_rows, *held_out_rows;
};

struct keel_inputs {
    keel_object object;
    keel_context *context;
    keel_memory *memory;
    keel_predictor *predictor;
    const keel_predictor_info *model;
    json_t *description; /* the predictor's */
    keel_path path;
    keel_decoding decoding;
    keel_text encoding;    /* which that names */
    keel_vocabulary names; /* of the rows, if they have any */
    keel_keeper keeper;
    keel_tensor *batch;
    bool has_ended;

    /* A reader sets a loader of all the rows; or else the others, with `next` as keel_inputs_next.
     */
    keel_loader *loader;
    keel_tensor *(*next)(void *state);
    const char *(*name)(const void *state, int64_t row); /* if `names` does not serve; or NULL */
    keel_release_function release;
    void *state;
};

/* What is looked at to tell the kind of a path. */
typedef struct keel_data_probe {
    const char *path;
    bool is_folder;
    uint8_t start[12];   /* of a file, unpacked if it is gzipped */
    bool is_spreadsheet; /* which is a zip archive, as an npz is */
    bool has_idx_files;  /* in a folder */
    bool has_npy_files;  /* likewise; one beside subfolders is a stray */
} keel_data_probe;

/* The options that only some readers take. */
enum {
    KEEL_OPTION_ENCODING = 1,
    KEEL_OPTION_TARGET = 2,
    KEEL_OPTION_COLUMNS = 4,
    KEEL_OPTION_IMAGE_SIZE = 8,
    KEEL_OPTION_TAGS = 16,
    KEEL_OPTION_MEMORIES = 32,
    KEEL_OPTION_WORDS = 64,
    KEEL_OPTION_LABELS = 128,
    KEEL_OPTION_TEXT = 256,
    KEEL_OPTION_PATHS = 512
};

/* Reads more rows for the transforms that are fitted. NULL, with no error, if the purpose is
 * optional and the data has no such part. */
typedef keel_loader *keel_more_function(const keel_dataset *dataset, const char *path,
                                        keel_purpose purpose);

/* Its functions run in a scope of their own, with the CPU as the default device, and leave any
 * error in the context. The data set or the inputs take over the loaders that they are given. */
typedef struct keel_data_reader {
    keel_data_kind kind;
    const char *name; /* as in "is read as a table" */
    unsigned options;
    bool (*recognises)(const keel_data_probe *probe); /* NULL if it must be asked for */
    /* Sets the training split and fills the description. If it leaves no validation split, and the
     * options name none, a tenth is cut. */
    void (*load)(keel_dataset *dataset);
    /* For the options' `valid` and `test`, which may each be of another kind. NULL if `load` reads
     * those itself. */
    keel_more_function *load_more;
    /* For data whose rows depend on the size of a batch; or NULL. `load` then sets the info's
     * `rows` in place of the splits. */
    keel_loader *(*make_loader)(const keel_dataset *dataset, keel_data_split split,
                                keel_loader_options options);
    void (*open_inputs)(keel_inputs *inputs, const keel_dataset_options *options); /* or NULL */
} keel_data_reader;

extern const keel_data_reader keel_table_reader, keel_numpy_reader, keel_idx_reader,
    keel_image_reader, keel_unlabelled_image_reader, keel_sentence_reader, keel_story_reader,
    keel_word_reader, keel_text_reader, keel_conversation_reader, keel_labelled_text_reader,
    keel_picture_reader;

/* readers.c. That of the kind, or for KEEL_DATA_AUTO of the content; or NULL after an error. */
const keel_data_reader *keel_find_reader(keel_memory *memory, const char *path, int64_t kind);

/* The same, but it is an error too if the data does not suit a model with that description. */
const keel_data_reader *keel_find_reader_for(keel_memory *memory, const json_t *description,
                                             const char *path, int64_t kind);

/* options.c. The first gives the caller's options over the defaults. The second raises an error if
 * one is set that the data set's reader does not take. */
bool keel_read_dataset_options(keel_context *context, const keel_dataset_options *given,
                               keel_dataset_options *options);
bool keel_check_options_apply(const keel_dataset *dataset);

/* dataset.c. The options of a loader over a split: the caller's, with the split's rows. */
bool keel_options_of_split(const keel_dataset *dataset, keel_data_split split,
                           const keel_loader_options *given, keel_loader_options *options);

/* holdout.c. Takes the data's own validation and test splits through `load_more`, unless that
 * is NULL. If no rows are held out by that or by the options, it cuts some from those of `reader`,
 * or else of the training split. Duplicates of a row stay on one side. */
bool keel_hold_out(keel_dataset *dataset, keel_more_function *load_more,
                   const keel_row_reader *reader);

/* Finds the duplicates that folds keep together, unless they are known. They are among the rows of
 * `reader`, which must all train; or for NULL, among those of the training split. */
bool keel_keep_duplicates(keel_dataset *dataset, const keel_row_reader *reader);

/* Cuts a tenth of so many rows, whatever they hold. */
void keel_hold_out_tenth(keel_dataset *dataset, int64_t rows);

/* The same with duplicates on one side. It frees `firsts`, which is as keel_find_duplicates gives.
 */
void keel_hold_out_groups(keel_dataset *dataset, int64_t rows, int64_t *firsts);

/* Cuts a tenth of each class, of which one row always trains; or with no `classes`, of all rows.
 * Duplicates stay on one side, by `firsts`, which may be NULL and stays the caller's. */
bool keel_hold_out_by_class(keel_dataset *dataset, int64_t rows, const int64_t *classes,
                            const int64_t *firsts);

/* Says which of the described classes have one row. The function above calls it. */
void keel_note_on_lone_classes(const keel_dataset *dataset, int64_t rows, const int64_t *classes);

/* arrays/load.c. A reader's `load`, for tensors. */
void keel_load_tensors(keel_dataset *dataset, keel_tensor *inputs, keel_tensor *targets);

/* Such a run goes on with keel 1.0's reading of cells, scaling in f32, and split. */
static inline bool keel_is_of_format_1(const keel_dataset *dataset) {
    return dataset->options.run_format == 1;
}

static inline json_t *keel_described(const json_t *description, const char *part, const char *key) {
    return json_object_get(json_object_get(description, part), key);
}

/* A predictor's description, for the caller to release; or NULL after an error. */
static inline json_t *keel_read_description(keel_memory *memory, keel_predictor *predictor) {
    const char *text = keel_predictor_description(predictor);
    return text ? keel_json_parse(memory->error, "the description", text, strlen(text)) : NULL;
}

/* Makes the context's reference to an object the caller's, and returns the object. */
static inline void *keel_take_over(void *object) {
    keel_object_hold(object);
    keel_object_disown(object);
    return object;
}

/* A loader over those rows of another's data, or all for NULL, in their order. */
static inline keel_loader *keel_loader_in_order(keel_loader *data, keel_tensor *rows,
                                                int64_t batch_size) {
    keel_loader_options options;
    keel_loader_options_init(&options, sizeof options);
    options.batch_size = batch_size;
    options.shuffle = false;
    options.rows = rows;
    return keel_loader_over(data, &options);
}

#endif
