/* A config's rotary embeddings. Version 5 of transformers gathered rope_theta and rope_scaling into
 * rope_parameters, which for Gemma has an object for each type of layer. */
#include "models/config_reader.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* The objects that hold the settings, of which the first to have one counts. Any may be NULL. */
typedef struct rotary_settings {
    const json_t *first, *second;
} rotary_settings;

static const json_t *holder_of(rotary_settings rope, const char *key) {
    return keel_config_setting(rope.first, key) ? rope.first : rope.second;
}

static double read_rope(const keel_config_reader *self, rotary_settings rope, const char *key,
                        double usual) {
    return keel_config_number(self, holder_of(rope, key), key, usual, INFINITY);
}

/* The config's top level may have it too. */
static double read_anywhere(const keel_config_reader *self, rotary_settings rope, const char *key,
                            const char *top_key, double usual) {
    return keel_config_setting(holder_of(rope, key), key)
               ? read_rope(self, rope, key, usual)
               : keel_config_number(self, self->config, top_key, usual, INFINITY);
}

static double read_base(const keel_config_reader *self, rotary_settings rope, const char *top_key,
                        double usual) {
    double base = read_anywhere(self, rope, "rope_theta", top_key, usual);
    if (base == 0)
        keel_refuse_config(self, "a value of 0 for", "rope_theta");
    return base;
}

static const char *type_of(rotary_settings rope) {
    const char *key = keel_config_setting(holder_of(rope, "rope_type"), "rope_type") ? "rope_type"
                                                                                     : "type",
               *type = keel_json_text(holder_of(rope, key), key);
    return *type ? type : "default";
}

/* The top level beats the settings, even with its default. */
static void read_original_context(const keel_config_reader *self, rotary_settings rope) {
    static const char key[] = "original_max_position_embeddings";
    double *context = &self->spec->rotary.original_context;
    *context = *context > 0 || keel_config_setting(self->config, key)
                   ? keel_config_number(self, self->config, key, *context, INFINITY)
                   : read_rope(self, rope, key, (double)self->spec->context);
}

static double read_stretch(const keel_config_reader *self, rotary_settings rope) {
    read_original_context(self, rope);
    return read_rope(self, rope, "factor",
                     (double)self->spec->context / fmax(self->spec->rotary.original_context, 1));
}

static void read_default(const keel_config_reader *self, rotary_settings rope) {
    self->spec->rotary.factor = 1;
}

static void read_linear(const keel_config_reader *self, rotary_settings rope) {
    self->spec->rotary.factor = read_rope(self, rope, "factor", NAN);
}

static void read_llama3(const keel_config_reader *self, rotary_settings rope) {
    keel_rotary_spec *rotary = &self->spec->rotary;
    rotary->factor = read_rope(self, rope, "factor", NAN);
    rotary->low = read_rope(self, rope, "low_freq_factor", NAN);
    rotary->high = read_rope(self, rope, "high_freq_factor", NAN);
    read_original_context(self, rope);
}

static void read_yarn(const keel_config_reader *self, rotary_settings rope) {
    keel_rotary_spec *rotary = &self->spec->rotary;
    rotary->factor = read_stretch(self, rope);
    double low = read_rope(self, rope, "beta_slow", 0),
           high = read_rope(self, rope, "beta_fast", 0);
    rotary->low = low > 0 ? low : 1;
    rotary->high = high > 0 ? high : 32;
    rotary->rounds_blend =
        !json_object_get(rope.first, "truncate") || keel_json_is_set(rope.first, "truncate");
    double growth = 0.1 * log(fmax(rotary->factor, 1)), above = read_rope(self, rope, "mscale", 0),
           below = read_rope(self, rope, "mscale_all_dim", 0);
    rotary->gain = read_rope(self, rope, "attention_factor",
                             above > 0 && below > 0 ? (1 + above * growth) / (1 + below * growth)
                                                    : 1 + growth);
}

static void read_longrope(const keel_config_reader *self, rotary_settings rope) {
    static const char *const keys[] = {"short_factor", "long_factor"};
    keel_rotary_spec *rotary = &self->spec->rotary;
    rotary->factor = read_stretch(self, rope);
    rotary->gain =
        read_rope(self, rope, "attention_factor",
                  sqrt(1 + log(fmax(rotary->factor, 1)) / log(fmax(rotary->original_context, 2))));
    for (int i = 0; i < KEEL_COUNT(keys); i++) {
        const json_t *list = keel_config_setting(holder_of(rope, keys[i]), keys[i]);
        bool is_sound = (int64_t)json_array_size(list) == rotary->pairs;
        for (int64_t pair = 0; is_sound && pair < rotary->pairs; pair++) {
            double divisor = json_number_value(json_array_get(list, (size_t)pair));
            is_sound = divisor > 0 && divisor <= FLT_MAX;
            rotary->divisors[i][pair] = is_sound ? (float)divisor : 1;
        }
        if (!is_sound)
            keel_error_set(self->error, KEEL_ERROR_FORMAT,
                           "%s: \"%s\" must list %d numbers above 0", self->source, keys[i],
                           (int)rotary->pairs);
    }
}

static const struct {
    const char *name;
    keel_rotary_scaling scaling;
    void (*read)(const keel_config_reader *self, rotary_settings rope);
} scalings[] = {
    {.name = "default", .scaling = KEEL_SCALING_LINEAR, .read = read_default},
    {.name = "linear", .scaling = KEEL_SCALING_LINEAR, .read = read_linear},
    {.name = "llama3", .scaling = KEEL_SCALING_LLAMA3, .read = read_llama3},
    {.name = "yarn", .scaling = KEEL_SCALING_YARN, .read = read_yarn},
    {.name = "longrope", .scaling = KEEL_SCALING_LONGROPE, .read = read_longrope},
};

static void read_scaling(const keel_config_reader *self, rotary_settings rope) {
    const char *type = type_of(rope);
    type = keel_matches_any(self->family->longrope_names, type) ? "longrope" : type;
    for (int i = 0; i < KEEL_COUNT(scalings); i++)
        if (strcmp(scalings[i].name, type) == 0) {
            self->spec->rotary.scaling = scalings[i].scaling;
            scalings[i].read(self, rope);
            return;
        }
    keel_refuse_config(self, "the rotary scaling", type);
}

static int64_t read_pairs(const keel_config_reader *self, rotary_settings rope) {
    static const char key[] = "partial_rotary_factor";
    double part = read_anywhere(self, rope, key, key, 1);
    if (part != 1 && !self->family->has_partial_rotary)
        keel_refuse_config(self, "the option", key);
    int64_t width =
        part > 0 && part <= 1 ? (int64_t)((double)self->spec->block.head_width * part) : 0;
    if (width == 0 || width % 2 != 0)
        keel_error_set(self->error, KEEL_ERROR_FORMAT,
                       "%s: \"%s\" must leave an even number of a head's values, from 2 to all",
                       self->source, key);
    return width / 2;
}

/* Returns the settings of the other layers, which rope_scaling adds to. */
static rotary_settings read_sliding_layers(const keel_config_reader *self) {
    const json_t *by_type = keel_config_setting(self->config, "rope_parameters");
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)by_type, key, value) {
        if (strcmp(key, "full_attention") != 0 && strcmp(key, "sliding_attention") != 0)
            keel_refuse_config(self, "for all types of layer at once, the rotary setting", key);
    }
    rotary_settings sliding = {.first = keel_config_setting(by_type, "sliding_attention")};
    if (strcmp(type_of(sliding), "default") != 0)
        keel_refuse_config(self, "in layers of sliding_attention, the rotary scaling",
                           type_of(sliding));
    double *base = &self->spec->rotary.sliding_base;
    *base = read_base(self, sliding, "rope_local_base_freq", *base);
    return (rotary_settings){.first = keel_config_setting(self->config, "rope_scaling"),
                             .second = keel_config_setting(by_type, "full_attention")};
}

static rotary_settings find_settings(const keel_config_reader *self) {
    const json_t *rope = keel_config_setting(
        self->config,
        keel_json_is_set(self->config, "rope_scaling") ? "rope_scaling" : "rope_parameters");
    if (keel_config_setting(rope, "full_attention") ||
        keel_config_setting(rope, "sliding_attention"))
        keel_refuse_config(self, "rotary settings by layer, such as", "full_attention");
    return (rotary_settings){.first = rope};
}

void keel_read_rotary(const keel_config_reader *self) {
    keel_rotary_spec *rotary = &self->spec->rotary;
    rotary_settings rope =
        rotary->sliding_base > 0 ? read_sliding_layers(self) : find_settings(self);
    rotary->base = read_base(self, rope, "rope_theta", rotary->base);
    rotary->pairs = read_pairs(self, rope);
    rotary->gain = 1;
    read_scaling(self, rope);
    if (rotary->factor == 0)
        keel_refuse_config(self, "a value of 0 for", "factor");
}

bool keel_is_rotary_key(const keel_family *family, const char *key) {
    static const char *const keys[] = {"rope_parameters", "rope_scaling", "rope_theta",
                                       "partial_rotary_factor", NULL};
    const keel_transformer_spec *usual = &family->defaults;
    return (usual->rotary.base > 0 && keel_matches_any(keys, key)) ||
           (usual->rotary.sliding_base > 0 && strcmp(key, "rope_local_base_freq") == 0) ||
           (usual->pattern.unrotated_period > 0 && strcmp(key, "no_rope_layers") == 0);
}
