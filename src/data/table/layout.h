/* How a table is laid out: its separator, header, columns and decimal marks. */
#ifndef KEEL_DATA_TABLE_LAYOUT_H
#define KEEL_DATA_TABLE_LAYOUT_H

#include "base/vocabulary.h"
#include "data/decoding.h"
#include "data/table/sample.h"

#include <keel/dataset.h>

typedef struct keel_layout_hints {
    int64_t header, decimal;
    const char *const *names; /* that a header would have */
    int64_t name_count;
    /* For a model that exists already, `names` has all its columns. */
    bool has_model, model_had_header;
    const json_t *described; /* those columns, as its description has them */
    int64_t widths[3];       /* that a table without a header may have for it */
    keel_decoding *decoding;
    /* For predicting: each row is owed a prediction, and the model has these kinds, by name. */
    bool owes_rows;
    const char *const *kinds;
    bool has_texts;     /* its cells may be sentences or whole documents */
    bool only_looks;    /* at the sample, so JSON may end after that */
    const char *advice; /* a sentence for when a column of the model is missing; or NULL */
    /* The file, if it is open already, and what has been read of it. The records take both over. */
    struct keel_text_file *file;
    keel_text start;
    struct keel_keeper *keeper; /* which gets some cells of each row; or NULL */
} keel_layout_hints;

static inline bool keel_hints_format_1(const keel_layout_hints *hints) {
    return hints->decoding && hints->decoding->format_version == 1;
}

/* A table for a model may have all its columns, all but the target, or only those that it uses. */
static inline bool keel_is_in_subset(const char *kind, int subset) {
    return subset == 0 || (subset == 1 && strcmp(kind, "target") != 0) ||
           strcmp(kind, "number") == 0 || strcmp(kind, "category") == 0;
}

/* Which of those three has so many columns; or -1. */
static inline int keel_find_subset(const keel_layout_hints *hints, int64_t width) {
    for (int subset = 0; subset < KEEL_COUNT(hints->widths); subset++)
        if (hints->widths[subset] == width)
            return subset;
    return -1;
}

typedef struct keel_layout_column {
    const char *title;  /* as the header has it; or "" */
    bool is_numeric;    /* in the sample */
    char mark;          /* '.' or ',', or '?' if nothing in the sample tells */
    bool has_own_marks; /* and so does not just follow the other columns */
    /* A number such as 1,234 that nothing explains; or NULL. */
    const char *ambiguous;
    int64_t ambiguous_line;
} keel_layout_column;

typedef struct keel_layout {
    keel_sample sample;
    int64_t width;
    int64_t header_row; /* in the sample; or -1 */
    bool has_row_names; /* in a first column that the header leaves out */
    int64_t first_row;  /* of the data */
    keel_layout_column *columns;
    const char **names; /* distinct, and never empty */
    keel_vocabulary vocabulary;
} keel_layout;

/* Fills a zeroed layout, which must be cleared even after a failure. */
bool keel_find_layout(keel_memory *memory, const char *path, keel_span text, bool is_packed,
                      const keel_layout_hints *hints, keel_layout *layout);
void keel_layout_clear(keel_layout *layout);

/* Its stages. The first sets `header_row` and `first_row`, and returns how many of the header's
 * cells come before the first column's: 1 for a comment sign, -1 where it has no name, else 0. */
int keel_find_header(keel_layout *layout, const keel_layout_hints *hints);
void keel_find_marks(keel_layout *layout, const keel_layout_hints *hints);

/* columns.c. The column that a flag names, or numbers from 1; or -1, for the second after an error.
 * The third takes the first column off a list with commas, and gives -1 if that has ended too. */
int64_t keel_find_column(const keel_layout *layout, const char *name);
int64_t keel_need_column(const keel_layout *layout, const char *path, const char *flag,
                         const char *name);
int64_t keel_next_listed_column(const keel_layout *layout, const char *path, const char *flag,
                                const char **list);

/* What the model has a column as, by its name or else by its position; or "". */
const char *keel_kind_in_model(const keel_layout *layout, const keel_layout_hints *hints,
                               int64_t column);

/* For a number such as 1.250 that nothing else explains: whether its mark is a decimal point or its
 * comma groups thousands, as the separator shows; and the error if that does not. */
bool keel_mark_is_point(char separator, keel_span cell);
bool keel_refuse_mark(keel_memory *memory, const char *path, int64_t line, const char *name,
                      keel_span cell);

/* Raises an error if nothing tells what the column's mark means. */
bool keel_check_mark(const keel_layout *layout, const char *path, int64_t column);

#endif
