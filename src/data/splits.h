/* Which of a data set's own splits serves a purpose, and how their names are told. */
#ifndef KEEL_DATA_SPLITS_H
#define KEEL_DATA_SPLITS_H

#include <keel/dataset.h>

#define KEEL_SPLITS 3
#define KEEL_NO_SPLIT ((keel_data_split)KEEL_SPLITS)

typedef enum keel_purpose {
    KEEL_FOR_TRAINING,
    KEEL_FOR_VALID,
    KEEL_FOR_TEST, /* and for predicting */
    KEEL_FOR_OWN_VALID,
    KEEL_FOR_OWN_TEST,
    KEEL_FOR_OWN_HELD_OUT /* either of those two, the test split first */
} keel_purpose;

/* Whether it is no error if the data set has no such part. */
static inline bool keel_is_optional(keel_purpose purpose) {
    return purpose >= KEEL_FOR_OWN_VALID;
}

keel_data_split keel_choose_split(keel_purpose purpose, const bool present[KEEL_SPLITS]);

/* The words for a split in the names of arrays and folders, up to a NULL. */
const char *const *keel_split_words(keel_data_split split);

/* Whether one of those is a word of the name, as in train_set or ptb.train.txt. */
bool keel_names_split(const char *name, keel_data_split split);

#endif
