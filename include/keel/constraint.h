/* Constraints on generated text: which tokens may come next. They hold on the text's bytes, however
 * it is cut into tokens. docs/language.md has the syntax of patterns, the keywords of schemas, and
 * their limits. */
#ifndef KEEL_CONSTRAINT_H
#define KEEL_CONSTRAINT_H

#include <keel/tokenizer.h>

KEEL_BEGIN_DECLARATIONS

typedef struct keel_constraint keel_constraint;

/* The whole text matches a regular expression; or is one of `count` choices. */
KEEL_API keel_constraint *keel_constraint_regex(keel_tokenizer *tokenizer, const char *pattern);
KEEL_API keel_constraint *keel_constraint_choices(keel_tokenizer *tokenizer, int64_t count,
                                                  const char *const *choices);

/* The whole text is one JSON value that is valid under `schema`, the text of a JSON Schema. It
 * fails with KEEL_ERROR_FORMAT, naming the place by its JSON pointer, for a keyword that keel
 * cannot enforce and for a schema that no value satisfies. Declared properties come in any order,
 * and others only after the required ones. No key comes twice, and white space is bounded. */
KEEL_API keel_constraint *keel_constraint_schema(keel_tokenizer *tokenizer, const char *schema);

/* The text is words that start with `prefix`, with a space between them, and any punctuation before
 * that. With `follows_word`, it goes on from a text that ends in a word, and so starts with a
 * space. */
KEEL_API keel_constraint *keel_constraint_word_prefix(keel_tokenizer *tokenizer, const char *prefix,
                                                      bool follows_word);

/* Frees a constraint before its context would. Until then it keeps its tokenizer alive. */
KEEL_API void keel_constraint_free(keel_constraint *constraint);

/* The rest are for a decoding loop of your own. */

/* Bit id % 64 of word id / 64 is set if the text so far, with that token, can still be completed.
 * No special token is; allow the end of the text when keel_constraint_matched holds. The mask
 * covers keel_tokenizer_size ids, and lasts until the constraint's next call. */
KEEL_API const uint64_t *keel_constraint_mask(keel_constraint *constraint);

/* Adds a token to the text. If its bit is not set, that gives false and changes nothing; it is no
 * error. */
KEEL_API bool keel_constraint_advance(keel_constraint *constraint, int64_t id);
KEEL_API bool keel_constraint_matched(const keel_constraint *constraint);

/* Goes back to the empty text. The masks that have been worked out are kept. */
KEEL_API void keel_constraint_reset(keel_constraint *constraint);

KEEL_END_DECLARATIONS

#endif
