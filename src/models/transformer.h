/* The decoder-only transformers of GPT-2 and Llama, with the names and layouts of transformers. */
#ifndef KEEL_MODELS_TRANSFORMER_H
#define KEEL_MODELS_TRANSFORMER_H

#include "base/json.h"

#include <keel/keel.h>

enum {
    KEEL_WIDEST_HEAD = 512
};

typedef struct keel_transformer_config {
    bool is_llama;
    bool is_tied, has_attention_bias, has_mlp_bias;
    bool scales_by_layer; /* the scores of layer i are also divided by i + 1 */
    bool recomputes;
    int64_t vocabulary, context, layers, width, heads, key_heads, head_width, hidden;
    int64_t padding; /* the token whose embedding gets no gradient as an input; or -1 */
    double epsilon, scale, deviation;
    double embedding_dropout, attention_dropout, residual_dropout;
    keel_tensor *(*activation)(keel_tensor *x);
    float frequencies[KEEL_WIDEST_HEAD / 2]; /* of Llama's rotary embeddings */
} keel_transformer_config;

/* From the content of a config.json. What keel lacks is refused by name. */
bool keel_read_transformer_config(keel_error *error, const char *source, const json_t *file,
                                  bool is_format_1, keel_transformer_config *config);

/* Gives the parameter of that full name and shape. */
typedef keel_tensor *(*keel_weight_source)(void *user, const char *name, int rank,
                                           const int64_t *shape);

/* With no source, the weights are new. Its forward function takes tokens [batch, time] to logits.
 */
keel_module *keel_transformer_new(keel_context *context, const keel_transformer_config *config,
                                  keel_weight_source source, void *user);

/* The keys and values of earlier tokens. */
typedef struct keel_transformer_cache {
    keel_tensor *past;   /* [layers, 2, batch, room, key heads, head width] */
    keel_tensor *length; /* i64: how much of it is filled */
    keel_tensor
        *fresh; /* a call sets it to those of its own tokens, with their count for the room */
} keel_transformer_cache;

/* The states after the last norm, and the logits from those. The mask and the cache may be NULL. */
keel_tensor *keel_transformer_states(keel_module *model, keel_tensor *tokens, keel_tensor *mask,
                                     keel_transformer_cache *cache);
keel_tensor *keel_transformer_logits(keel_module *model, keel_tensor *states);

#endif
