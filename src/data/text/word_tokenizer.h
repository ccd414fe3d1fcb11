/* Cutting plain sentences into tokens, as corpora do. */
#ifndef KEEL_DATA_TEXT_WORD_TOKENIZER_H
#define KEEL_DATA_TEXT_WORD_TOKENIZER_H

#include "base/text.h"

/* 1 if a point or a comma stands alone in the line; else -1 if its last word ends in the mark that
 * ends the sentence; else 0. */
int keel_looks_tokenized(keel_span line);

/* Where to cut a word in two, each of which may be cut again; or 0 if it is one token. */
size_t keel_find_token_boundary(keel_span word);

#endif
