/* A text file, a line at a time. */
#ifndef KEEL_DATA_TEXT_LINES_H
#define KEEL_DATA_TEXT_LINES_H

#include "data/text_file.h"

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

#endif
