/* The first rows of a table, from which its layout is worked out. */
#ifndef KEEL_DATA_TABLE_SAMPLE_H
#define KEEL_DATA_TABLE_SAMPLE_H

#include "data/table/scanner.h"

typedef struct keel_sample_row {
    int64_t line;
    int64_t first, count; /* of its cells */
    int64_t filled;       /* the cells that are not empty */
    int64_t reach;        /* the cells up to the last of those */
} keel_sample_row;

typedef struct keel_sample {
    keel_memory *memory;
    char separator;
    bool is_packed;                   /* and so each cell has its keel_packed_kind before it */
    int64_t first_line;               /* after one that names the separator */
    int64_t width;                    /* the commonest count of cells */
    int64_t regular;                  /* the rows that have it */
    KEEL_ARRAY(keel_sample_row) rows; /* none is blank */
    KEEL_ARRAY(int64_t) starts;
    keel_text characters;
} keel_sample;

/* Where two cut equally well the earlier wins: the later ones are likelier to occur inside cells.
 */
#define KEEL_SEPARATORS "\t;|, "
#define KEEL_SEPARATORS_OF_TEXTS "\t;|,"
#define KEEL_ONE_COLUMN "\t"

enum {
    KEEL_SAMPLE_ROWS = 500,
    KEEL_ANY_NAME = -1 /* a `name_count` for a header alone, in which any text is a name */
};

/* Cuts the text, which is as a keel_scanner needs it, by that one of the `separators` which brings
 * out the most of the `names`, or else suits it best. `may_lack_quoting` is for tabs. */
bool keel_take_sample(keel_memory *memory, keel_span text, const char *separators,
                      bool may_lack_quoting, const char *const *names, int64_t name_count,
                      keel_sample *sample);

/* The same for packed rows, whose separator counts as a comma. */
bool keel_take_packed_sample(keel_memory *memory, keel_span text, keel_sample *sample);
void keel_sample_clear(keel_sample *sample);

/* Adds the record that was scanned last, unless it is blank. */
void keel_add_to_sample(keel_sample *sample, const keel_scanner *scanner);

/* Trimmed. It is empty past the row's end. */
static inline const char *keel_sample_cell(const keel_sample *sample, int64_t row, int64_t column) {
    const keel_sample_row *cells = &sample->rows.items[row];
    return column < cells->count
               ? sample->characters.items + sample->starts.items[cells->first + column]
               : "";
}

#endif
