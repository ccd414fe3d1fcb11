/* What the readers of text share: their files, and their vocabularies in a description. */
#ifndef KEEL_DATA_TEXT_TEXT_DATASET_H
#define KEEL_DATA_TEXT_TEXT_DATASET_H

#include "data/dataset.h"

/* A file is itself. In a folder, it is the one whose name has "train", "dev", "test" or the like as
 * suits the purpose. It is "" if there is none to hold out, and after an error. */
keel_path keel_file_of_split(keel_memory *memory, const char *path, keel_purpose purpose);

/* The files that a data set's path and options lead to; all but the first may be "". */
void keel_find_split_files(const keel_dataset *dataset, keel_path paths[KEEL_SPLITS]);

/* The first makes that part of the description an object with the strings under `key`. The second
 * reads such a list back. */
void keel_describe_strings(keel_dataset *dataset, const char *part, const char *key,
                           const keel_vocabulary *strings);
bool keel_read_strings(keel_memory *memory, const json_t *list, keel_vocabulary *vocabulary);

#endif
