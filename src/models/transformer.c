#include "models/transformer.h"

#include "base/number.h"
#include "models/assembly.h"

#include <math.h>

typedef struct transformer {
    keel_transformer_spec spec;
    float frequencies[]; /* of the rotary embeddings, for each pair of a head's values */
} transformer;

typedef struct block_name {
    char text[24];
} block_name;

static block_name name_block(int64_t layer) {
    block_name name;
    keel_format(name.text, sizeof name.text, "%" PRId64, layer);
    return name;
}

/* Padding takes up no position. */
static keel_tensor *find_positions(keel_context *context, int64_t time, keel_tensor *mask,
                                   const keel_past_key_values *past) {
    keel_tensor *positions = mask ? keel_mul(keel_sub(keel_cumsum(keel_cast(mask, KEEL_I64), 1),
                                                      keel_integer(context, 1)),
                                             mask)
                                  : keel_arange(context, 0, time, 1, KEEL_I64);
    return past ? keel_add(positions, past->length) : positions;
}

/* Half-precision weights leave the residual stream in f32. */
static keel_tensor *embed(keel_module *base, const char *name, keel_tensor *indices) {
    keel_tensor *rows = keel_forward(keel_find_module(base, name), indices);
    return keel_tensor_dtype(rows) == KEEL_F64 ? rows : keel_cast(rows, KEEL_F32);
}

static keel_tensor *detach_padding(keel_tensor *x, keel_tensor *tokens, int64_t padding) {
    keel_tensor *id =
        keel_from_data(keel_tensor_context(tokens), &padding, KEEL_I64, KEEL_SCALAR_SHAPE);
    return keel_where(keel_unsqueeze(keel_eq(keel_cast(tokens, KEEL_I64), id), -1), keel_detach(x),
                      x);
}

static keel_tensor *run_blocks(keel_module *blocks, const keel_transformer_spec *spec,
                               keel_tensor **inputs, const keel_past_key_values *past) {
    for (int64_t layer = 0; layer < spec->layers; layer++) {
        if (past) {
            inputs[KEEL_BLOCK_PAST] = keel_select(past->cache, 0, layer);
            inputs[KEEL_BLOCK_PAST_LENGTH] = past->length;
            inputs[KEEL_BLOCK_FRESH] = keel_select(past->fresh, 0, layer);
        }
        keel_module *block = keel_find_module(blocks, name_block(layer).text);
        inputs[KEEL_BLOCK_STATES] =
            spec->recomputes && !past
                ? keel_recompute(block, keel_run_block, KEEL_BLOCK_INPUTS, inputs)
                : keel_forward_with(block, keel_run_block, KEEL_BLOCK_INPUTS, inputs);
    }
    return inputs[KEEL_BLOCK_STATES];
}

keel_tensor *keel_transformer_states(keel_module *model, keel_tensor *tokens, keel_tensor *mask,
                                     keel_past_key_values *past) {
    keel_context *context = keel_module_context(model);
    const transformer *self = keel_module_state(model);
    const keel_transformer_spec *spec = &self->spec;
    const keel_transformer_names *names = spec->names;
    if (keel_rank(tokens) != 2 || keel_size(tokens, 1) > spec->context)
        return KEEL_FAIL(
            context, KEEL_ERROR_SHAPE,
            "transformer: the tokens must be [batch, time], with a time of up to %" PRId64,
            spec->context);
    keel_module *base = keel_find_module(model, names->base);
    keel_tensor *positions = find_positions(context, keel_size(tokens, 1), mask, past),
                *x = embed(base, names->tokens, tokens),
                *inputs[KEEL_BLOCK_INPUTS] = {[KEEL_BLOCK_MASK] = mask};
    if (spec->freezes_padding && !past)
        x = detach_padding(x, tokens, spec->padding);
    if (names->positions)
        x = keel_add(x, embed(base, names->positions, positions));
    if (spec->rotary.base > 0) {
        keel_tensor *angles = keel_mul(keel_unsqueeze(positions, -1),
                                       keel_from_data(context, self->frequencies, KEEL_F32,
                                                      KEEL_SHAPE(spec->block.head_width / 2)));
        inputs[KEEL_BLOCK_COSINES] = keel_cos(angles);
        inputs[KEEL_BLOCK_SINES] = keel_sin(angles);
    }
    if (past)
        past->fresh =
            keel_zeros(context, keel_tensor_dtype(past->cache),
                       KEEL_SHAPE(spec->layers, 2, keel_size(tokens, 0), keel_size(tokens, 1),
                                  spec->block.key_heads, spec->block.head_width));
    inputs[KEEL_BLOCK_STATES] = keel_drop_if_training(model, x, spec->embedding_dropout);
    x = run_blocks(keel_find_module(base, names->blocks), spec, inputs, past);
    return keel_forward(keel_find_module(base, names->norm), x);
}

keel_tensor *keel_transformer_logits(keel_module *model, keel_tensor *states) {
    const transformer *self = keel_module_state(model);
    return keel_forward(keel_find_module(model, self->spec.names->head), states);
}

static keel_tensor *run_transformer(keel_module *self, keel_tensor *tokens) {
    return keel_transformer_logits(self, keel_transformer_states(self, tokens, NULL, NULL));
}

const keel_transformer_spec *keel_transformer_spec_of(keel_module *model) {
    const transformer *self = keel_module_state(model);
    return self && model->forward == run_transformer ? &self->spec : NULL;
}

/* Su and others (2021). The power is in f32, as in transformers. */
static float rotary_frequency(const keel_rotary_spec *rotary, int64_t pair, int64_t head_width) {
    double frequency = 1 / powf((float)rotary->base, (float)(2 * pair) / (float)head_width);
    double turns = rotary->original_context * frequency / (2 * M_PI);
    double spared = rotary->spares_high_frequencies
                        ? fmin(fmax((turns - rotary->low) / (rotary->high - rotary->low), 0), 1)
                        : 0;
    return (float)(frequency * (spared + (1 - spared) / rotary->factor));
}

static keel_block_spec spec_of_layer(const keel_transformer_spec *spec, int64_t layer) {
    keel_block_spec block = spec->block;
    block.names = &spec->names->block;
    block.scale = (spec->scales_scores ? 1 / sqrt((double)block.head_width) : 1) /
                  (spec->scales_by_layer ? (double)layer + 1 : 1);
    block.residual_deviation =
        block.deviation / (spec->shrinks_residual ? sqrt(2 * (double)spec->layers) : 1);
    return block;
}

keel_module *keel_transformer_new(keel_context *context, const keel_transformer_spec *spec) {
    const keel_transformer_names *names = spec->names;
    int64_t width = spec->block.width,
            pairs = spec->rotary.base > 0 ? spec->block.head_width / 2 : 0;
    keel_scope scope = keel_scope_begin(context);
    keel_module *model = keel_module_new(context, run_transformer,
                                         sizeof(transformer) + (size_t)pairs * sizeof(float));
    transformer *self = keel_module_state(model);
    if (!self)
        return keel_finish_layer(scope, model);
    self->spec = *spec;
    for (int64_t i = 0; i < pairs; i++)
        self->frequencies[i] = rotary_frequency(&spec->rotary, i, spec->block.head_width);

    keel_module *base = keel_add_child(model, names->base, keel_module_new(context, NULL, 0));
    keel_tensor *embedding =
        keel_add_embedding(base, names->tokens, spec->vocabulary, width, spec->block.deviation);
    keel_add_embedding(base, names->positions, spec->context, width, spec->block.deviation);
    keel_module *blocks = keel_add_child(base, names->blocks, keel_module_new(context, NULL, 0));
    for (int64_t layer = 0; layer < spec->layers; layer++) {
        keel_block_spec block = spec_of_layer(spec, layer);
        keel_add_block(blocks, name_block(layer).text, &block);
    }
    keel_add_child(base, names->norm, spec->block.norm(context, width, spec->block.epsilon));
    keel_linear_spec head = {.inputs = width,
                             .deviation = spec->block.deviation,
                             .tied_weight = spec->is_tied ? embedding : NULL};
    keel_add_linear(model, names->head, &head, spec->vocabulary);
    return keel_finish_layer(scope, model);
}
