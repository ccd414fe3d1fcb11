/* A short text as hashed n-grams. Stored runs depend on every detail, which docs/formats.md fixes.
 */
#ifndef KEEL_FEATURES_NGRAMS_H
#define KEEL_FEATURES_NGRAMS_H

#include "features/categories.h"

enum {
    KEEL_MOST_TEXT_SLOTS = 256,
    KEEL_MOST_TEXT_BUCKETS = 1 << 22
};

/* Writes distinct ids in [0, buckets) until the slots are full: those of the words, then of the
 * pairs of words, then of each word's runs of three characters. It fills the other slots with -1,
 * and returns how many ids it wrote. */
int64_t keel_hash_ngrams(keel_memory *memory, keel_span cell, int64_t slots, int64_t buckets,
                         keel_cell_scratch *scratch, float *ids);

#endif
