/* Finding the pairs of IDX files in a folder such as MNIST's. */
#ifndef KEEL_DATA_ARRAYS_IDX_FOLDER_H
#define KEEL_DATA_ARRAYS_IDX_FOLDER_H

#include <keel/keel.h>

#include <limits.h>

typedef struct keel_idx_pair {
    char images[PATH_MAX], labels[PATH_MAX]; /* empty if there is no such pair */
} keel_idx_pair;

/* `path` is a folder, or one file of images. Files are paired by what precedes "images" and
 * "labels" in their names; a pair with "t10k" or "test" there is the test split. On success there
 * is at least one pair. A file that is named outright counts as the training pair. */
bool keel_find_idx_pairs(keel_context *context, const char *path, keel_idx_pair *train,
                         keel_idx_pair *test);

/* Whether a file has the name of the images or the labels of such a pair. */
bool keel_is_idx_name(const char *name);

#endif
