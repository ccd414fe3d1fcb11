/* Named NumPy arrays: the members of an npz, the npy files of a folder, or one npy file. */
#ifndef KEEL_DATA_ARRAYS_NPY_SET_H
#define KEEL_DATA_ARRAYS_NPY_SET_H

#include "base/vocabulary.h"
#include "data/archive.h"
#include "data/arrays/array.h"

typedef struct keel_npy_set {
    keel_context *context;
    const char *path;
    keel_archive archive; /* zeroed unless it is an npz */
    bool is_folder;
    keel_vocabulary names;       /* without ".npy" */
    keel_vocabulary places;      /* by the name's number: its member or file */
    keel_dictionary *dictionary; /* of those that have been read */
    bool is_column_major;        /* the last of those */
    bool lends_dictionary;       /* by a large array, whose owner frees the dictionary */
} keel_npy_set;

/* Fills the struct, which must be closed even after a failure. It reads no array. */
bool keel_npy_set_open(keel_context *context, const char *path, keel_npy_set *set);
void keel_npy_set_close(keel_npy_set *set);

/* Reads an array that has not been read yet. Unless it is wanted `whole`, a large one stays where
 * it is. */
keel_array keel_npy_set_array(keel_npy_set *set, int64_t index, bool whole);

#endif
