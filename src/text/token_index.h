/* A vocabulary, arranged to find the tokens that an automaton can read.
 *
 * In general that takes a walk over a trie. But most tokens have one of a few shapes, such as a
 * space and then lower-case letters, and an automaton mostly takes all of a shape up to some length
 * and none beyond. A few moves show that, and then a ready mask serves in place of that shape's
 * trie. The same goes for tokens of plain text in any script, if the machine can tell of them. */
#ifndef KEEL_TEXT_TOKEN_INDEX_H
#define KEEL_TEXT_TOKEN_INDEX_H

#include "text/dfa.h"
#include "text/tokenizer.h"

static inline int64_t keel_mask_words(const keel_tokenizer *tokenizer) {
    return keel_divide_up(tokenizer->tokens.count, 64);
}

/* Gives the tokenizer its index, unless it has one. */
bool keel_index_tokens(keel_tokenizer *tokenizer);

/* The ids of the tokens that hold a double quote. */
const keel_ids *keel_quoted_tokens(const keel_tokenizer *tokenizer);

/* Sets the bit of each token that leads from the state to a live one. The mask starts as zeros. */
void keel_mark_readable_tokens(const keel_tokenizer *tokenizer, keel_dfa *dfa, int32_t state,
                               uint64_t *mask);

#endif
