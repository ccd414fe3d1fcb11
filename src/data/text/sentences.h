/* Batches of a corpus's sentences, for a tagger. */
#ifndef KEEL_DATA_TEXT_SENTENCES_H
#define KEEL_DATA_TEXT_SENTENCES_H

#include "data/text/features.h"

/* A loader of the corpus's sentences, which has their lengths. With `tags`, a batch is as
 * keel/dataset.h says, and a very long sentence is cut into pieces. Without, it has the sentences'
 * numbers in the tags' place. */
keel_loader *keel_sentence_loader(keel_context *context, const keel_corpus *corpus,
                                  const keel_vocabulary *features, const keel_vocabulary *tags);

#endif
