/* Reads a training log, from lines or from a list in JSON. */
#ifndef KEEL_CLI_REPORT_LOG_READER_H
#define KEEL_CLI_REPORT_LOG_READER_H

#include "report/clock_time.h"
#include "report/json/stream.h"
#include "report/log/columns.h"
#include "report/log/history.h"

typedef struct keel_log_reader {
    keel_report_input *input;
    /* A pattern keeps the series that it names; or if it names none, the lines that it matches.
     * Which of those it is shows only at the end. */
    keel_log_history whole, matching;
    keel_log_entry entry;
    keel_log_columns columns;
    keel_timestamps timestamps;
    keel_text line;
    keel_bad_lines bad_objects, bad_rows;
} keel_log_reader;

/* How sure it is that a file is a training log. */
typedef enum keel_log_evidence {
    KEEL_NO_LOG,
    KEEL_SOME_SERIES,
    KEEL_PLACED_SERIES,
    KEEL_LOSS_CURVE
} keel_log_evidence;

/* It must be closed even after a failure. Closing it moves the series to `history`. The mark is 0
 * for the one that the log shows. */
void keel_log_reader_open(keel_log_reader *self, keel_report_input *input);
keel_log_evidence keel_log_reader_close(keel_log_reader *self, char decimal_mark,
                                        keel_log_history *history);

void keel_log_take_line(keel_log_reader *self, keel_span line);

/* Reads a list of records, whose opening bracket is taken. */
void keel_log_take_list(keel_log_reader *self, keel_json_stream *stream);

#endif
