/* A table's rows of data, one at a time, without its titles, header and notes. Empty rows and a
 * total are passed over too, unless each row is owed a prediction. */
#ifndef KEEL_DATA_TABLE_RECORDS_H
#define KEEL_DATA_TABLE_RECORDS_H

#include "data/table/converter.h"
#include "data/table/kept.h"

typedef struct keel_records {
    keel_memory *memory;
    const char *path;
    keel_layout layout;
    keel_scanner scanner; /* has the current row's line, and layout.width cells or more */

    keel_keeper *keeper;
    keel_text_file *file;
    keel_converter *converter; /* NULL for delimited text */
    int64_t converted_rows;
    keel_text text;
    bool ended, has_model, owes_rows, has_texts, is_of_format_1;
    bool has_value_like_total; /* in the first column, above the last row */
    int64_t first_line;        /* that may hold data */
    int64_t filled_line;       /* before which a row that is short is a title */
    int64_t note_line;         /* of the first lone cell since the last row of data; or 0 */
    int64_t notes, empty_rows;
} keel_records;

/* Fills a zeroed struct, which must be closed even after a failure. */
bool keel_records_open(keel_memory *memory, const char *path, const keel_layout_hints *hints,
                       keel_records *records);
void keel_records_close(keel_records *records);

/* False at the end, or after an error. */
bool keel_next_record(keel_records *records);

/* Its stages, for the row that was scanned. The first says whether what it is depends on text that
 * has not been read. The second raises an error if it is a broken row. */
bool keel_needs_to_see_more(const keel_records *records);
bool keel_holds_data(keel_records *records);

/* converted.c. The first reads the start of the file, to tell its format. The second gives the
 * numbers of a row of data their columns' marks, and refuses a formula that has no result. */
bool keel_choose_converter(keel_records *records, const keel_layout_hints *hints);
bool keel_settle_packed_cells(keel_records *records);

/* Puts the sheet and cell, or the number of a JSON record that shares its line, into an error that
 * starts with "PATH:LINE: ". Closing does so too. */
void keel_place_error(const keel_records *records);

bool keel_is_named_like_total(keel_span cell);

/* As keel_text_file_share. */
double keel_records_share(const keel_records *records);

/* Says how the file was read. */
void keel_note_on_layout(const keel_records *records, int64_t rows);

#endif
