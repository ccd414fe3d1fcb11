/* A family that needs no new mathematics is a row of the table at the end. Its defaults are those
 * of its config class in transformers. */
#include "models/families.h"

#include "base/error.h"

#include <string.h>

#define PATTERNS(...) ((const char *const[]){__VA_ARGS__, NULL})

static const keel_transformer_names gpt2_names = {
    .base = "transformer",
    .head = "lm_head",
    .tokens = "wte",
    .positions = "wpe",
    .blocks = "h",
    .norm = "ln_f",
    .block = {.attention_norm = "ln_1",
              .attention = "attn",
              .mlp_norm = "ln_2",
              .mlp = "mlp",
              .query_key_value = "c_attn",
              .output = "c_proj",
              .up = "c_fc",
              .down = "c_proj"},
};

static const keel_config_key gpt2_keys[] = {
    KEEL_CONFIG_KEY("n_positions", SIZE, context),
    KEEL_CONFIG_KEY("n_layer", SIZE, layers),
    KEEL_CONFIG_KEY("n_embd", SIZE, block.width),
    KEEL_CONFIG_KEY("n_head", SIZE, block.heads),
    KEEL_CONFIG_KEY("n_inner", SIZE, block.hidden),
    KEEL_CONFIG_KEY("layer_norm_epsilon", NUMBER, block.epsilon),
    KEEL_CONFIG_KEY("activation_function", ACTIVATION, block.activation),
    KEEL_CONFIG_KEY("embd_pdrop", DROPOUT, embedding_dropout),
    KEEL_CONFIG_KEY("attn_pdrop", DROPOUT, block.attention_dropout),
    KEEL_CONFIG_KEY("resid_pdrop", DROPOUT, block.residual_dropout),
    KEEL_CONFIG_KEY("scale_attn_weights", SWITCH, scales_scores),
    KEEL_CONFIG_KEY("scale_attn_by_inverse_layer_idx", SWITCH, scales_by_layer),
    {0},
};

static const keel_transformer_names llama_names = {
    .base = "model",
    .head = "lm_head",
    .tokens = "embed_tokens",
    .blocks = "layers",
    .norm = "norm",
    .block = {.attention_norm = "input_layernorm",
              .attention = "self_attn",
              .mlp_norm = "post_attention_layernorm",
              .mlp = "mlp",
              .query = "q_proj",
              .key = "k_proj",
              .value = "v_proj",
              .output = "o_proj",
              .gate = "gate_proj",
              .up = "up_proj",
              .down = "down_proj",
              .lists_norms_last = true},
};

static const keel_config_key llama_keys[] = {
    KEEL_CONFIG_KEY("num_key_value_heads", SIZE, block.key_heads),
    KEEL_CONFIG_KEY("head_dim", SIZE, block.head_width),
    KEEL_CONFIG_KEY("intermediate_size", SIZE, block.hidden),
    KEEL_CONFIG_KEY("rms_norm_eps", NUMBER, block.epsilon),
    KEEL_CONFIG_KEY("hidden_act", ACTIVATION, block.activation),
    KEEL_CONFIG_KEY("attention_dropout", DROPOUT, block.attention_dropout),
    KEEL_CONFIG_KEY("attention_bias", SWITCH, block.has_qkv_bias),
    KEEL_CONFIG_KEY("attention_bias", SWITCH, block.has_output_bias),
    KEEL_CONFIG_KEY("mlp_bias", SWITCH, block.has_mlp_bias),
    {0},
};

static const keel_family families[] = {
    {.model_type = "gpt2",
     .class_name = "GPT2LMHeadModel",
     .base_class_name = "GPT2Model",
     .defaults = {.names = &gpt2_names,
                  .block = {.width = 768,
                            .heads = 12,
                            .norm = keel_layer_norm,
                            .epsilon = 1e-5,
                            .activation = keel_gelu_tanh,
                            .has_qkv_bias = true,
                            .has_output_bias = true,
                            .has_mlp_bias = true,
                            .is_transposed = true,
                            .attention_dropout = 0.1,
                            .residual_dropout = 0.1,
                            .deviation = 0.02},
                  .vocabulary = 50257,
                  .context = 1024,
                  .layers = 12,
                  .is_tied = true,
                  .scales_scores = true,
                  .shrinks_residual = true,
                  .embedding_dropout = 0.1},
     .keys = gpt2_keys,
     .ignored_keys = PATTERNS("reorder_and_upcast_attn"),
     .norm_parameters = "*.ln_*"},
    {.model_type = "llama",
     .class_name = "LlamaForCausalLM",
     .base_class_name = "LlamaModel",
     .defaults = {.names = &llama_names,
                  .block = {.width = 4096,
                            .heads = 32,
                            .hidden = 11008,
                            .norm = keel_rms_norm,
                            .epsilon = 1e-6,
                            .activation = keel_silu,
                            .deviation = 0.02},
                  .rotary = {.base = 10000},
                  .vocabulary = 32000,
                  .context = 2048,
                  .layers = 32,
                  .scales_scores = true,
                  .freezes_padding = true},
     .keys = llama_keys,
     .norm_parameters = "*norm.weight"},
};

const keel_family *keel_find_family(const char *model_type) {
    for (int i = 0; i < KEEL_COUNT(families); i++)
        if (strcmp(families[i].model_type, model_type) == 0)
            return &families[i];
    return NULL;
}
