/* Named NumPy arrays: the members of an npz, the npy files of a folder, or one npy file. */
#ifndef KEEL_DATA_BUNDLE_H
#define KEEL_DATA_BUNDLE_H

#include "base/vocabulary.h"
#include "data/array.h"

typedef struct keel_bundle {
    keel_context *context;
    const char *path;
    struct zip *archive;                /* or NULL */
    struct keel_memory_file *in_memory; /* the archive's bytes; or NULL */
    bool is_folder;
    keel_vocabulary names;       /* without ".npy" */
    keel_vocabulary places;      /* by the name's number: its member or file */
    keel_dictionary *dictionary; /* of those that have been read */
    bool is_column_major;        /* the last of those */
    bool is_drawn_on;            /* by a large array, whose owner frees the dictionary */
} keel_bundle;

/* Fills the struct, which must be closed even after a failure. It reads no array. */
bool keel_bundle_open(keel_context *context, const char *path, keel_bundle *bundle);
void keel_bundle_close(keel_bundle *bundle);

/* Reads an array that has not been read yet. Unless it is wanted `whole`, a large one stays where
 * it is. */
keel_array keel_bundle_array(keel_bundle *bundle, int64_t index, bool whole);

#endif
