/* Cutting the text of a table into records and cells. */
#ifndef KEEL_DATA_TABLE_SCANNER_H
#define KEEL_DATA_TABLE_SCANNER_H

#include "base/text.h"

enum {
    KEEL_SCANNER_PADDING = 32,
    KEEL_LINE_OF_KEYS = 0 /* of the header that JSON's keys make */
};

/* Rows that come from a workbook or from JSON are packed, so that no cell needs quotes: the line as
 * an int64_t; for each cell its kind, its text and a zero; and KEEL_PACKED_END. */
typedef enum keel_packed_kind {
    KEEL_PACKED_TEXT = 't',
    KEEL_PACKED_NUMBER = 'n',  /* whose decimal mark is known to be a point */
    KEEL_PACKED_FORMULA = 'f', /* with no result */
    KEEL_PACKED_END = '\n'
} keel_packed_kind;

/* The decimal point of a packed number; or NULL. */
static inline char *keel_packed_point(keel_span cell) {
    return cell.length > 0 && cell.text[-1] == KEEL_PACKED_NUMBER
               ? memchr(cell.text, '.', cell.length)
               : NULL;
}

typedef struct keel_scanner {
    keel_memory *memory;
    char separator; /* a space stands for any run of spaces and tabs */
    /* The text ends with a line end, and KEEL_SCANNER_PADDING more bytes may be read after it, as
     * they may after any cell. */
    const char *at, *end;
    int64_t next_line; /* at `at` */
    /* Whether a quote that would run over whole rows is part of its text, as in the tab-separated
     * corpora that quote nothing; and whether `end` is that of the file. */
    bool may_lack_quoting, is_at_end;
    bool is_packed;

    /* The last record. Its cells last until the next, and have no quotes around them. */
    int64_t line;
    KEEL_ARRAY(keel_span) cells;
    keel_text unescaped;
} keel_scanner;

/* False, with nothing taken, if the text ends first: at once, or inside quotes. */
bool keel_scan_record(keel_scanner *scanner);

void keel_scanner_clear(keel_scanner *scanner);

#endif
