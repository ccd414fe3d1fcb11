/* A text file, a line at a time; and finding a data set's files in a folder. */
#ifndef KEEL_DATA_TEXT_LINES_H
#define KEEL_DATA_TEXT_LINES_H

#include "base/vocabulary.h"
#include "data/dataset.h"
#include "data/text_file.h"
#include <keel/app.h>

typedef struct keel_lines {
    keel_memory *memory;
    const char *path;
    keel_span line; /* without its end; it lasts until the next */
    int64_t number; /* from 1 */

    keel_text_file *file;
    keel_text text;
    int64_t next;
    bool ended;
} keel_lines;

/* It must be closed even after a failure. It takes what keel_text_file_open does. */
keel_lines keel_lines_open(keel_memory *memory, const char *path, keel_decoding *decoding);
void keel_lines_close(keel_lines *lines);

/* False at the end, or after an error. */
bool keel_next_line(keel_lines *lines);

/* Raises an error if the line of that number is past the limit. */
bool keel_check_line_length(keel_memory *memory, const char *path, int64_t number, int64_t bytes);

/* Takes the next run of characters that are not white space off the front. False if there is none.
 */
bool keel_next_word(keel_span *rest, keel_span *word);

/* A file is itself. In a folder, it is the one whose name has "train", "dev", "test" or the like as
 * suits the purpose. It is "" if there is none to hold out, and after an error. */
keel_path keel_file_of_split(keel_memory *memory, const char *path, keel_purpose purpose);

/* The files that the flags lead to; the last two may be "". */
typedef struct keel_text_paths {
    keel_path train, valid, test;
} keel_text_paths;

keel_text_paths keel_find_text_paths(const keel_training *training);

/* Between a vocabulary and a JSON list of its strings. */
json_t *keel_list_strings(keel_memory *memory, const keel_vocabulary *vocabulary);
bool keel_read_strings(keel_memory *memory, const json_t *list, keel_vocabulary *vocabulary);

#endif
