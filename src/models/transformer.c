/* Radford and others (2019), and Touvron and others (2023). Both add to a running sum, block by
 * block, the results of attention and of an MLP, each on a normalised copy of it. */
#include "models/transformer_parts.h"

#include <inttypes.h>

/* The inputs of a block. All but the first may be NULL. */
enum {
    STATES,
    MASK,
    COSINES,
    SINES,
    PAST,
    PAST_LENGTH,
    FRESH,
    INPUTS
};

static keel_tensor *drop(keel_module *self, keel_tensor *x, double probability) {
    return keel_is_training(self) ? keel_apply_dropout(x, probability) : x;
}

static const keel_block_parts *block_of(keel_module *part) {
    return *(const keel_block_parts **)keel_module_state(part);
}

static keel_tensor *run_attention(keel_module *self, int count, keel_tensor *const *inputs) {
    const keel_block_parts *parts = block_of(self);
    const keel_transformer_config *config = parts->config;
    keel_tensor *x = inputs[STATES], *heads[3] = {keel_forward(parts->queries, x)};
    if (config->is_llama) {
        heads[1] = keel_forward(parts->keys, x);
        heads[2] = keel_forward(parts->values, x);
    } else {
        keel_split(heads[0], 2, 3, NULL, heads);
    }
    for (int i = 0; i < 3; i++) {
        heads[i] = keel_reshape(heads[i], KEEL_SHAPE(keel_size(x, 0), keel_size(x, 1),
                                                     i ? config->key_heads : config->heads,
                                                     config->head_width));
        if (i < 2 && config->is_llama)
            heads[i] = keel_apply_rotary(heads[i], inputs[COSINES], inputs[SINES]);
    }
    keel_attention_options options;
    keel_attention_options_init(&options, sizeof options);
    options.causal = true;
    options.scale = parts->scale;
    options.dropout = keel_is_training(self) ? config->attention_dropout : 0;
    options.mask = inputs[MASK];
    if (inputs[PAST]) {
        options.past_keys = keel_select(inputs[PAST], 0, 0);
        options.past_values = keel_select(inputs[PAST], 0, 1);
        options.past_length = inputs[PAST_LENGTH];
        keel_assign(keel_select(inputs[FRESH], 0, 0), heads[1]);
        keel_assign(keel_select(inputs[FRESH], 0, 1), heads[2]);
    }
    return keel_forward(parts->output,
                        keel_flatten(keel_attention(heads[0], heads[1], heads[2], &options), 2, 3));
}

keel_tensor *keel_run_transformer_mlp(keel_module *self, keel_tensor *x) {
    const keel_block_parts *parts = block_of(self);
    keel_tensor *hidden =
        parts->config->activation(keel_forward(parts->gate ? parts->gate : parts->up, x));
    return keel_forward(parts->down,
                        parts->gate ? keel_mul(hidden, keel_forward(parts->up, x)) : hidden);
}

static keel_tensor *run_block(keel_module *self, int count, keel_tensor *const *inputs) {
    const keel_block_parts *parts = keel_module_state(self);
    double dropout = parts->config->residual_dropout;
    keel_tensor *x = inputs[STATES], *normalised[INPUTS];
    for (int i = 0; i < INPUTS; i++)
        normalised[i] = i == STATES ? keel_forward(parts->first_norm, x) : inputs[i];
    x = keel_add(
        x,
        drop(self, keel_forward_with(parts->attention, run_attention, count, normalised), dropout));
    return keel_add(
        x, drop(self, keel_forward(parts->mlp, keel_forward(parts->second_norm, x)), dropout));
}

/* Padding takes up no position. */
static keel_tensor *find_positions(keel_context *context, int64_t time, keel_tensor *mask,
                                   const keel_transformer_cache *cache) {
    keel_tensor *positions = mask ? keel_mul(keel_sub(keel_cumsum(keel_cast(mask, KEEL_I64), 1),
                                                      keel_integer(context, 1)),
                                             mask)
                                  : keel_arange(context, 0, time, 1, KEEL_I64);
    return cache ? keel_add(positions, cache->length) : positions;
}

static bool check_tokens(keel_context *context, const keel_transformer_config *config,
                         keel_tensor *tokens) {
    if (keel_rank(tokens) != 2 || keel_size(tokens, 1) > config->context)
        keel_error_set(
            keel_context_memory(context)->error, KEEL_ERROR_SHAPE,
            "transformer: the tokens must be [batch, time], with a time of up to %" PRId64,
            config->context);
    return keel_ok(context);
}

/* Half-precision weights leave the running sum in f32. */
static keel_tensor *embed(keel_module *table, keel_tensor *indices) {
    keel_tensor *rows = keel_forward(table, indices);
    return keel_tensor_dtype(rows) == KEEL_F64 ? rows : keel_cast(rows, KEEL_F32);
}

keel_tensor *keel_transformer_states(keel_module *model, keel_tensor *tokens, keel_tensor *mask,
                                     keel_transformer_cache *cache) {
    keel_context *context = keel_module_context(model);
    const keel_transformer_parts *self = keel_module_state(model);
    if (!self || !check_tokens(context, &self->config, tokens))
        return NULL;
    const keel_transformer_config *config = &self->config;
    keel_tensor *positions = find_positions(context, keel_size(tokens, 1), mask, cache),
                *x = embed(self->tokens, tokens);
    if (config->padding >= 0 && !cache) {
        keel_tensor *padding =
            keel_from_data(context, &config->padding, KEEL_I64, KEEL_SCALAR_SHAPE);
        x = keel_where(keel_unsqueeze(keel_eq(keel_cast(tokens, KEEL_I64), padding), -1),
                       keel_detach(x), x);
    }
    keel_tensor *inputs[INPUTS] = {[MASK] = mask};
    if (config->is_llama) {
        keel_tensor *angles = keel_mul(keel_unsqueeze(positions, -1),
                                       keel_from_data(context, config->frequencies, KEEL_F32,
                                                      KEEL_SHAPE(config->head_width / 2)));
        inputs[COSINES] = keel_cos(angles);
        inputs[SINES] = keel_sin(angles);
    } else {
        x = keel_add(x, embed(self->positions, positions));
    }
    if (cache)
        cache->fresh =
            keel_zeros(context, keel_tensor_dtype(cache->past),
                       KEEL_SHAPE(config->layers, 2, keel_size(tokens, 0), keel_size(tokens, 1),
                                  config->key_heads, config->head_width));
    inputs[STATES] = drop(model, x, config->embedding_dropout);
    for (int64_t layer = 0; layer < config->layers; layer++) {
        if (cache) {
            inputs[PAST] = keel_select(cache->past, 0, layer);
            inputs[PAST_LENGTH] = cache->length;
            inputs[FRESH] = keel_select(cache->fresh, 0, layer);
        }
        inputs[STATES] = config->recomputes && !cache
                             ? keel_recompute(self->blocks[layer], run_block, INPUTS, inputs)
                             : keel_forward_with(self->blocks[layer], run_block, INPUTS, inputs);
    }
    return keel_forward(self->norm, inputs[STATES]);
}

keel_tensor *keel_transformer_logits(keel_module *model, keel_tensor *states) {
    const keel_transformer_parts *self = keel_module_state(model);
    if (!self)
        return NULL;
    return self->head ? keel_forward(self->head, states)
                      : keel_apply_linear(states, keel_find_tensor(self->tokens, "weight"), NULL);
}

keel_tensor *keel_run_transformer(keel_module *self, keel_tensor *tokens) {
    return keel_transformer_logits(self, keel_transformer_states(self, tokens, NULL, NULL));
}
