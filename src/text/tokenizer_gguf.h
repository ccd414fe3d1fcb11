/* Between the content of a tokenizer.json and the tokenizer's metadata in a GGUF file.
 *
 * The metadata is a JSON object with the whole keys, such as "tokenizer.ggml.tokens". These are the
 * keys after "tokenizer.ggml.", and the types that llama.cpp wants for them:
 *
 *     model, pre                                     string
 *     tokens, merges                                 array of strings
 *     scores                                         array of f32, in JSON reals
 *     token_type                                     array of i32
 *     {bos,eos,unknown,padding}_token_id             u32, in JSON an integer
 *     add_bos_token, add_eos_token, add_space_prefix bool
 *
 * The results are the caller's, and are NULL after an error that names `source`. */
#ifndef KEEL_TEXT_TOKENIZER_GGUF_H
#define KEEL_TEXT_TOKENIZER_GGUF_H

#include "text/tokenizer.h"

/* The content of a tokenizer.json, for keel_read_tokenizer or a file. Of the other keys it reads
 * only "general.name". */
json_t *keel_tokenizer_from_gguf(keel_context *context, const char *source, const json_t *metadata);

/* The content of a tokenizer_config.json to go with it: the class that takes the file as it is, and
 * the tokens of the four roles. It has no chat template. */
json_t *keel_tokenizer_settings_from_gguf(keel_context *context, const char *source,
                                          const json_t *metadata);

/* The metadata of a tokenizer, with unused tokens up to `rows`, which is the embedding's. It has
 * the ids of the roles that the tokenizer knows; the caller must keep one whose add_*_token is
 * true. For Phi-3's tokens it has "general.name" too, by which llama.cpp knows that they strip
 * white space. It refuses steps that GGUF has no name for, and notes where llama.cpp puts other
 * spaces. */
json_t *keel_tokenizer_to_gguf(keel_tokenizer *tokenizer, const char *source, int64_t rows);

#endif
