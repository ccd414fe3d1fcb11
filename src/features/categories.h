/* The values of a category or the classes of a target, and which of them a cell means. Training and
 * prediction both look cells up here, so they agree. */
#ifndef KEEL_FEATURES_CATEGORIES_H
#define KEEL_FEATURES_CATEGORIES_H

#include "base/vocabulary.h"

enum {
    KEEL_UNSEEN_CATEGORY = -1,
    KEEL_NO_CATEGORY = -2 /* the cell is a missing value */
};

/* Room for the forms of a cell. A zeroed one is empty. */
typedef struct keel_cell_scratch {
    keel_text tidy, key;
} keel_cell_scratch;

void keel_cell_scratch_clear(keel_memory *memory, keel_cell_scratch *scratch);

/* What the spellings of one value share: the bytes of `number` unless that is NaN, or else the text
 * without its letter case or a last full stop. It lies in `scratch`. */
keel_span keel_spelling_key(keel_memory *memory, keel_span tidy, double number, keel_text *scratch);

/* A zeroed one is empty. */
typedef struct keel_categories {
    char mark; /* the decimal mark of those that are numbers */
    keel_vocabulary names, keys;
    KEEL_ARRAY(int64_t) positions; /* by key; KEEL_UNSEEN_CATEGORY if several names have it */
    bool has_words, has_codes, has_twins;
} keel_categories;

/* False if the name is there already, or after an error. */
bool keel_add_category(keel_memory *memory, keel_categories *categories, const char *name,
                       keel_cell_scratch *scratch);
void keel_categories_clear(keel_memory *memory, keel_categories *categories);

/* The position of the name that the cell is, or else of the only one that it is another spelling
 * of. `mark` is the cell's decimal mark, if that is known. */
int64_t keel_find_category(keel_memory *memory, const keel_categories *categories, keel_span cell,
                           char mark, keel_cell_scratch *scratch);

#endif
