/* Tagging a file that has tags of its own, to score them. */
#ifndef KEEL_DATA_TEXT_TAGGER_H
#define KEEL_DATA_TEXT_TAGGER_H

#include "data/text/corpus.h"

#include <keel/dataset.h>
#include <keel/tagger.h>

/* The tagger owns all of it. */
typedef struct keel_scored_tagging {
    const keel_corpus *corpus;
    const keel_tagging *tagging;
    const keel_vocabulary *tags; /* the model's */
} keel_scored_tagging;

/* It reads the file as training does, and gives all probabilities. */
bool keel_tag_scored_file(keel_tagger *tagger, const char *path,
                          const keel_dataset_options *options, keel_scored_tagging *scored);

#endif
