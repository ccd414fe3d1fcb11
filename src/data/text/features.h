/* What a tagger sees of a word: its shape, its affixes, and the word itself, in lower case. */
#ifndef KEEL_DATA_TEXT_FEATURES_H
#define KEEL_DATA_TEXT_FEATURES_H

#include "data/text/corpus.h"

#include <keel/dataset.h>

/* Adds the features of the words of those sentences (NULL for all). Affixes need two words. */
bool keel_collect_features(const keel_corpus *corpus, const int64_t *sentences, int64_t count,
                           keel_vocabulary *features);

/* i64 [words + 1, KEEL_WORD_FEATURES], by the corpus's number for a word, with -1 for a feature
 * that is not known. The first of a word is always known, and the last row is -1 throughout. */
keel_tensor *keel_number_features(keel_context *context, const keel_corpus *corpus,
                                  const keel_vocabulary *features);

#endif
