/* From a model's spec to GGUF's metadata. llama.cpp takes much from the architecture's name alone,
 * so a model that departs from that has no GGUF. */
#include "base/notes.h"
#include "base/number.h"
#include "models/gguf_model.h"

#include <math.h>

/* YaRN's, which the metadata cannot change. */
enum {
    YARN_LOW = 1,
    YARN_HIGH = 32
};

typedef struct describing {
    keel_context *context;
    const char *path;
    const keel_family *family;
    const keel_gguf_family *gguf;
    const keel_transformer_spec *spec;
    json_t *metadata;
} describing;

static void put(const describing *self, const char *key, json_t *value) {
    char whole[128];
    keel_format(whole, sizeof whole, "%s.%s", self->gguf->architecture, key);
    keel_json_set(&self->context->error, self->metadata, whole, value);
}

static void require(const describing *self, bool holds, const char *what) {
    if (!holds)
        keel_raise(self->context, KEEL_ERROR_FORMAT,
                   "%s: a GGUF of %s cannot hold this model's %s, so llama.cpp would give other "
                   "results",
                   self->path, self->gguf->architecture, what);
}

static void check_block(const describing *self) {
    const keel_transformer_spec *spec = self->spec, *usual = &self->family->defaults;
    const keel_block_spec *block = &spec->block;
    require(self, block->activation == usual->block.activation, "activation function");
    require(self,
            self->gguf->takes_biases || (block->has_qkv_bias == usual->block.has_qkv_bias &&
                                         block->has_output_bias == usual->block.has_output_bias &&
                                         block->has_mlp_bias == usual->block.has_mlp_bias),
            "\"attention_bias\" or \"mlp_bias\"");
    require(self, self->gguf->takes_head_width || block->heads * block->head_width == block->width,
            "\"head_dim\"");
    require(self, spec->scales_scores, "\"scale_attn_weights\"");
    require(self, !spec->scales_by_layer, "\"scale_attn_by_inverse_layer_idx\"");
    require(self,
            (spec->score_width ? spec->score_width : block->head_width) ==
                keel_gguf_score_width(self->family, spec->layers, block->width, block->heads,
                                      block->head_width),
            "\"query_pre_attn_scalar\"");
}

/* Whether the layers that have that bit of their kind as `is_set` are the last of every `period`.
 */
static bool has_period(const keel_transformer_spec *spec, int bit, bool is_set, int64_t period) {
    for (int64_t layer = 0; layer < spec->layers; layer++)
        if ((((spec->layer_kinds[layer] & bit) != 0) == is_set) !=
            (period > 0 && (layer + 1) % period == 0))
            return false;
    return true;
}

static void describe_layers(const describing *self) {
    const keel_transformer_spec *spec = self->spec;
    const keel_layer_pattern *usual = &self->family->defaults.pattern;
    require(self, has_period(spec, KEEL_LAYER_UNROTATED, true, usual->unrotated_period),
            "\"no_rope_layers\"");
    int64_t window = spec->block.window, period = usual->full_period;
    if (window == 0 || (window >= spec->context && period == 0))
        return;
    require(self, self->gguf->takes_window, "\"sliding_window\"");
    if (period > 0 && !has_period(spec, KEEL_LAYER_SLIDES, false, period))
        for (period = 1;
             period <= spec->layers && (spec->layer_kinds[period - 1] & KEEL_LAYER_SLIDES);)
            period++;
    require(self, has_period(spec, KEEL_LAYER_SLIDES, false, period), "\"layer_types\"");
    put(self, "attention.sliding_window", json_integer(window));
    if (period == 0) {
        keel_add_note(&self->context->memory,
                      "%s: llama.cpp ignores this model's sliding window, so its results differ "
                      "after %" PRId64 " tokens",
                      self->path, window);
        return;
    }
    put(self, "attention.sliding_window_pattern", json_integer(period));
    put(self, "rope.freq_base_swa", json_real(spec->rotary.sliding_base));
}

static bool has_one_list(const keel_rotary_spec *rotary) {
    for (int64_t pair = 0; pair < rotary->pairs; pair++)
        if (rotary->divisors[0][pair] != rotary->divisors[1][pair])
            return false;
    return rotary->gain == 1;
}

static void describe_rotary(const describing *self) {
    const keel_rotary_spec *rotary = &self->spec->rotary;
    const keel_gguf_family *gguf = self->gguf;
    bool is_yarn = rotary->scaling == KEEL_SCALING_YARN,
         is_longrope = rotary->scaling == KEEL_SCALING_LONGROPE,
         is_linear = rotary->scaling == KEEL_SCALING_LINEAR;
    put(self, "attention.value_length", json_integer(self->spec->block.head_width));
    put(self, "rope.dimension_count", json_integer(2 * rotary->pairs));
    if (is_yarn || gguf->takes_longrope)
        put(self, "rope.scaling.original_context_length",
            json_integer((json_int_t)fmin(rotary->original_context, INT32_MAX)));
    if (is_yarn || (is_linear && rotary->factor != 1)) {
        put(self, "rope.scaling.type", json_string(is_yarn ? "yarn" : "linear"));
        put(self, "rope.scaling.factor", json_real(rotary->factor));
    }
    if (is_longrope && gguf->takes_longrope)
        put(self, "rope.scaling.attn_factor", json_real(rotary->gain));
    require(self,
            gguf->takes_longrope ? is_longrope || (is_linear && rotary->factor == 1)
            : is_yarn
                ? rotary->low == YARN_LOW && rotary->high == YARN_HIGH && rotary->rounds_blend &&
                      fabs(rotary->gain - 1 - 0.1 * log(rotary->factor)) < 1e-6
                : is_linear || (gguf->takes_divisors && (!is_longrope || has_one_list(rotary))),
            "rotary scaling");
}

const char *keel_gguf_divisors(const keel_family *family, const keel_rotary_spec *rotary, int index,
                               float divisors[KEEL_MOST_ROTARY_PAIRS]) {
    bool has_two = keel_gguf_family_of(family->model_type)->takes_longrope;
    if ((rotary->scaling != KEEL_SCALING_LLAMA3 && rotary->scaling != KEEL_SCALING_LONGROPE) ||
        index > has_two)
        return NULL;
    keel_rotary_spec plain = {.base = rotary->base, .pairs = rotary->pairs, .factor = 1};
    for (int64_t pair = 0; pair < rotary->pairs; pair++)
        divisors[pair] = rotary->scaling == KEEL_SCALING_LONGROPE
                             ? rotary->divisors[index][pair]
                             : keel_rotary_frequency(&plain, KEEL_ROTARY_USUAL, pair) /
                                   keel_rotary_frequency(rotary, KEEL_ROTARY_USUAL, pair);
    return !has_two     ? KEEL_GGUF_DIVISORS
           : index == 0 ? KEEL_GGUF_SHORT_DIVISORS
                        : KEEL_GGUF_LONG_DIVISORS;
}

bool keel_describe_for_gguf(keel_context *context, const char *path, const keel_family *family,
                            const keel_transformer_spec *spec, json_t *metadata) {
    describing self = {.context = context,
                       .path = path,
                       .family = family,
                       .gguf = keel_gguf_family_of(family->model_type),
                       .spec = spec,
                       .metadata = metadata};
    if (!self.gguf)
        return keel_error_set_lack(&context->error, path, "in GGUF, the family",
                                   family->model_type);
    keel_json_set(&context->error, metadata, KEEL_GGUF_ARCHITECTURE_KEY,
                  json_string(self.gguf->architecture));
    keel_json_set(&context->error, metadata, "general.type", json_string("model"));
    check_block(&self);
    for (const keel_gguf_setting *row = keel_gguf_settings; row->key; row++) {
        const void *field = (const char *)spec + row->field;
        if (keel_gguf_config_key(row, family))
            put(&self, row->key,
                row->is_real ? json_real(*(const double *)field)
                             : json_integer(*(const int64_t *)field));
    }
    put(&self, "vocab_size", json_integer(spec->vocabulary));
    if (spec->rotary.base > 0)
        describe_rotary(&self);
    describe_layers(&self);
    return keel_usable(context);
}
