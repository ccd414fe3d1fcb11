/* Predicting from raw data. A predictor is a model with the transforms that prepare its inputs. A
 * run of `keel train` says what both are, and so does a Hugging Face folder, so the caller needs to
 * know neither. docs/predicting.md has examples. */
#ifndef KEEL_PREDICT_H
#define KEEL_PREDICT_H

#include <keel/encoder.h>

KEEL_BEGIN_DECLARATIONS

/* The newest "format_version" of run.json that this keel reads and writes. */
#define KEEL_RUN_FORMAT 2

typedef struct keel_predictor keel_predictor;

/* The library owns it, and later versions may add fields at its end. A text is "" if the run has
 * none. */
typedef struct keel_run_info {
    const char *recipe;       /* such as "mlp" */
    const char *architecture; /* of its description's "model" */
} keel_run_info;

/* Reads what a run is, with no model built and no weights read. It is an error if the folder is no
 * run, or one of a newer format. The result lasts as long as the context. */
KEEL_API const keel_run_info *keel_read_run_info(keel_context *context, const char *folder);

/* Opens the model of a run folder, in evaluate mode. RUN/best is a run folder too. It also opens
 * the Hugging Face folder of a classifier, a tagger or an embedding model, as in encoder.h. */
KEEL_API keel_predictor *keel_open_run(keel_context *context, const char *folder);

/* The same for such a folder, or a run that began with one, with options such as its `weights`. Any
 * other run is refused. */
KEEL_API keel_predictor *keel_open_encoder_run(keel_context *context, const char *folder,
                                               const keel_encoder_options *options);

/* A predictor for another thread's context, which reads the weights of `original` and holds no
 * copy. Any number of threads may call this at once, and while the original predicts. The original
 * must be on the CPU, and outlive it with its weights unchanged.
 *
 * A model of your own is built again, by the function and the `user` that made the original. */
KEEL_API keel_predictor *keel_share_predictor(keel_context *context,
                                              const keel_predictor *original);

/* A predictor with new weights, from the JSON text of a run's description; see docs/runs.md. With
 * "format_version": 1 in it, cells are read and scaled as in a run of that format. */
KEEL_API keel_predictor *keel_predictor_new(keel_context *context, const char *description);

/* Frees a predictor before its context would. */
KEEL_API void keel_predictor_free(keel_predictor *predictor);

/* The library owns it, and later versions may add fields at its end. */
typedef struct keel_predictor_info {
    const char *architecture; /* such as "mlp"; "" for a model of your own */
    keel_module *module;      /* borrowed */
    /* A table's columns in their order, the target too; none if the inputs are arrays. A column is
     * used if its kind is "number" or "category", and in rows of features "date" or "text" too. */
    int64_t column_count;
    const char *const *column_names, *const *column_kinds;
    int64_t rank, shape[KEEL_MAX_RANK]; /* of one row of what keel_predict takes */
    int64_t class_count;                /* 0 for regression */
    const char *const *class_names;
    int64_t output_count;   /* the classes, or the values that are regressed */
    int64_t format_version; /* of the run; KEEL_RUN_FORMAT for a predictor with new weights */
    int64_t feature_count;  /* the values in one row of what keel_prepare_inputs gives */
    /* Borrowed, if the architecture is "encoder"; else NULL. It says whether the model takes texts
     * or pictures, and what kind of head it has. With no head, `output_count` is 0. */
    keel_encoder *encoder;
    /* For each value in a row of keel_encode_rows, the position of the column that it comes from;
     * NULL for arrays. In rows of features, a column may give several values, and not side by side.
     */
    const int64_t *input_columns;
} keel_predictor_info;

/* The result lasts as long as the predictor. */
KEEL_API const keel_predictor_info *keel_predictor_describe(const keel_predictor *predictor);

/* The JSON text of its description, which lasts as long as the predictor; "{}" for a folder that is
 * no run. */
KEEL_API const char *keel_predictor_description(keel_predictor *predictor);

/* Makes a model of your own for `info`, which has all but the module yet. The model takes a table's
 * rows as [rows, feature_count] and others as [rows, shape...], and gives [rows, output_count]:
 * logits, or scaled values. The predictor takes it over. On failure it returns NULL. */
typedef keel_module *(*keel_model_function)(keel_context *context, const keel_predictor_info *info,
                                            void *user);

/* keel_predictor_new and keel_open_run with the model that `build` makes, unless that is NULL. The
 * description needs only "inputs" and "outputs", as keel_dataset_transforms gives them for a table,
 * arrays or labelled images. The second then loads the run's weights, which must fit the model. */
KEEL_API keel_predictor *keel_predictor_new_with(keel_context *context, const char *description,
                                                 keel_model_function build, void *user);
KEEL_API keel_predictor *keel_open_run_with(keel_context *context, const char *folder,
                                            keel_model_function build, void *user);

/* Writes the description and the weights into a folder, which is made if it is missing, for
 * keel_open_run or keel_open_run_with. After a failure or a crash it holds the earlier run or the
 * new one. A folder with any other model is refused, such as one that `keel train` or keel_app_main
 * wrote. */
KEEL_API bool keel_save_predictor(keel_predictor *predictor, const char *folder);

typedef struct keel_rows_options {
    uint32_t size, marker; /* set by the init function */
    /* For each of the caller's columns, its decimal mark: '.' or ','. Any other character, or NULL
     * for all, means the mark that the column had in training, or else the other. */
    const char *decimal_marks;
    const char *source;   /* for errors: the name of the file, or NULL */
    const int64_t *lines; /* and the line of each row there, or NULL */
    /* For each of the caller's columns, a count that goes up with every category that the model
     * never saw; or NULL. */
    int64_t *unseen;
} keel_rows_options;

KEEL_API void keel_rows_options_init(keel_rows_options *options, size_t size);

/* Predicts from rows of a table. `cells` holds row_count * column_count strings in UTF-8, row by
 * row, as the file would have them; NULL is a missing value. `names` says which column is which, in
 * any order and letter case. Columns that the model does not use may be there or not, and a
 * category that it never saw is no error. A row's result does not depend on the rows that come with
 * it.
 *
 * The result is [rows, output_count]: the classes' probabilities, or values in the target's own
 * units. It is f32, unless an f32 cannot tell the target's values apart, as with Unix times: then
 * it is f64. keel_read takes either. */
KEEL_API keel_tensor *keel_predict_rows(keel_predictor *predictor, int64_t column_count,
                                        const char *const *names, int64_t row_count,
                                        const char *const *cells, const keel_rows_options *options);

/* The same from `inputs` of the shape [rows, shape...], unscaled, as the training data had them.
 * For a table, those are what keel_encode_rows gives.
 *
 * These two and the stages below are for runs of mlp and cnn, and models of your own. This one also
 * answers a memnn's questions, as keel_inputs_next gives them, and takes an encoder's pictures at
 * the size that keel_fit_picture gives. For any other run they are a KEEL_ERROR_STATE; see the
 * calls for texts below, or tagger.h. */
KEEL_API keel_tensor *keel_predict(keel_predictor *predictor, keel_tensor *inputs);

/* The stages of a prediction, for training a predictor's model further. The first gives a value for
 * each used column: the number, or the category's position, or NaN if it is missing. Those are f32,
 * or f64 if a column needs it. The second scales and fills, and so gives what the model takes. It
 * and keel_prepare_targets take tensors on the device that was the default when the predictor was
 * made.
 *
 * If the description's inputs have "features", as those of `table` do, the first gives the finished
 * f32 rows of docs/features.md, and the second passes them on. */
KEEL_API keel_tensor *keel_encode_rows(keel_predictor *predictor, int64_t column_count,
                                       const char *const *names, int64_t row_count,
                                       const char *const *cells, const keel_rows_options *options);
KEEL_API keel_tensor *keel_prepare_inputs(keel_predictor *predictor, keel_tensor *inputs);

/* Regression targets [rows, output_count] on the scale of the model's own outputs. */
KEEL_API keel_tensor *keel_prepare_targets(keel_predictor *predictor, keel_tensor *targets);

/* The result for one text or picture. The predictor owns it until its next such call, and later
 * versions may add fields at its end. */
typedef struct keel_prediction {
    /* The probabilities of the info's `class_names`, the regressed values, or the embedding. */
    int64_t count;
    const float *values;
    /* The likeliest class, by its place and its name, and its probability; or -1, NULL and NaN. */
    int64_t best;
    const char *label;
    double probability;
    int64_t is_cut; /* nonzero if the model read only the start of the text */
} keel_prediction;

/* For a C string of UTF-8, or with a `second` that is not NULL a pair of them. An empty text is no
 * error, and one that is not UTF-8 is. These and the next two leave no tensor behind, so a loop of
 * them needs no scope. */
KEEL_API const keel_prediction *keel_predict_text(keel_predictor *predictor, const char *text,
                                                  const char *second);
KEEL_API const keel_prediction *keel_embed_text(keel_predictor *predictor, const char *text);

/* For an upright picture of any size: rows from the top with no gaps between them, of 1 byte a
 * pixel for grey, 3 for RGB or 4 for RGBA. It is resized and cropped as the model asks. For a run
 * of mlp or cnn, it must have the info's `shape` already. */
KEEL_API const keel_prediction *keel_predict_pixels(keel_predictor *predictor,
                                                    const uint8_t *pixels, int64_t height,
                                                    int64_t width, int64_t channels);
KEEL_API const keel_prediction *keel_embed_pixels(keel_predictor *predictor, const uint8_t *pixels,
                                                  int64_t height, int64_t width, int64_t channels);

/* Many texts at once, which is faster: f32 [count, output_count], or [count, embedding_width]. A
 * text's result does not depend on those that come with it. `seconds` is NULL unless they are
 * pairs.
 * `*cut` goes up by 1 for each text that is cut, unless it is NULL. */
KEEL_API keel_tensor *keel_predict_texts(keel_predictor *predictor, int64_t count,
                                         const char *const *texts, const char *const *seconds,
                                         int64_t *cut);
KEEL_API keel_tensor *keel_embed_texts(keel_predictor *predictor, int64_t count,
                                       const char *const *texts, const char *const *seconds,
                                       int64_t *cut);

/* f32 [rows, embedding_width], for the pictures that keel_predict takes. */
KEEL_API keel_tensor *keel_embed_pictures(keel_predictor *predictor, keel_tensor *pictures);

/* Tagged words. What gave it owns it until it next tags, and later versions may add fields at its
 * end. */
typedef struct keel_tagging {
    int64_t word_count;
    const char *const *words, *const *tags; /* with a CRF, the tags are each sentence's best path */
    const float *probabilities;             /* of each tag, over all paths; or NULL */
    int64_t sentence_count;
    const int64_t *sentence_ends; /* the position after each one's last word */
    const int64_t *starts, *ends; /* each word's bytes in the text of keel_tag_text; else NULL */
    /* [word_count, class_count], from keel_tag_file if its options ask for them; else NULL. */
    const float *all_probabilities;
} keel_tagging;

/* Tags a C string of UTF-8 with an encoder's head of tags, as one sentence of the words that its
 * tokenizer finds. A word has the tag of its first piece. A long text is read in windows that
 * overlap, so every word gets a tag. */
KEEL_API const keel_tagging *keel_tag_text(keel_predictor *predictor, const char *text);

/* The same for sentences that are split into words already, and stand end to end in `words`. The
 * result is the probabilities of all the tags, f32 [words, class_count]. */
KEEL_API keel_tensor *keel_predict_words(keel_predictor *predictor, int64_t sentence_count,
                                         const int64_t *sentence_ends, const char *const *words);

KEEL_END_DECLARATIONS

#endif
