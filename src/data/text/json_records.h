/* The records of a JSON file, one at a time: the items of a list, or objects one after another, as
 * in JSON Lines. Only the current one is in memory. */
#ifndef KEEL_DATA_TEXT_JSON_RECORDS_H
#define KEEL_DATA_TEXT_JSON_RECORDS_H

#include "data/text_file.h"

typedef struct keel_json_records {
    keel_memory *memory;
    const char *path;
    json_t *record;   /* an object or a list; it lasts until the next */
    keel_span found;  /* its text, with more of the file after it */
    int64_t line;     /* where it starts, from 1 */
    int64_t number;   /* from 1 */
    bool shares_line; /* with the record before it */

    keel_text_file *file;
    keel_text text;
    int64_t next;          /* the first byte of `text` that has not been passed */
    int64_t lines, column; /* that have, and characters of the last line */
    int64_t list_line;     /* where the list that is open starts; or 0 */
    bool has_rows;         /* a list of plain values is a record */
    bool keeps_text;       /* since a pipe cannot be read again */
} keel_json_records;

/* It must be closed even after a failure. It takes what keel_text_file_open does. */
keel_json_records keel_json_records_open(keel_memory *memory, const char *path,
                                         keel_decoding *decoding);
void keel_json_records_close(keel_json_records *records);

/* The same for a table's rows, which may be lists, and which can be gone through again. It takes
 * over the file, and what has been read of it. */
keel_json_records keel_json_rows_open(keel_memory *memory, const char *path, keel_text_file *file,
                                      keel_text start);
bool keel_json_records_rewind(keel_json_records *records);

/* False at the end, or after an error. Python's NaN is null. */
bool keel_next_json_record(keel_json_records *records);

/* Its stages, which set `found` and `record`. */
bool keel_find_json_record(keel_json_records *records);
bool keel_parse_json_record(keel_json_records *records);

#endif
