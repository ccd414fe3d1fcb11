/* From a GGUF's metadata to a config.json. Each key is taken out of a copy as it is read, so that
 * those that are left are the ones that keel lacks. */
#include "models/gguf_model.h"

#include <math.h>

/* Those of Llama 3.1, which its descendants keep. */
enum {
    LLAMA3_LOW = 1,
    LLAMA3_HIGH = 4,
    LLAMA3_CONTEXT = 8192
};

#define USUAL_ROTARY_BASE 10000.0

typedef struct reading {
    keel_error *error;
    keel_dictionary *file;
    const keel_gguf_family *gguf;
    const keel_family *family;
    json_t *unread; /* by what follows "ARCHITECTURE." */
    json_t *config;
    int64_t head_width, pairs;
} reading;

static void refuse_key(const reading *self, const char *key, const char *cause) {
    keel_error_set(self->error, KEEL_ERROR_FORMAT, "%s: \"%s.%s\" %s", self->file->source,
                   self->gguf->architecture, key, cause);
}

/* `usual` is NaN for a key that must be there. A size is also checked, since others follow from it.
 */
static double take_number(const reading *self, const char *key, bool is_real, double usual) {
    const json_t *value = json_object_get(self->unread, key);
    bool fits = is_real ? json_is_number(value) : json_is_integer(value);
    double number = !value ? usual : fits ? json_number_value(value) : NAN;
    if (!(number >= 0 && (is_real || number <= INT32_MAX))) {
        refuse_key(self, key,
                   !value ? "is missing"
                   : json_is_array(value)
                       ? "has a value for each layer, which keel does not support"
                   : is_real ? "must be a number from 0"
                             : "must be a whole number from 0 to below 2^31");
        number = 1;
    }
    json_object_del(self->unread, key);
    return number;
}

static int64_t take_size(const reading *self, const char *key, int64_t usual) {
    return (int64_t)take_number(self, key, false, (double)usual);
}

/* A key that keel has no use for, as long as it says what the rest imply. */
static void expect_size(const reading *self, const char *key, int64_t size) {
    if (take_size(self, key, size) != size)
        refuse_key(self, key, "has a value that keel does not support for this architecture");
}

static void set(const reading *self, const char *key, json_t *value) {
    keel_json_set(self->error, self->config, key, value);
}

static int64_t size_in_config(const reading *self, const char *rotary, const char *learned) {
    return keel_larger(
        1, json_integer_value(json_object_get(
               self->config, self->family->defaults.rotary.base > 0 ? rotary : learned)));
}

static void read_settings(reading *self) {
    for (const keel_gguf_setting *row = keel_gguf_settings; row->key; row++) {
        const char *key = keel_gguf_config_key(row, self->family);
        if (!key || (row->is_optional && !json_object_get(self->unread, row->key)))
            continue;
        double number = take_number(self, row->key, row->is_real, NAN);
        set(self, key, row->is_real ? json_real(number) : json_integer((json_int_t)number));
    }
    int64_t heads = size_in_config(self, "num_attention_heads", "n_head"),
            width = size_in_config(self, "hidden_size", "n_embd");
    const json_t *stated = json_object_get(self->config, "head_dim");
    self->head_width = stated ? json_integer_value(stated) : width / heads;
    expect_size(self, "attention.head_count_kv", heads);
    expect_size(self, "attention.key_length", self->head_width);
    expect_size(self, "attention.value_length", self->head_width);
    if (self->family->defaults.rotary.base == 0)
        return;
    set(self, "head_dim", json_integer(self->head_width));
    if (!json_object_get(self->config, "num_key_value_heads"))
        set(self, "num_key_value_heads", json_integer(heads));
    if (!json_object_get(self->config, "rope_theta"))
        set(self, "rope_theta", json_real(USUAL_ROTARY_BASE));
    if (self->family->defaults.score_width > 0)
        set(self, "query_pre_attn_scalar",
            json_integer(keel_gguf_score_width(self->family,
                                               size_in_config(self, "num_hidden_layers", NULL),
                                               width, heads, self->head_width)));
}

static void read_from_tensors(const reading *self) {
    const keel_item_record *table = keel_dictionary_find(self->file, KEEL_GGUF_EMBEDDING ".weight");
    if (!table || table->entry.rank != 2) {
        keel_error_set(self->error, KEEL_ERROR_FORMAT,
                       "%s: has no matrix \"" KEEL_GGUF_EMBEDDING ".weight\"", self->file->source);
        return;
    }
    set(self, "vocab_size", json_integer(table->entry.shape[0]));
    set(self, "tie_word_embeddings",
        json_boolean(!keel_dictionary_has(self->file, KEEL_GGUF_HEAD ".weight")));
    if (self->gguf->takes_biases && keel_dictionary_has(self->file, "blk.0.attn_q.bias"))
        set(self, "attention_bias", json_true());
    if (self->gguf->takes_biases && keel_dictionary_has(self->file, "blk.0.ffn_up.bias"))
        set(self, "mlp_bias", json_true());
}

static void read_window(const reading *self) {
    const keel_transformer_spec *usual = &self->family->defaults;
    int64_t window = self->gguf->takes_window ? take_size(self, "attention.sliding_window", 0) : 0;
    if (usual->pattern.uses_window)
        set(self, "sliding_window", window > 0 ? json_integer(window) : json_null());
    if (usual->pattern.full_period == 0)
        return;
    int64_t period =
        take_size(self, "attention.sliding_window_pattern", usual->pattern.full_period);
    set(self, "sliding_window_pattern", json_integer(window > 0 ? period : 1));
    set(self, "rope_local_base_freq",
        json_real(take_number(self, "rope.freq_base_swa", true, USUAL_ROTARY_BASE)));
}

static json_t *read_divisors(const reading *self, const char *name) {
    keel_context *context = self->file->object.context;
    const keel_item_record *record = keel_dictionary_find(self->file, name);
    float values[KEEL_MOST_ROTARY_PAIRS];
    if (!record || record->entry.rank != 1 || record->entry.shape[0] != self->pairs ||
        self->pairs > KEEL_MOST_ROTARY_PAIRS)
        return KEEL_FAIL(context, KEEL_ERROR_FORMAT, "%s: needs a tensor \"%s\" of %d values",
                         self->file->source, name, (int)self->pairs);
    keel_scope scope = keel_scope_begin(context);
    bool is_read = keel_read(keel_dictionary_get(self->file, name), values, KEEL_F32, self->pairs);
    keel_scope_end(scope);
    json_t *list = json_array();
    for (int64_t i = 0; is_read && i < self->pairs; i++)
        keel_json_push(self->error, list, keel_json_number(values[i]));
    return list;
}

/* The file has only the divisors that the rule led to, of which the last is its factor. */
static bool follow_llama3(const reading *self, const json_t *divisors, double factor) {
    keel_rotary_spec plain = {.base =
                                  json_number_value(json_object_get(self->config, "rope_theta")),
                              .pairs = self->pairs,
                              .factor = 1},
                     scaled = plain;
    scaled.scaling = KEEL_SCALING_LLAMA3;
    scaled.factor = factor;
    scaled.low = LLAMA3_LOW;
    scaled.high = LLAMA3_HIGH;
    scaled.original_context = LLAMA3_CONTEXT;
    bool follows = factor > 1;
    for (int64_t i = 0; follows && i < self->pairs; i++)
        follows = fabs(json_number_value(json_array_get(divisors, (size_t)i)) *
                           keel_rotary_frequency(&scaled, KEEL_ROTARY_USUAL, i) /
                           keel_rotary_frequency(&plain, KEEL_ROTARY_USUAL, i) -
                       1) < 1e-5;
    return follows;
}

static json_t *describe_longrope(json_t *short_ones, json_t *long_ones, double gain) {
    return json_pack("{ss so so sf}", "rope_type", "longrope", "short_factor", short_ones,
                     "long_factor", long_ones, "attention_factor", gain);
}

/* LongRoPE with the same two lists is the way that a config has of giving any divisors. */
static json_t *read_fixed_divisors(const reading *self) {
    json_t *divisors = read_divisors(self, KEEL_GGUF_DIVISORS);
    double factor = json_number_value(json_array_get(divisors, (size_t)self->pairs - 1));
    if (!follow_llama3(self, divisors, factor))
        return describe_longrope(divisors, json_incref(divisors), 1);
    json_decref(divisors);
    return json_pack("{ss sf sf sf si}", "rope_type", "llama3", "factor", factor, "low_freq_factor",
                     (double)LLAMA3_LOW, "high_freq_factor", (double)LLAMA3_HIGH,
                     "original_max_position_embeddings", LLAMA3_CONTEXT);
}

static void read_rotated_part(reading *self) {
    int64_t rotated = self->gguf->takes_longrope
                          ? take_size(self, "rope.dimension_count", self->head_width)
                          : self->head_width;
    expect_size(self, "rope.dimension_count", rotated);
    self->pairs = rotated / 2;
    if (rotated == self->head_width || self->head_width == 0)
        return;
    /* A config's reader rounds the product down, and a config's text has nine digits. */
    double millionths = round(1e6 * (double)rotated / (double)self->head_width);
    millionths += (double)self->head_width * (millionths / 1e6) < (double)rotated;
    set(self, "partial_rotary_factor", json_real(millionths / 1e6));
}

static void read_scaling(const reading *self) {
    const json_t *stated = json_object_get(self->unread, "rope.scaling.type");
    const char *type = stated ? keel_json_text(self->unread, "rope.scaling.type") : "linear";
    bool has_lists = self->gguf->takes_longrope &&
                     (keel_dictionary_has(self->file, KEEL_GGUF_SHORT_DIVISORS) ||
                      keel_dictionary_has(self->file, KEEL_GGUF_LONG_DIVISORS)),
         has_list =
             self->gguf->takes_divisors && keel_dictionary_has(self->file, KEEL_GGUF_DIVISORS),
         is_yarn = strcmp(type, "yarn") == 0 && !self->gguf->takes_longrope;
    double factor = take_number(self, "rope.scaling.factor", true,
                                take_number(self, "rope.scale_linear", true, 1));
    bool scales = strcmp(type, "none") != 0 && factor != 0 && factor != 1;
    json_int_t original = take_size(self, "rope.scaling.original_context_length",
                                    size_in_config(self, "max_position_embeddings", NULL));
    if (!is_yarn && strcmp(type, "linear") != 0 && strcmp(type, "none") != 0 &&
        !(has_lists && strcmp(type, "longrope") == 0))
        keel_error_set_lack(self->error, self->file->source, "the rotary scaling", type);
    if (scales && (has_list || self->gguf->takes_longrope))
        refuse_key(self, "rope.scaling.factor", "is not supported beside other scaling");
    if (self->gguf->takes_longrope)
        set(self, "original_max_position_embeddings", json_integer(original));
    if (has_lists)
        set(self, "rope_scaling",
            describe_longrope(read_divisors(self, KEEL_GGUF_SHORT_DIVISORS),
                              read_divisors(self, KEEL_GGUF_LONG_DIVISORS),
                              take_number(self, "rope.scaling.attn_factor", true, 1)));
    else if (has_list)
        set(self, "rope_scaling", read_fixed_divisors(self));
    else if (scales && is_yarn)
        set(self, "rope_scaling",
            json_pack("{ss sf sI}", "rope_type", "yarn", "factor", factor,
                      "original_max_position_embeddings", original));
    else if (scales)
        set(self, "rope_scaling", json_pack("{ss sf}", "rope_type", "linear", "factor", factor));
    if (take_number(self, "rope.scaling.attn_factor", true, 1) != 1)
        refuse_key(self, "rope.scaling.attn_factor", "is supported only for LongRoPE");
    json_object_del(self->unread, "rope.scaling.type");
}

static void refuse_unread(const reading *self) {
    static const char *const harmless[] = {"vocab_size", "rope.scaling.finetuned",
                                           "tensor_data_layout"};
    for (int i = 0; i < KEEL_COUNT(harmless); i++)
        json_object_del(self->unread, harmless[i]);
    const char *key;
    json_t *value;
    json_object_foreach(self->unread, key, value) {
        if (strcmp(key, "attention.causal") == 0 ? !json_is_true(value)
                                                 : keel_json_is_set(self->unread, key))
            refuse_key(self, key, "may change the result, and keel does not support it");
    }
}

/* The family stays NULL if keel has none for the file. */
static void find_family(reading *self, json_t *metadata) {
    const char *source = self->file->source, *type = keel_json_text(metadata, "general.type"),
               *architecture = keel_json_text(metadata, KEEL_GGUF_ARCHITECTURE_KEY), *key;
    if (*type && strcmp(type, "model") != 0)
        keel_error_set(self->error, KEEL_ERROR_FORMAT,
                       "%s: is a GGUF of the type \"%.100s\", and keel opens only a model", source,
                       type);
    if (!*architecture)
        keel_error_set(self->error, KEEL_ERROR_FORMAT,
                       "%s: has no \"" KEEL_GGUF_ARCHITECTURE_KEY "\"", source);
    self->gguf = keel_gguf_family_named(architecture);
    if (!self->gguf) {
        keel_error_set_lack(self->error, source, "the architecture", architecture);
        return;
    }
    size_t length = strlen(architecture);
    json_t *value;
    json_object_foreach(metadata, key, value) {
        if (strncmp(key, architecture, length) == 0 && key[length] == '.')
            keel_json_set(self->error, self->unread, key + length + 1, json_incref(value));
    }
    bool is_windowed =
        self->gguf->windowed_type && keel_json_is_set(self->unread, "attention.sliding_window");
    self->family =
        keel_find_family(is_windowed ? self->gguf->windowed_type : self->gguf->model_type);
}

json_t *keel_config_from_gguf(keel_dictionary *file, json_t *metadata) {
    keel_context *context = keel_usable_dictionary(file);
    if (!context)
        return NULL;
    reading self = {
        .error = &context->error, .file = file, .unread = json_object(), .config = json_object()};
    find_family(&self, metadata);
    if (self.family && keel_usable(context)) {
        set(&self, "model_type", json_string(self.family->model_type));
        read_settings(&self);
        read_from_tensors(&self);
        read_window(&self);
        if (self.family->defaults.rotary.base > 0) {
            read_rotated_part(&self);
            read_scaling(&self);
        }
        refuse_unread(&self);
    }
    json_decref(self.unread);
    if (keel_usable(context))
        return self.config;
    json_decref(self.config);
    return NULL;
}
