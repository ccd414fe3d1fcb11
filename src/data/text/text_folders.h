/* Folders in which each file is one text. */
#ifndef KEEL_DATA_TEXT_TEXT_FOLDERS_H
#define KEEL_DATA_TEXT_TEXT_FOLDERS_H

#include "data/images/list.h"
#include "data/labelled.h"

bool keel_has_text_name(const char *name);

/* An empty list, to which keel_list_images adds text files. */
keel_image_list keel_new_text_list(keel_context *context);

/* Says what has been passed over under `path`. It is an error if there is no text. */
bool keel_check_text_list(const keel_image_list *list, const char *path);

/* The file without space at its ends, which lies in `scratch`. */
keel_span keel_read_text_of_file(keel_memory *memory, const char *path, keel_decoding *decoding,
                                 keel_text *scratch);

/* keel_read_labelled_table for a folder with a subfolder for each class. */
bool keel_read_labelled_folder(keel_dataset *dataset, const char *path, keel_labelled_rows *rows);

#endif
