/* What every parser is told about its file, and where it leaves warnings. */
#ifndef KEEL_CLI_REPORT_INPUT_H
#define KEEL_CLI_REPORT_INPUT_H

#include "base/vocabulary.h"
#include "data/messages.h"
#include "data/text/lines.h"
#include "text/regex.h"

typedef struct keel_report_input {
    keel_memory *memory;
    const char *path;
    keel_regex *match;        /* or NULL, to keep everything */
    keel_vocabulary warnings; /* without the path */
    int64_t line;             /* being read, from 1 */
    bool ends_in_hole;        /* what was read last ended in zero bytes */
} keel_report_input;

static inline bool keel_input_keeps(const keel_report_input *input, keel_span text) {
    return !input->match || keel_regex_find(input->match, text);
}

/* The same words are noted once. */
void keel_input_warn(keel_report_input *input, const char *format, ...) KEEL_PRINTF(2);

/* A crash leaves files that are cut off, or have runs of zero bytes. If the error that stands is
 * one of those, this makes it a warning, readies the lines to go on, and returns true. */
bool keel_input_recover(keel_report_input *input, keel_lines *lines);

typedef struct keel_bad_lines {
    int64_t count, first;
} keel_bad_lines;

static inline void keel_count_bad_line(const keel_report_input *input, keel_bad_lines *bad) {
    if (bad->count++ == 0)
        bad->first = input->line;
}

void keel_warn_of_bad_lines(keel_report_input *input, keel_bad_lines bad, const char *cause);

#endif
