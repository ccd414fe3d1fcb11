/* Transformers from and to GGUF files. */
#ifndef KEEL_MODELS_GGUF_MODEL_H
#define KEEL_MODELS_GGUF_MODEL_H

#include "models/gguf_families.h"

/* gguf_config.c. What the config.json of the file's model would hold, or NULL after an error. A key
 * that may change the result and that keel lacks is refused by name. */
json_t *keel_config_from_gguf(keel_dictionary *file, json_t *metadata);

/* gguf_weights.c. The file's tensors under the names, in the layout and with the values that
 * transformers has them in; or NULL after an error. They are read when they are asked for. */
keel_dictionary *keel_open_gguf_weights(keel_context *context, const char *path,
                                        const keel_transformer_spec *spec);

/* gguf_settings.c. The first adds the keys that describe a model, and refuses one that llama.cpp
 * would run otherwise. The second names its tensors of RoPE's divisors, and gives NULL past the
 * last.
 */
bool keel_describe_for_gguf(keel_context *context, const char *path, const keel_family *family,
                            const keel_transformer_spec *spec, json_t *metadata);
const char *keel_gguf_divisors(const keel_family *family, const keel_rotary_spec *rotary, int index,
                               float divisors[KEEL_MOST_ROTARY_PAIRS]);

/* gguf_save.c. As keel_export_gguf, with the metadata's other keys. */
bool keel_save_transformer_gguf(keel_module *model, const keel_family *family, json_t *metadata,
                                const char *path, int64_t weights);

#endif
