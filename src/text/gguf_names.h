/* What GGUF's names and numbers for a tokenizer mean. */
#ifndef KEEL_TEXT_GGUF_NAMES_H
#define KEEL_TEXT_GGUF_NAMES_H

#include "text/tokenizer.h"

#define KEEL_GGML(key) "tokenizer.ggml." key

typedef enum keel_gguf_token_type {
    KEEL_TOKEN_NORMAL = 1,
    KEEL_TOKEN_UNKNOWN,
    KEEL_TOKEN_CONTROL,
    KEEL_TOKEN_USER,
    KEEL_TOKEN_UNUSED,
    KEEL_TOKEN_BYTE
} keel_gguf_token_type;

/* In the order of a tokenizer's roles. */
typedef struct keel_gguf_role {
    const char *key, *setting; /* of its id in GGUF, and of its text in tokenizer_config.json */
} keel_gguf_role;

extern const keel_gguf_role keel_gguf_roles[KEEL_ROLES];

/* The steps of a byte-level tokenizer, by their name in "tokenizer.ggml.pre". */
typedef struct keel_gguf_pipeline {
    const char *name;
    const char *pattern; /* or NULL for GPT-2's */
    bool splits_digits;  /* before GPT-2's pattern */
    bool composes;       /* as the models of this name do, though llama.cpp has no NFC */
    bool ignore_merges;
    bool adds_bos; /* unless the file says otherwise */
} keel_gguf_pipeline;

/* The last has no name. Of those with the same steps, the first is written. */
extern const keel_gguf_pipeline keel_gguf_pipelines[];

/* Whether a token that is not normal strips the white space after it, in a model of Phi-3's. */
bool keel_strips_in_phi3(const char *token);

#endif
