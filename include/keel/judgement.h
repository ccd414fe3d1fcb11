/* libkeel-data: telling which job a file or folder is for, as `keel train` does when it is given no
 * recipe. docs/choosing.md has the rules. */
#ifndef KEEL_JUDGEMENT_H
#define KEEL_JUDGEMENT_H

#include <keel/dataset.h>

KEEL_BEGIN_DECLARATIONS

/* The library owns it, and later versions may add fields at its end. */
typedef struct keel_judgement {
    /* The keel_data_kind to open it as. It is never KEEL_DATA_AUTO, KEEL_DATA_IMAGES or
     * KEEL_DATA_WORDS. */
    int64_t kind;
    int64_t rival;      /* another that fits as well, so a person must say; or KEEL_DATA_AUTO */
    uint64_t possible;  /* the bit 1 << kind of those two, and of any other that it could be */
    const char *reason; /* one line that can follow the path, such as "is a table of 9 columns" */
} keel_judgement;

/* Judges by the first 500 rows of a file, or by the names of some of a folder's files, and sends no
 * notes. It takes the options that the data would be opened with, or NULL: those that name columns
 * count as evidence, and `kind` does not.
 *
 * It reads nothing of a pipe, which it takes for a table unless the options name a column of texts
 * or of paths. It is an error if the data is of no kind at all, but data that gets a judgement may
 * still have faults that only opening it finds. The result lasts as long as the context. */
KEEL_API const keel_judgement *keel_judge_data(keel_context *context, const char *path,
                                               const keel_dataset_options *options);

KEEL_END_DECLARATIONS

#endif
