/* Batches of a corpus's sentences, for a tagger. */
#ifndef KEEL_DATA_TEXT_SENTENCES_H
#define KEEL_DATA_TEXT_SENTENCES_H

#include "data/text/features.h"

/* Loads what the training's paths name, and sets its loaders. A batch is features
 * [batch, time, KEEL_FEATURES] and tags [batch, time], both padded with -1; a tag that training
 * lacks is -2. Returns a description with "inputs" and "outputs". */
json_t *keel_load_sentences(keel_training *training, keel_corpus_settings settings);

/* A loader of the corpus's sentences, and in `lengths` how long each is. With `tags` it is as
 * above, and cuts a very long sentence into pieces. Without, it has the sentences' numbers in their
 * place. */
keel_loader *keel_sentence_loader(keel_context *context, const keel_corpus *corpus,
                                  const keel_vocabulary *features, const keel_vocabulary *tags,
                                  keel_tensor **lengths);

#endif
