/* Hugging Face's config.json. A setting that is absent has transformers' default. */
#include "models/transformer.h"

#include <math.h>

enum {
    LARGEST_SIZE = 1 << 24,
    MOST_LAYERS = 1024
};

typedef struct reading {
    keel_error *error;
    const char *source;
    const json_t *file;
} reading;

static const json_t *setting(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static int64_t read_size(const reading *self, const char *key, int64_t usual, int64_t most) {
    const json_t *value = setting(self->file, key);
    int64_t size = value ? json_integer_value(value) : usual;
    if (size >= 1 && size <= most)
        return size;
    keel_error_set(self->error, KEEL_ERROR_FORMAT, "%s: \"%s\" must be from 1 to %d", self->source,
                   key, (int)most);
    return 1;
}

static double read_real(const reading *self, const json_t *object, const char *key, double usual,
                        double limit) {
    const json_t *value = setting(object, key);
    double real = !value ? usual : json_is_number(value) ? json_number_value(value) : NAN;
    if (!(real >= 0 && real < limit))
        keel_error_set(self->error, KEEL_ERROR_FORMAT,
                       "%s: \"%s\" must be a number from 0 to below %g", self->source, key, limit);
    return real;
}

static bool read_switch(const reading *self, const char *key, bool usual) {
    return setting(self->file, key) ? keel_json_is_set(self->file, key) : usual;
}

static void read_activation(const reading *self, const char *key, const char *usual,
                            keel_transformer_config *config) {
    static const struct {
        const char *name;
        keel_tensor *(*function)(keel_tensor *x);
    } known[] = {{"gelu_new", keel_gelu_tanh},  {"gelu_pytorch_tanh", keel_gelu_tanh},
                 {"gelu_fast", keel_gelu_tanh}, {"gelu", keel_gelu},
                 {"relu", keel_relu},           {"silu", keel_silu},
                 {"swish", keel_silu}};
    const char *name = setting(self->file, key) ? keel_json_text(self->file, key) : usual;
    for (int i = 0; i < KEEL_COUNT(known); i++)
        config->activation =
            strcmp(known[i].name, name) == 0 ? known[i].function : config->activation;
    if (!config->activation)
        keel_error_set_lack(self->error, self->source, "the activation", name);
}

static const char *either_key(const reading *self, const char *own, const char *alias) {
    return setting(self->file, alias) ? alias : own;
}

static void read_gpt2(const reading *self, keel_transformer_config *config) {
    config->vocabulary = read_size(self, "vocab_size", 50257, LARGEST_SIZE);
    config->context = read_size(self, either_key(self, "n_positions", "max_position_embeddings"),
                                1024, LARGEST_SIZE);
    config->layers =
        read_size(self, either_key(self, "n_layer", "num_hidden_layers"), 12, MOST_LAYERS);
    config->width = read_size(self, either_key(self, "n_embd", "hidden_size"), 768, LARGEST_SIZE);
    config->heads = config->key_heads =
        read_size(self, either_key(self, "n_head", "num_attention_heads"), 12, LARGEST_SIZE);
    config->head_width = config->width / config->heads;
    config->hidden = read_size(self, "n_inner", 4 * config->width, LARGEST_SIZE);
    config->epsilon = read_real(self, self->file, "layer_norm_epsilon", 1e-5, INFINITY);
    config->embedding_dropout = read_real(self, self->file, "embd_pdrop", 0.1, 1);
    config->attention_dropout = read_real(self, self->file, "attn_pdrop", 0.1, 1);
    config->residual_dropout = read_real(self, self->file, "resid_pdrop", 0.1, 1);
    config->scale =
        read_switch(self, "scale_attn_weights", true) ? 1 / sqrt((double)config->head_width) : 1;
    config->scales_by_layer = read_switch(self, "scale_attn_by_inverse_layer_idx", false);
    read_activation(self, "activation_function", "gelu_new", config);
    if (config->width % config->heads != 0)
        keel_error_set(self->error, KEEL_ERROR_FORMAT,
                       "%s: the %d heads do not divide the width of %d", self->source,
                       (int)config->heads, (int)config->width);
}

/* Llama 3 slows the turns that take longer than its first context, and blends over a band below
 * that. */
static double share_unscaled(const reading *self, const json_t *rope, double frequency,
                             int64_t context) {
    double low = read_real(self, rope, "low_freq_factor", NAN, INFINITY),
           high = read_real(self, rope, "high_freq_factor", NAN, INFINITY);
    const char *key = "original_max_position_embeddings";
    double turns = read_real(self, setting(self->file, key) ? self->file : rope, key,
                             (double)context, INFINITY) *
                   frequency / (2 * M_PI);
    return fmin(fmax((turns - low) / (high - low), 0), 1);
}

static void read_rotary(const reading *self, keel_transformer_config *config) {
    const json_t *rope =
        setting(self->file,
                keel_json_is_set(self->file, "rope_scaling") ? "rope_scaling" : "rope_parameters");
    if (setting(rope, "full_attention"))
        keel_error_set_lack(self->error, self->source, "rotary settings by layer, such as",
                            "full_attention");
    const char *kind = keel_json_text(rope, setting(rope, "rope_type") ? "rope_type" : "type");
    bool is_llama3 = strcmp(kind, "llama3") == 0, scales = is_llama3 || strcmp(kind, "linear") == 0;
    if (!scales && *kind && strcmp(kind, "default") != 0)
        keel_error_set_lack(self->error, self->source, "the rotary scaling", kind);
    if (read_real(self, setting(rope, "partial_rotary_factor") ? rope : self->file,
                  "partial_rotary_factor", 1, INFINITY) != 1)
        keel_error_set_lack(self->error, self->source, "the option", "partial_rotary_factor");
    double base = read_real(self, setting(rope, "rope_theta") ? rope : self->file, "rope_theta",
                            10000, INFINITY);
    double factor = scales ? read_real(self, rope, "factor", NAN, INFINITY) : 1;
    for (int64_t i = 0; i < config->head_width / 2; i++) {
        double frequency = 1 / powf((float)base, (float)(2 * i) / (float)config->head_width);
        double kept = is_llama3 ? share_unscaled(self, rope, frequency, config->context) : 0;
        config->frequencies[i] = (float)(frequency * (kept + (1 - kept) / factor));
    }
}

/* PyTorch counts a negative one from the end. */
static void read_padding(const reading *self, keel_transformer_config *config) {
    const json_t *id = setting(self->file, "pad_token_id");
    if (json_is_integer(id))
        config->padding =
            json_integer_value(id) + (json_integer_value(id) < 0 ? config->vocabulary : 0);
}

static void read_llama(const reading *self, keel_transformer_config *config) {
    config->vocabulary = read_size(self, "vocab_size", 32000, LARGEST_SIZE);
    config->context = read_size(self, "max_position_embeddings", 2048, LARGEST_SIZE);
    config->layers = read_size(self, "num_hidden_layers", 32, MOST_LAYERS);
    config->width = read_size(self, "hidden_size", 4096, LARGEST_SIZE);
    config->heads = read_size(self, "num_attention_heads", 32, LARGEST_SIZE);
    config->key_heads = read_size(self, "num_key_value_heads", config->heads, config->heads);
    config->head_width =
        read_size(self, "head_dim", config->width / config->heads, KEEL_WIDEST_HEAD);
    config->hidden = read_size(self, "intermediate_size", 11008, LARGEST_SIZE);
    config->epsilon = read_real(self, self->file, "rms_norm_eps", 1e-6, INFINITY);
    config->attention_dropout = read_real(self, self->file, "attention_dropout", 0, 1);
    config->scale = 1 / sqrt((double)config->head_width);
    config->has_attention_bias = read_switch(self, "attention_bias", false);
    config->has_mlp_bias = read_switch(self, "mlp_bias", false);
    read_activation(self, "hidden_act", "silu", config);
    read_rotary(self, config);
    read_padding(self, config);
    if (config->heads % config->key_heads != 0 || config->head_width % 2 != 0)
        keel_error_set(
            self->error, KEEL_ERROR_FORMAT,
            "%s: \"num_key_value_heads\" must divide the heads, and a head's width must be even",
            self->source);
}

static bool check_kind(const reading *self, bool is_llama) {
    static const char *const options[] = {"quantization_config", "auto_map",
                                          "add_cross_attention", "is_encoder_decoder",
                                          "pruned_heads",        "rope_interleaved",
                                          "sliding_window",      "attention_chunk_size",
                                          "per_layer_config",    "num_kv_shared_layers",
                                          "configuration_files"};
    if (!is_llama && !keel_json_text_is(self->file, "model_type", "gpt2"))
        return setting(self->file, "model_type")
                   ? keel_error_set_lack(self->error, self->source, "the architecture",
                                         keel_json_text(self->file, "model_type"))
                   : keel_error_set(self->error, KEEL_ERROR_FORMAT, "%s: has no \"model_type\"",
                                    self->source);
    const char *name = json_string_value(json_array_get(setting(self->file, "architectures"), 0));
    if (name && strcasecmp(name, is_llama ? "LlamaForCausalLM" : "GPT2LMHeadModel") != 0 &&
        strcmp(name, is_llama ? "LlamaModel" : "GPT2Model") != 0)
        return keel_error_set_lack(self->error, self->source, "the architecture", name);
    for (int i = 0; i < KEEL_COUNT(options); i++)
        if (keel_json_is_set(self->file, options[i]))
            return keel_error_set_lack(self->error, self->source, "the option", options[i]);
    if (!read_switch(self, "is_causal", true))
        return keel_error_set_lack(self->error, self->source, "a value of false for", "is_causal");
    if (setting(self->file, "transformers_weights") &&
        !keel_json_text_is(self->file, "transformers_weights", "model.safetensors") &&
        !keel_json_text_is(self->file, "transformers_weights", "model.safetensors.index.json"))
        return keel_error_set_lack(self->error, self->source, "the option", "transformers_weights");
    const json_t *layers = setting(self->file, "layer_types");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const char *type = json_string_value(json_array_get(layers, i));
        if (!type || strcmp(type, "full_attention") != 0)
            return keel_error_set_lack(self->error, self->source, "among layer_types,",
                                       type ? type : "");
    }
    return true;
}

/* A run of format 1 was trained without these, and an empty rope_scaling hid its rope_parameters.
 */
static json_t *as_format_1(keel_error *error, const json_t *file) {
    static const char *const unread[] = {"original_max_position_embeddings",
                                         "pad_token_id",
                                         "is_causal",
                                         "attention_chunk_size",
                                         "per_layer_config",
                                         "num_kv_shared_layers",
                                         "configuration_files",
                                         "transformers_weights",
                                         "layer_types"};
    json_t *older = json_deep_copy(file);
    if (file && !older)
        keel_error_set(error, KEEL_ERROR_MEMORY, "out of memory for JSON");
    for (int i = 0; i < KEEL_COUNT(unread); i++)
        json_object_del(older, unread[i]);
    if (setting(older, "rope_scaling"))
        json_object_del(older, "rope_parameters");
    return older;
}

bool keel_read_transformer_config(keel_error *error, const char *source, const json_t *file,
                                  bool is_format_1, keel_transformer_config *config) {
    json_t *older = is_format_1 ? as_format_1(error, file) : NULL;
    reading self = {error, source, older ? older : file};
    *config =
        (keel_transformer_config){keel_json_text_is(file, "model_type", "llama"), .padding = -1};
    if (check_kind(&self, config->is_llama)) {
        config->is_tied = read_switch(&self, "tie_word_embeddings", !config->is_llama);
        config->deviation = read_real(&self, file, "initializer_range", 0.02, INFINITY);
        (config->is_llama ? read_llama : read_gpt2)(&self, config);
    }
    json_decref(older);
    return error->code == KEEL_OK;
}
