/* A transformer's tree of modules. Its layers are not the ready-made ones, so that no weights are
 * drawn only to be overwritten, and loaded ones can keep their dtype. */
#include "base/number.h"
#include "models/architectures.h"
#include "models/transformer_parts.h"

#include <inttypes.h>
#include <math.h>

typedef struct builder {
    keel_context *context;
    const keel_transformer_config *config;
    keel_weight_source source;
    void *user;
} builder;

/* A module that is being filled, and its path with a last dot. */
typedef struct place {
    keel_module *module;
    char path[96];
} place;

typedef struct layer {
    bool has_bias;
    double epsilon;
} layer;

static keel_tensor *weight_of(keel_module *self) {
    return keel_find_tensor(self, "weight");
}

static keel_tensor *bias_of(keel_module *self) {
    return ((const layer *)keel_module_state(self))->has_bias ? keel_find_tensor(self, "bias")
                                                              : NULL;
}

static keel_tensor *run_embedding(keel_module *self, keel_tensor *indices) {
    return keel_apply_embedding(indices, weight_of(self));
}

static keel_tensor *run_linear(keel_module *self, keel_tensor *x) {
    return keel_apply_linear(x, weight_of(self), bias_of(self));
}

/* GPT-2 keeps a weight as [inputs, outputs]. */
static keel_tensor *run_transposed_linear(keel_module *self, keel_tensor *x) {
    return keel_apply_linear(x, keel_transpose(weight_of(self), 0, 1), bias_of(self));
}

static keel_tensor *run_norm(keel_module *self, keel_tensor *x) {
    const layer *settings = keel_module_state(self);
    return settings->has_bias
               ? keel_apply_layer_norm(x, weight_of(self), bias_of(self), settings->epsilon)
               : keel_apply_rms_norm(x, weight_of(self), settings->epsilon);
}

static place add_child(const builder *self, const place *parent, const char *name,
                       keel_forward_function forward, size_t state_size) {
    keel_module *module = keel_module_new(self->context, forward, state_size);
    place child = {keel_add_module(parent->module, name, module)};
    keel_module_free(module);
    keel_format(child.path, sizeof child.path, "%s%s.", parent->path, name);
    return child;
}

static void add_parameter(const builder *self, const place *owner, const char *name, double mean,
                          double deviation, int rank, const int64_t *shape) {
    char path[sizeof owner->path + sizeof "weight"];
    keel_format(path, sizeof path, "%s%s", owner->path, name);
    keel_scope scope = keel_scope_begin(self->context);
    keel_add_parameter(owner->module, name,
                       self->source ? self->source(self->user, path, rank, shape)
                       : deviation > 0
                           ? keel_normal(self->context, mean, deviation, KEEL_F32, rank, shape)
                           : keel_full(self->context, mean, KEEL_F32, rank, shape));
    keel_scope_end(scope);
}

static place add_layer(const builder *self, const place *parent, const char *name,
                       keel_forward_function forward, bool has_bias) {
    place child = add_child(self, parent, name, forward, sizeof(layer));
    if (child.module)
        *(layer *)keel_module_state(child.module) = (layer){has_bias, self->config->epsilon};
    return child;
}

static keel_module *add_norm(const builder *self, const place *parent, const char *name) {
    place norm = add_layer(self, parent, name, run_norm, !self->config->is_llama);
    add_parameter(self, &norm, "weight", 1, 0, 1, &self->config->width);
    if (!self->config->is_llama)
        add_parameter(self, &norm, "bias", 0, 0, 1, &self->config->width);
    return norm.module;
}

static keel_module *add_table(const builder *self, const place *parent, const char *name,
                              keel_forward_function forward, int64_t rows) {
    place table = add_layer(self, parent, name, forward, false);
    add_parameter(self, &table, "weight", 0, self->config->deviation,
                  KEEL_SHAPE(rows, self->config->width));
    return table.module;
}

/* GPT-2 starts the layers that add to the running sum smaller, the more of them there are. */
static keel_module *add_linear(const builder *self, const place *parent, const char *name,
                               int64_t inputs, int64_t outputs, bool has_bias) {
    bool plain = self->config->is_llama;
    place linear =
        add_layer(self, parent, name, plain ? run_linear : run_transposed_linear, has_bias);
    double deviation = self->config->deviation /
                       (strcmp(name, "c_proj") == 0 ? sqrt(2 * (double)self->config->layers) : 1);
    add_parameter(self, &linear, "weight", 0, deviation,
                  KEEL_SHAPE(plain ? outputs : inputs, plain ? inputs : outputs));
    if (has_bias)
        add_parameter(self, &linear, "bias", 0, 0, 1, &outputs);
    return linear.module;
}

static place add_part(const builder *self, const place *block, const char *name,
                      keel_forward_function forward) {
    place part = add_child(self, block, name, forward, sizeof(void *));
    if (part.module)
        *(void **)keel_module_state(part.module) = keel_module_state(block->module);
    return part;
}

static void fill_gpt2_block(const builder *self, const place *block, keel_block_parts *parts) {
    int64_t width = self->config->width, hidden = self->config->hidden;
    parts->first_norm = add_norm(self, block, "ln_1");
    place attention = add_part(self, block, "attn", NULL);
    parts->queries = add_linear(self, &attention, "c_attn", width, 3 * width, true);
    parts->output = add_linear(self, &attention, "c_proj", width, width, true);
    parts->second_norm = add_norm(self, block, "ln_2");
    place mlp = add_part(self, block, "mlp", keel_run_transformer_mlp);
    parts->up = add_linear(self, &mlp, "c_fc", width, hidden, true);
    parts->down = add_linear(self, &mlp, "c_proj", hidden, width, true);
    parts->attention = attention.module;
    parts->mlp = mlp.module;
}

static void fill_llama_block(const builder *self, const place *block, keel_block_parts *parts) {
    const keel_transformer_config *config = self->config;
    int64_t width = config->width, queries = config->heads * config->head_width,
            keys = config->key_heads * config->head_width;
    place attention = add_part(self, block, "self_attn", NULL);
    parts->queries =
        add_linear(self, &attention, "q_proj", width, queries, config->has_attention_bias);
    parts->keys = add_linear(self, &attention, "k_proj", width, keys, config->has_attention_bias);
    parts->values = add_linear(self, &attention, "v_proj", width, keys, config->has_attention_bias);
    parts->output =
        add_linear(self, &attention, "o_proj", queries, width, config->has_attention_bias);
    place mlp = add_part(self, block, "mlp", keel_run_transformer_mlp);
    parts->gate = add_linear(self, &mlp, "gate_proj", width, config->hidden, config->has_mlp_bias);
    parts->up = add_linear(self, &mlp, "up_proj", width, config->hidden, config->has_mlp_bias);
    parts->down = add_linear(self, &mlp, "down_proj", config->hidden, width, config->has_mlp_bias);
    parts->first_norm = add_norm(self, block, "input_layernorm");
    parts->second_norm = add_norm(self, block, "post_attention_layernorm");
    parts->attention = attention.module;
    parts->mlp = mlp.module;
}

static keel_module *add_block(const builder *self, const place *list, int64_t number) {
    const keel_transformer_config *config = self->config;
    char name[24];
    keel_format(name, sizeof name, "%" PRId64, number);
    place block = add_child(self, list, name, NULL, sizeof(keel_block_parts));
    keel_block_parts *parts = keel_module_state(block.module);
    if (!parts)
        return NULL;
    *parts = (keel_block_parts){config,
                                config->scale / (config->scales_by_layer ? (double)number + 1 : 1)};
    (config->is_llama ? fill_llama_block : fill_gpt2_block)(self, &block, parts);
    return block.module;
}

keel_module *keel_transformer_new(keel_context *context, const keel_transformer_config *config,
                                  keel_weight_source source, void *user) {
    place root = {keel_module_new(context, keel_run_transformer,
                                  sizeof(keel_transformer_parts) +
                                      (size_t)config->layers * sizeof(keel_module *))};
    keel_transformer_parts *parts = keel_module_state(root.module);
    if (!parts)
        return NULL;
    parts->config = *config;
    builder self = {context, &parts->config, source, user};
    bool llama = config->is_llama;
    place trunk = add_child(&self, &root, llama ? "model" : "transformer", NULL, 0);
    parts->tokens =
        add_table(&self, &trunk, llama ? "embed_tokens" : "wte", run_embedding, config->vocabulary);
    parts->positions =
        llama ? NULL : add_table(&self, &trunk, "wpe", run_embedding, config->context);
    place list = add_child(&self, &trunk, llama ? "layers" : "h", NULL, 0);
    for (int64_t i = 0; i < config->layers; i++)
        parts->blocks[i] = add_block(&self, &list, i);
    parts->norm = add_norm(&self, &trunk, llama ? "norm" : "ln_f");
    parts->head =
        config->is_tied ? NULL : add_table(&self, &root, "lm_head", run_linear, config->vocabulary);
    if (keel_ok(context))
        return root.module;
    keel_module_free(root.module);
    return NULL;
}

keel_module *keel_build_gpt(const keel_blueprint *blueprint) {
    keel_transformer_config config;
    return keel_read_transformer_config(keel_context_memory(blueprint->context)->error,
                                        blueprint->source,
                                        json_object_get(blueprint->model, "config"),
                                        blueprint->info->format_version == 1, &config)
               ? keel_transformer_new(blueprint->context, &config, NULL, NULL)
               : NULL;
}
