/* libkeel-data: users' files as batches, with the transforms that were fitted on their training
 * rows. It reads what `keel train` and `keel predict` read, in the same way, and tells what it
 * decided through keel/notes.h. docs/datasets.md opens with an example. */
#ifndef KEEL_DATASET_H
#define KEEL_DATASET_H

#include <keel/keel.h>

KEEL_BEGIN_DECLARATIONS

typedef struct keel_dataset keel_dataset;

typedef enum keel_data_kind {
    KEEL_DATA_AUTO = 0,   /* told by the content */
    KEEL_DATA_TABLE = 1,  /* CSV and its like, xlsx and JSON Lines */
    KEEL_DATA_ARRAYS = 2, /* an npy, an npz or a folder of npy; or tensors */
    KEEL_DATA_IDX = 3,    /* MNIST's files */
    KEEL_DATA_IMAGES = 4, /* PNG, JPEG and WebP, in a subfolder for each class */
    /* The three above with no targets, as [rows, height, width, channels]. It must be asked for. */
    KEEL_DATA_UNLABELLED_IMAGES = 5,
    /* Text, which must be asked for too. keel_dataset_loader says what a batch of each holds. */
    KEEL_DATA_SENTENCES = 6, /* with a tag for each word: CoNLL-U, columns or word/TAG */
    KEEL_DATA_STORIES = 7,   /* with questions and their answers, in bAbI's layout */
    KEEL_DATA_WORDS = 8,     /* running text, as the words between its spaces */
    KEEL_DATA_TEXT = 9,      /* running text, for keel_dataset_tokenize */
    /* JSON or JSON Lines of messages, ShareGPT, Alpaca, or prompts and completions; for
     * keel_dataset_apply_template */
    KEEL_DATA_CONVERSATIONS = 10,
    /* A text or a pair of texts, with a class or a number: columns of a table, or text files in a
     * subfolder for each class; for keel_dataset_encode_texts */
    KEEL_DATA_LABELLED_TEXTS = 11,
    /* Pictures for a pretrained model: a subfolder for each class, or a table of paths and targets.
     * It must be asked for, and pictures.h has the rest. */
    KEEL_DATA_PICTURES = 12
} keel_data_kind;

typedef enum keel_data_split {
    KEEL_SPLIT_TRAIN = 0,
    KEEL_SPLIT_VALID = 1,
    KEEL_SPLIT_TEST = 2
} keel_data_split;

/* The values of the options below. */
enum {
    KEEL_TASK_AUTO = 0,
    KEEL_TASK_CLASSIFY = 1,
    KEEL_TASK_REGRESS = 2
};
enum {
    KEEL_HEADER_AUTO = 0,
    KEEL_HEADER_YES = 1,
    KEEL_HEADER_NO = 2
};
enum {
    KEEL_DECIMAL_AUTO = 0,
    KEEL_DECIMAL_POINT = 1,
    KEEL_DECIMAL_COMMA = 2
};
enum {
    KEEL_GAPS_AUTO = 0,
    KEEL_GAPS_DROP = 1,
    KEEL_GAPS_KEEP = 2
};
enum {
    KEEL_SPELLINGS_AUTO = 0,
    KEEL_SPELLINGS_MERGE = 1,
    KEEL_SPELLINGS_KEEP = 2
};
enum {
    KEEL_DATE_ORDER_AUTO = 0,
    KEEL_DATE_ORDER_DMY = 1,
    KEEL_DATE_ORDER_MDY = 2,
    KEEL_DATE_ORDER_YMD = 3
};

/* A field has the name and the meaning of a flag of `keel train`, and messages call it by that:
 * "--target-gaps drop" is `target_gaps = KEEL_GAPS_DROP`. NULL or 0, the default, leaves the choice
 * to keel. */
typedef struct keel_dataset_options {
    uint32_t size, marker; /* set by the init function */
    int64_t kind;          /* a keel_data_kind */
    /* The paths of the other splits. By default they are the data's own, such as x_test in an npz.
     * With no validation split at all, a tenth of the rows is held out, which `seed` chooses. */
    const char *valid, *test;
    uint64_t seed;
    /* Default KEEL_RUN_FORMAT. A run of an older format goes on only if it is read as it was. */
    int64_t run_format;
    const char *encoding; /* of text, such as "gbk" */

    /* Tables. A column is a name, or a number from 1. Arrays take the first two. */
    const char *target;                        /* a column; default the last */
    int64_t task;                              /* a KEEL_TASK value */
    const char *ignore, *numbers, *categories; /* columns, between commas */
    int64_t header, decimal;                   /* a KEEL_HEADER and a KEEL_DECIMAL value */
    int64_t target_gaps;      /* a KEEL_GAPS value: for a target, such as NA, that may be a class */
    int64_t target_spellings; /* a KEEL_SPELLINGS value: for classes such as Aa and AA */

    /* Images. */
    int64_t image_size; /* the side of the square that they are brought to */

    /* Text. */
    int64_t word_column, tag_column; /* of sentences, from 1 */
    int64_t memories;        /* of stories: the latest sentences that a question keeps; 50 */
    int64_t vocabulary;      /* of words: the most to keep, "<eos>" and "<unk>" first; 20,000 */
    int64_t sequence_length; /* of words: those in a row of a batch; 35 */
    /* Of labelled texts, which take a table's `target`, `task`, `header`, `decimal` and the two
     * `target_` fields too: a column, or two with a comma between them. */
    const char *text;
    const char *paths; /* the same for pictures: the column that names their files */
    /* Of a table of inputs: columns, between commas, whose cells are kept for the caller. */
    const char *keep;

    /* Nonzero reads a table as `keel train table` does, into the finished rows of features that
     * docs/features.md describes, with its dates and short texts. Then no rows are held out. */
    int64_t features;
    const char *dates, *texts; /* with `features`: columns, between commas */
    int64_t date_order; /* with `features`: a KEEL_DATE_ORDER value, for dates such as 10/11/12 */
    /* Of each workbook: a name, or a number from 1. The default is the first that shows. */
    const char *sheet;
} keel_dataset_options;

KEEL_API void keel_dataset_options_init(keel_dataset_options *options, size_t size);

/* What a file or folder is taken for. It is never text, and a missing one gets the kind whose
 * reader will say so. It reads nothing of a pipe. KEEL_DATA_AUTO on an error. */
KEEL_API keel_data_kind keel_kind_of_data(keel_context *context, const char *path);

/* Reads a file or folder, splits it, and fits the transforms on the training rows alone. Large
 * arrays stay in their files, and images are decoded once into a temporary one. It reports
 * progress, and can be stopped, only while it checks pictures or reads a large table's `features`.
 */
KEEL_API keel_dataset *keel_open_dataset(keel_context *context, const char *path,
                                         const keel_dataset_options *options);

/* The same for tensors, as if they were x and y of an npz. It keeps them alive, with no copy if
 * they are on the CPU. */
KEEL_API keel_dataset *keel_dataset_new(keel_tensor *inputs, keel_tensor *targets,
                                        const keel_dataset_options *options);

/* Frees a data set before its context would. Its loaders stay valid. */
KEEL_API void keel_dataset_free(keel_dataset *dataset);

/* The library owns it, and later versions may add fields at its end. */
typedef struct keel_dataset_info {
    int64_t kind;    /* a keel_data_kind */
    int64_t rows[3]; /* by keel_data_split; for running text, its words or tokens */
    /* Those of the training split, and any that were held out from them for validation. */
    int64_t rows_before_split;
    int64_t rank, shape[KEEL_MAX_RANK]; /* of one row of a batch's inputs; none for text */
    int64_t class_count;                /* 0 for regression */
    const char *const *class_names;
    int64_t output_count;     /* the classes, or the values that are regressed */
    const double *deviations; /* of each of those values; NULL for classes */
    double least, most;       /* the range of unlabelled images' values */
    const char *characters;   /* of KEEL_DATA_TEXT: each that any split has, in Unicode's order */
    /* After keel_dataset_apply_template or keel_dataset_encode_texts: the rows that it cut, a
     * conversation perhaps to nothing, and the tokens of the longest that is left. */
    int64_t cut_count, longest;
    int64_t texts_per_row; /* of labelled texts: 1, or 2 for pairs */
    int64_t tokens[3];     /* of each split, after keel_dataset_encode_texts */
    /* Of their training rows, from 0 to 1: those in another script than Latin, or with more signs
     * of another language than of English. */
    double foreign_share;
    const double *means; /* of the values that are regressed; NULL for classes */
    uint64_t digests[3]; /* of pictures: a hash of each split's pixels and targets; else 0 */
} keel_dataset_info;

/* The result lasts as long as the data set. */
KEEL_API const keel_dataset_info *keel_dataset_describe(const keel_dataset *dataset);

/* The fitted transforms, borrowed: the JSON text of a run's description that has no "model" yet.
 * keel_predictor_new_with takes that of a table, arrays or labelled images. */
KEEL_API const char *keel_dataset_transforms(const keel_dataset *dataset);

/* Turns a KEEL_DATA_TEXT into ids, once, before it has loaders. This is a step of its own, so that
 * a model can be made for the text's `characters`, or fetched only once the text is known to be
 * sound. With no tokenizer, a character's id is its position in `characters`, as
 * keel_language_model_new numbers them. A row of a batch has `sequence_length` tokens, or fewer if
 * its split is that short. */
KEEL_API bool keel_dataset_tokenize(keel_dataset *dataset, keel_tokenizer *tokenizer,
                                    int64_t sequence_length);

/* The same step for KEEL_DATA_CONVERSATIONS, by the model's chat template and tokenizer. Each is
 * cut at `context` tokens, and left out if none of its answers is within those. Notes say how many
 * were, and show one. A template that prints the date gets 26 July 2024, so that runs repeat. */
KEEL_API bool keel_dataset_apply_template(keel_dataset *dataset, keel_language_model *model,
                                          int64_t context);

/* A text of a KEEL_DATA_LABELLED_TEXTS, as a C string of UTF-8: `part` is 0, or 1 for the second of
 * a pair. It lasts until keel_dataset_encode_texts. NULL, with no error, if there is no such text.
 */
KEEL_API const char *keel_dataset_text(const keel_dataset *dataset, keel_data_split split,
                                       int64_t row, int64_t part);

/* Turns a KEEL_DATA_LABELLED_TEXTS into the encoder's tokens, once, before it has loaders. A row is
 * cut at the encoder's limit. Notes say how many were. */
KEEL_API bool keel_dataset_encode_texts(keel_dataset *dataset, keel_encoder *encoder);

/* The ids that stand for a word of a sentence: one that every word has, then its shape, 3 prefixes,
 * 4 suffixes, and last the word itself. */
#define KEEL_WORD_FEATURES 10

/* Turns a KEEL_DATA_SENTENCES into the encoder's tokens, once, before it has loaders. Its batches
 * are then packed as encoder.h says, with a row for each window of keel_encode_words, and have two
 * more tensors, both i64 [items]: the place of each word's first piece, and its tag. An item with
 * the tag -1 follows each sentence, and more fill the batch. */
KEEL_API bool keel_dataset_encode_words(keel_dataset *dataset, keel_encoder *encoder);

enum {
    KEEL_TAGGED_PLACES = KEEL_TEXT_TENSORS,
    KEEL_TAGGED_TAGS = KEEL_TEXT_TENSORS + 1,
    KEEL_TAGGED_TENSORS = KEEL_TEXT_TENSORS + 2
};

/* A new loader over a split; or NULL, with no error, if there is no such split. A batch is the
 * inputs, unscaled as keel_predict takes them; and the targets, as classes in i64 [rows] or as
 * values [rows, output_count]. keel_prepare_inputs and keel_prepare_targets scale them. A row whose
 * class training never saw has -100, which keel_cross_entropy ignores. A batch of unlabelled images
 * is one tensor, and their own test split serves for validation.
 *
 * Text differs. Its classes are the tags or the words, and running text holds out its last tenth.
 *
 *  - Sentences: features [rows, time, KEEL_WORD_FEATURES] and tags [rows, time], in i64, of
 *    sentences of like length. Padding and an unknown feature are -1, and an unknown tag -2.
 *  - Stories: words in i32 [rows, 1 + sentences, words], padded with -1, of a question and then its
 *    story from the end back; and answers in i64 [rows].
 *  - Running text: ids, and the ids that follow them or -100 past the end, both i64
 *    [rows, sequence_length]. With words, each row goes on where that row of the last batch ended,
 *    so they are never shuffled. With tokens, training cuts the text at new places each epoch.
 *  - Conversations: the packed batch of language.h, for keel_counted_states. Its sizes are rounded
 *    up to one of a few, with places of 0 and targets of -100.
 *
 * `shuffle` and `drop_last` apply to the training split alone, so one set of options serves all
 * three. `rows` and `lengths` must be NULL. */
KEEL_API keel_loader *keel_dataset_loader(keel_dataset *dataset, keel_data_split split,
                                          const keel_loader_options *options);

/* The fold of each row of the training split, in the order of its loader without shuffling: i64
 * [rows] on the CPU. It takes a table, arrays or labelled images, and a `count` from 2 to 1,000.
 * The option `seed` chooses them. Each fold has nearly the same share of each class, or of each
 * range of the first regressed value. Duplicate rows share a fold, so a fold is empty only if fewer
 * than `count` rows differ. */
KEEL_API keel_tensor *keel_dataset_folds(keel_dataset *dataset, int64_t count);

/* New rows for a model that is trained, read a batch at a time. */
typedef struct keel_inputs keel_inputs;

/* Opens a table, arrays, an image, a folder of images or stories, to be read as the predictor's
 * training data was. Targets may be there or not. Of the options it takes `kind`, `encoding`,
 * `header`, `decimal`, `sheet` and `keep`. It keeps the predictor alive. */
KEEL_API keel_inputs *keel_open_inputs(keel_predictor *predictor, const char *path,
                                       const keel_dataset_options *options);
KEEL_API void keel_inputs_free(keel_inputs *inputs);

/* The next rows in their order, on the CPU and as keel_predict takes them. They are borrowed until
 * the next call. NULL at the end, and on an error. */
KEEL_API keel_tensor *keel_inputs_next(keel_inputs *inputs);

/* The path of the image in that row, counted from 0 over all batches, and borrowed; or NULL, with
 * no error, if the rows are no files or there is no such row. */
KEEL_API const char *keel_inputs_name(const keel_inputs *inputs, int64_t row);

/* The columns that the option `keep` names, as the file has them. The library owns it, and later
 * versions may add fields at its end. */
typedef struct keel_kept_cells {
    int64_t column_count, row_count; /* both 0 if it names none */
    const char *const *names;
    const char *const *cells; /* in UTF-8, row by row */
} keel_kept_cells;

/* Those of all the rows that have been read. They last until the next call with these inputs. */
KEEL_API const keel_kept_cells *keel_inputs_kept(keel_inputs *inputs);

/* The arrays of an npz, of a folder of npy files or of one npy, by their names without ".npy". One
 * whose dtype keel cannot hold is left out with a note, unless all are. */
KEEL_API keel_dictionary *keel_load_arrays(keel_context *context, const char *path);

KEEL_END_DECLARATIONS

#endif
