/* A decoder-only transformer: embeddings, blocks, a norm and a head. */
#ifndef KEEL_MODELS_TRANSFORMER_H
#define KEEL_MODELS_TRANSFORMER_H

#include "models/block.h"

typedef struct keel_transformer_names {
    const char *base, *head;
    /* Within the base. A model that learns no positions has no name for them. */
    const char *tokens, *positions, *blocks, *norm;
    keel_block_names block;
} keel_transformer_names;

typedef struct keel_rotary_spec {
    double base;   /* 0 for no rotary embeddings */
    double factor; /* that the frequencies are divided by */
    /* Llama 3 spares those that turn more than `high` times within its original context, and
     * blends down to `low` times. */
    bool spares_high_frequencies;
    double low, high, original_context;
} keel_rotary_spec;

typedef struct keel_transformer_spec {
    const keel_transformer_names *names;
    /* Its names, scale and residual deviation follow from the rest. */
    keel_block_spec block;
    keel_rotary_spec rotary;
    int64_t vocabulary, context, layers;
    bool is_tied;
    bool scales_scores;    /* by the root of a head's width */
    bool scales_by_layer;  /* the scores of layer i are also divided by i + 1 */
    bool shrinks_residual; /* the initial weights that add to it, by the root of their count */
    bool freezes_padding;  /* the embedding of `padding` gets no gradient as an input */
    int64_t padding;
    double embedding_dropout;
    bool recomputes;
} keel_transformer_spec;

/* Its forward function takes tokens [batch, time] to logits. NULL after an error. */
keel_module *keel_transformer_new(keel_context *context, const keel_transformer_spec *spec);

/* NULL for any other module. */
const keel_transformer_spec *keel_transformer_spec_of(keel_module *model);

/* The keys and values of earlier tokens. */
typedef struct keel_past_key_values {
    keel_tensor *cache;  /* [layers, 2, batch, capacity, key heads, head width] */
    keel_tensor *length; /* i64: how much of it is filled */
    keel_tensor *fresh;  /* a call sets it to those of its own tokens, in the same layout */
} keel_past_key_values;

/* The states after the last norm, and the logits from those. The mask and the past may be NULL. */
keel_tensor *keel_transformer_states(keel_module *model, keel_tensor *tokens, keel_tensor *mask,
                                     keel_past_key_values *past);
keel_tensor *keel_transformer_logits(keel_module *model, keel_tensor *states);

#endif
