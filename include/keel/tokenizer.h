/* BPE tokenizers, of bytes or of characters, from Hugging Face's files. docs/language.md lists the
 * steps that keel has; a file with any other is refused by that step's name. */
#ifndef KEEL_TOKENIZER_H
#define KEEL_TOKENIZER_H

#include <keel/types.h>

KEEL_BEGIN_DECLARATIONS

typedef struct keel_tokenizer keel_tokenizer;

/* `path` is a GGUF file, a tokenizer.json, or a folder that holds one or else vocab.json and
 * merges.txt. */
KEEL_API keel_tokenizer *keel_load_tokenizer(keel_context *context, const char *path);

/* Frees a tokenizer before its context would. */
KEEL_API void keel_tokenizer_free(keel_tokenizer *tokenizer);

/* One more than the largest id. */
KEEL_API int64_t keel_tokenizer_size(const keel_tokenizer *tokenizer);

/* A token's bytes, which need not be whole characters, and last as long as the tokenizer. They
 * are what it decodes to: a space for SentencePiece's U+2581, and one byte for <0xE9>. An id that
 * has no token has none. */
KEEL_API const char *keel_token_bytes(const keel_tokenizer *tokenizer, int64_t id, size_t *size);

/* The id of the token that is exactly this text, such as "<|endoftext|>"; or -1, with no error. */
KEEL_API int64_t keel_find_token(const keel_tokenizer *tokenizer, const char *text);

typedef struct keel_encode_options {
    uint32_t size, marker; /* set by the init function */
    int64_t frame; /* nonzero, the default, to add what the tokenizer puts around a text, if any */
    int64_t special; /* nonzero, the default, to read the text of a special token as that token */
    /* A count that goes up with each byte that is left out, or gets the unknown token; or NULL. */
    int64_t *unknown;
    /* What a note on such bytes calls the text, such as "the prompt"; or NULL for no note. */
    const char *name;
} keel_encode_options;

KEEL_API void keel_encode_options_init(keel_encode_options *options, size_t size);

/* The ids of `size` bytes of UTF-8, as i64 with one axis. */
KEEL_API keel_tensor *keel_encode(keel_tokenizer *tokenizer, const char *text, size_t size,
                                  const keel_encode_options *options);

/* Turns ids into text as they come. It holds a character back until it is whole, and gives U+FFFD
 * for bytes that make none, so each piece is valid UTF-8. Some tokenizers drop the space that
 * starts a text; to keep a continuation's, decode its prompt first. */
typedef struct keel_decoder keel_decoder;

KEEL_API keel_decoder *keel_decoder_new(keel_tokenizer *tokenizer);

/* Frees a decoder before its context would. */
KEEL_API void keel_decoder_free(keel_decoder *decoder);

/* The text that these ids complete, which lasts until the next call. It ends in a zero, but may
 * hold one too, so `*size` gets its length unless that is NULL. With `last`, nothing is held back,
 * and the decoder starts afresh. */
KEEL_API const char *keel_decode(keel_decoder *decoder, int64_t count, const int64_t *ids,
                                 bool last, size_t *size);

KEEL_END_DECLARATIONS

#endif
