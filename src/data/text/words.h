/* Running text as numbered words, for a language model. */
#ifndef KEEL_DATA_TEXT_WORDS_H
#define KEEL_DATA_TEXT_WORDS_H

#include "data/text/lines.h"

#define KEEL_END_OF_LINE "<eos>"
#define KEEL_UNKNOWN_WORD "<unk>"

/* Their numbers in every vocabulary. */
enum {
    KEEL_END_OF_LINE_ID,
    KEEL_UNKNOWN_WORD_ID
};

/* Reads the text, holds out its last tenth unless there is other held-out text, and sets the
 * training's loaders. Returns the vocabulary: those two, and the commonest words of the training
 * text.
 *
 * The text is cut into as many streams as a batch has rows, so that each row of a batch goes on
 * where that of the last ended. A batch is words and the words after them, i64 [streams, span]. */
json_t *keel_load_running_text(keel_training *training, keel_decoding *decoding, int64_t most_words,
                               int64_t span);

#endif
