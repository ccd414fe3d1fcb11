/* Running text as a tokenizer's ids, for a transformer. */
#ifndef KEEL_DATA_TEXT_TOKENS_H
#define KEEL_DATA_TEXT_TOKENS_H

#include "data/text/lines.h"

#include <keel/app.h>
#include <keel/keel.h>

/* The text of --data, --valid and --test, one after another, with its line ends as they are. */
typedef struct keel_texts {
    keel_text all;
    int64_t ends[3];
    keel_text_paths paths;
    bool by_character; /* for the caller to set, if the tokenizer is made of this text's characters
                        */
} keel_texts;

/* The caller frees the items of `all`. */
keel_texts keel_read_texts(const keel_training *training, keel_decoding *decoding);

/* Sets the training's loaders, and holds out the last tenth unless there is other held-out text. A
 * batch is tokens and the tokens after them, i64 [rows, span]. */
void keel_use_texts(keel_training *training, keel_tokenizer *tokenizer, keel_texts *texts,
                    int64_t span);

#endif
