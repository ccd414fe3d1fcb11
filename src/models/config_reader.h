/* What the files that read a config.json share. */
#ifndef KEEL_MODELS_CONFIG_READER_H
#define KEEL_MODELS_CONFIG_READER_H

#include "models/config.h"

typedef struct keel_config_reader {
    keel_error *error;
    const char *source;
    const json_t *config;
    const keel_family *family;
    keel_transformer_spec *spec;
} keel_config_reader;

/* NULL for null too. */
static inline const json_t *keel_config_setting(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static inline bool keel_refuse_config(const keel_config_reader *self, const char *kind,
                                      const char *name) {
    return keel_error_set_lack(self->error, self->source, kind, name);
}

/* config.c. The patterns end with NULL, or are NULL. A number must be from 0 to below the limit, so
 * with NaN as the usual one it must be given. */
bool keel_matches_any(const char *const *patterns, const char *key);
double keel_config_number(const keel_config_reader *self, const json_t *object, const char *key,
                          double usual, double limit);

/* config_rotary.c. It needs the sizes. */
void keel_read_rotary(const keel_config_reader *self);
bool keel_is_rotary_key(const keel_family *family, const char *key);

/* config_layers.c. It needs the count of layers, their pattern and the window. */
void keel_read_layer_kinds(const keel_config_reader *self);

#endif
