#include "models/gguf_families.h"

#include "base/number.h"

enum {
    LAYERS_OF_GEMMA_27B = 62
};

static const keel_gguf_family families[] = {
    {.architecture = "gpt2", .model_type = "gpt2"},
    {.architecture = "llama",
     .model_type = "llama",
     .windowed_type = "mistral",
     .interleaves_heads = true,
     .takes_biases = true,
     .takes_head_width = true,
     .takes_divisors = true,
     .takes_window = true},
    {.architecture = "qwen2", .model_type = "qwen2"},
    {.architecture = "qwen3", .model_type = "qwen3", .takes_head_width = true},
    {.architecture = "gemma3",
     .model_type = "gemma3_text",
     .offsets_norms = true,
     .takes_head_width = true,
     .takes_window = true},
    {.architecture = "smollm3",
     .model_type = "smollm3",
     .interleaves_heads = true,
     .takes_head_width = true},
    {.architecture = "phi3", .model_type = "phi3", .takes_longrope = true, .takes_window = true},
};

const keel_gguf_family *keel_gguf_family_named(const char *architecture) {
    for (int i = 0; i < KEEL_COUNT(families); i++)
        if (strcmp(families[i].architecture, architecture) == 0)
            return &families[i];
    return NULL;
}

const keel_gguf_family *keel_gguf_family_of(const char *model_type) {
    for (int i = 0; i < KEEL_COUNT(families); i++)
        if (strcmp(families[i].model_type, model_type) == 0 ||
            (families[i].windowed_type && strcmp(families[i].windowed_type, model_type) == 0))
            return &families[i];
    return NULL;
}

#define SETTING(its_key, its_rotary, its_learned, ...)                                             \
    { .key = (its_key), .rotary = (its_rotary), .learned = (its_learned), __VA_ARGS__ }
#define FIELD(name) .field = offsetof(keel_transformer_spec, name)

const keel_gguf_setting keel_gguf_settings[] = {
    SETTING("context_length", "max_position_embeddings", "n_positions", FIELD(context)),
    SETTING("block_count", "num_hidden_layers", "n_layer", FIELD(layers)),
    SETTING("embedding_length", "hidden_size", "n_embd", FIELD(block.width)),
    SETTING("feed_forward_length", "intermediate_size", "n_inner", FIELD(block.hidden)),
    SETTING("attention.head_count", "num_attention_heads", "n_head", FIELD(block.heads)),
    SETTING("attention.head_count_kv", "num_key_value_heads", NULL, FIELD(block.key_heads),
            .is_optional = true),
    SETTING("attention.key_length", "head_dim", NULL, FIELD(block.head_width), .is_optional = true),
    SETTING("attention.layer_norm_rms_epsilon", "rms_norm_eps", NULL, FIELD(block.epsilon),
            .is_real = true),
    SETTING("attention.layer_norm_epsilon", NULL, "layer_norm_epsilon", FIELD(block.epsilon),
            .is_real = true),
    SETTING("rope.freq_base", "rope_theta", NULL, FIELD(rotary.base), .is_real = true,
            .is_optional = true),
    {0},
};

int64_t keel_gguf_score_width(const keel_family *family, int64_t layers, int64_t width,
                              int64_t heads, int64_t head_width) {
    return family->defaults.score_width > 0 && layers == LAYERS_OF_GEMMA_27B ? width / heads
                                                                             : head_width;
}

typedef struct layer_row {
    const char *name;
    size_t field, parent; /* among the family's names. A parent of 0 is none */
    keel_gguf_part part;
    bool is_rotated;
} layer_row;

#define NAME(its_field) offsetof(keel_transformer_names, its_field)
#define ROW(its_name, its_part, its_field, ...)                                                    \
    { .name = (its_name), .part = KEEL_GGUF_PART_##its_part, .field = NAME(its_field), __VA_ARGS__ }
#define ALONE .parent = 0
#define IN_ATTENTION .parent = NAME(block.attention)
#define IN_MLP .parent = NAME(block.mlp)

static const layer_row outer_rows[] = {
    ROW(KEEL_GGUF_EMBEDDING, TOKENS, tokens, ALONE),
    ROW("position_embd", POSITIONS, positions, ALONE),
    ROW("output_norm", NORM, norm, ALONE),
    ROW(KEEL_GGUF_HEAD, HEAD, head, ALONE),
};

static const layer_row block_rows[] = {
    ROW("attn_norm", NORM, block.attention_norm, ALONE),
    ROW("attn_qkv", LINEAR, block.query_key_value, IN_ATTENTION),
    ROW("attn_q", LINEAR, block.query, IN_ATTENTION, .is_rotated = true),
    ROW("attn_k", LINEAR, block.key, IN_ATTENTION, .is_rotated = true),
    ROW("attn_v", LINEAR, block.value, IN_ATTENTION),
    ROW("attn_q_norm", NORM, block.query_norm, IN_ATTENTION),
    ROW("attn_k_norm", NORM, block.key_norm, IN_ATTENTION),
    ROW("attn_output", LINEAR, block.output, IN_ATTENTION),
    ROW("post_attention_norm", NORM, block.attention_output_norm, ALONE),
    ROW("ffn_norm", NORM, block.mlp_norm, ALONE),
    ROW("ffn_gate", LINEAR, block.gate, IN_MLP),
    ROW("ffn_up", LINEAR, block.up, IN_MLP),
    ROW("ffn_up", LINEAR, block.gate_up, IN_MLP),
    ROW("ffn_down", LINEAR, block.down, IN_MLP),
    ROW("post_ffw_norm", NORM, block.mlp_output_norm, ALONE),
};

static const char *name_at(const keel_transformer_names *names, size_t field) {
    return *(const char *const *)(const void *)((const char *)names + field);
}

/* `block` is -1 outside the blocks. */
static void name_layer(const keel_transformer_names *names, const layer_row *row, int64_t block,
                       keel_gguf_layer *layer) {
    const char *own = name_at(names, row->field);
    bool is_head = row->part == KEEL_GGUF_PART_HEAD;
    if (block < 0) {
        keel_format(layer->name, sizeof layer->name, "%s", row->name);
        keel_format(layer->path, sizeof layer->path, "%s%s%s", is_head ? "" : names->base,
                    is_head ? "" : ".", own);
        return;
    }
    keel_format(layer->name, sizeof layer->name, "blk.%" PRId64 ".%s", block, row->name);
    keel_format(layer->path, sizeof layer->path, "%s.%s.%" PRId64 ".%s%s%s", names->base,
                names->blocks, block, row->parent ? name_at(names, row->parent) : "",
                row->parent ? "." : "", own);
}

bool keel_next_gguf_layer(const keel_gguf_family *family, const keel_transformer_spec *spec,
                          int64_t *cursor, keel_gguf_layer *layer) {
    while (*cursor < KEEL_COUNT(outer_rows) + spec->layers * KEEL_COUNT(block_rows)) {
        int64_t place = (*cursor)++ - KEEL_COUNT(outer_rows);
        const layer_row *row = place < 0 ? &outer_rows[place + KEEL_COUNT(outer_rows)]
                                         : &block_rows[place % KEEL_COUNT(block_rows)];
        if (!name_at(spec->names, row->field))
            continue;
        *layer = (keel_gguf_layer){
            .part = row->part,
            .head_rows = row->is_rotated && family->interleaves_heads ? spec->block.head_width : 0};
        name_layer(spec->names, row, place < 0 ? -1 : place / KEEL_COUNT(block_rows), layer);
        return true;
    }
    return false;
}
