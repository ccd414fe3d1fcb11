#include "models/format_1.h"

#include <string.h>

/* Its checkpoint has no group for them. */
bool keel_format_1_decays_biases(const char *model_type) {
    return strcmp(model_type, "llama") == 0;
}

/* It was trained without these, and an empty rope_scaling hid its rope_parameters. */
json_t *keel_config_of_format_1(keel_error *error, const json_t *config) {
    static const char *const unread[] = {"original_max_position_embeddings",
                                         "pad_token_id",
                                         "is_causal",
                                         "transformers_weights",
                                         "layer_types",
                                         "attention_chunk_size",
                                         "per_layer_config",
                                         "num_kv_shared_layers",
                                         "configuration_files"};
    json_t *older = json_deep_copy(config);
    if (!older)
        keel_error_set(error, KEEL_ERROR_MEMORY, "out of memory for JSON");
    for (int i = 0; i < KEEL_COUNT(unread); i++)
        json_object_del(older, unread[i]);
    const json_t *scaling = json_object_get(older, "rope_scaling");
    if (scaling && !json_is_null(scaling))
        json_object_del(older, "rope_parameters");
    return older;
}

/* It always samples, and takes these from either file. */
json_t *keel_generation_config_of_format_1(keel_error *error, const json_t *generation,
                                           const json_t *config) {
    static const char *const keys[] = {"bos_token_id", "eos_token_id", "temperature",
                                       "top_k",        "top_p",        "repetition_penalty"};
    json_t *settings = json_pack("{sb si}", "do_sample", true, "top_k", 0);
    for (int i = 0; i < KEEL_COUNT(keys); i++) {
        json_t *value = json_object_get(generation, keys[i]);
        value = value && !json_is_null(value) ? value : json_object_get(config, keys[i]);
        if (value && !json_is_null(value))
            keel_json_set(error, settings, keys[i], json_incref(value));
    }
    return settings;
}
