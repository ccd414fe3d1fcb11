/* A table with a column that names pictures. */
#ifndef KEEL_DATA_IMAGES_PATH_TABLE_H
#define KEEL_DATA_IMAGES_PATH_TABLE_H

#include "data/images/stream.h"
#include "data/table/survey.h"

/* Whether the path is a folder or a picture, sound or not. If it is neither, it is taken for a
 * table; and if it is arrays, that is an error. */
bool keel_names_pictures(keel_context *context, const char *path);

keel_choose_function keel_choose_paths;

/* For a table that may have none, and so by stricter rules: a column whose cells end as the names
 * of pictures do, or one of the first whose cells are all such names without their ending. */
typedef struct keel_picture_column {
    int64_t index; /* or -1 */
    bool are_found;
} keel_picture_column;

keel_picture_column keel_find_picture_column(const keel_survey *survey);

/* Adds to the stream the pictures that a table's rows name, from `first` on. A name counts from the
 * table's folder, the working folder or a subfolder of the first, and may lack its ending. */
bool keel_add_named_pictures(keel_picture_stream *stream, const char *table,
                             const keel_labelled_rows *rows, int64_t first);

/* pictures.c. Reads the data set's test split alone, into a stream and rows that are empty. */
bool keel_read_test_pictures(keel_dataset *dataset, keel_picture_stream *stream,
                             keel_labelled_rows *rows);

#endif
