/* What GGUF calls each family, its settings and its layers. */
#ifndef KEEL_MODELS_GGUF_FAMILIES_H
#define KEEL_MODELS_GGUF_FAMILIES_H

#include "formats/gguf.h"
#include "models/families.h"

#define KEEL_GGUF_ARCHITECTURE_KEY "general.architecture"
#define KEEL_GGUF_EMBEDDING "token_embd"
#define KEEL_GGUF_HEAD "output"

/* Tensors of what RoPE's frequencies are divided by. */
#define KEEL_GGUF_DIVISORS "rope_freqs.weight"
#define KEEL_GGUF_SHORT_DIVISORS "rope_factors_short.weight"
#define KEEL_GGUF_LONG_DIVISORS "rope_factors_long.weight"

typedef struct keel_gguf_family {
    const char *architecture, *model_type;
    const char *windowed_type; /* the model_type of a file that has a window, if that differs */
    bool interleaves_heads;    /* of the queries and keys, as in keel_stored */
    bool offsets_norms;        /* their weights are stored plus 1 */
    bool takes_biases;         /* beyond those of the family's defaults */
    bool takes_head_width;     /* other than the width over the heads */
    bool takes_divisors;       /* KEEL_GGUF_DIVISORS */
    bool takes_longrope;       /* the short and long ones, and rotating part of a head */
    bool takes_window;         /* in all layers, or in the pattern of the family's defaults */
} keel_gguf_family;

/* NULL if there is none. */
const keel_gguf_family *keel_gguf_family_named(const char *architecture);
const keel_gguf_family *keel_gguf_family_of(const char *model_type);

/* A number that is a key of the metadata, a key of config.json, and a field of the spec. */
typedef struct keel_gguf_setting {
    const char *key;              /* after "ARCHITECTURE." */
    const char *rotary, *learned; /* in the config, by the kind of positions; NULL if it has none */
    size_t field;
    bool is_real, is_optional;
} keel_gguf_setting;

/* It ends with a row of zeros. */
extern const keel_gguf_setting keel_gguf_settings[];

static inline const char *keel_gguf_config_key(const keel_gguf_setting *setting,
                                               const keel_family *family) {
    return family->defaults.rotary.base > 0 ? setting->rotary : setting->learned;
}

/* The width that llama.cpp scales the attention's scores by, which the file does not state. */
int64_t keel_gguf_score_width(const keel_family *family, int64_t layers, int64_t width,
                              int64_t heads, int64_t head_width);

typedef enum keel_gguf_part {
    KEEL_GGUF_PART_NORM,
    KEEL_GGUF_PART_LINEAR, /* of a block */
    KEEL_GGUF_PART_TOKENS,
    KEEL_GGUF_PART_POSITIONS,
    KEEL_GGUF_PART_HEAD
} keel_gguf_part;

/* A module that has a weight, and may have a bias. */
typedef struct keel_gguf_layer {
    char name[KEEL_GGUF_NAME_SIZE - sizeof ".weight"];
    char path[128];
    keel_gguf_part part;
    int64_t head_rows; /* as in keel_stored */
} keel_gguf_layer;

/* Steps through a model's layers, from a `*cursor` of 0. False past the last. */
bool keel_next_gguf_layer(const keel_gguf_family *family, const keel_transformer_spec *spec,
                          int64_t *cursor, keel_gguf_layer *layer);

#endif
