/* PEFT's folders: adapter_config.json, and adapter_model.safetensors. */
#ifndef KEEL_MODELS_PEFT_H
#define KEEL_MODELS_PEFT_H

#include "formats/run_files.h"
#include "nn/lora.h"
#include "os/replacement.h"
#include "text/regex.h"

/* Of each tensor's name in the file. */
#define KEEL_PEFT_PREFIX "base_model.model."

/* A regular expression of the config's, with the number that it gives a layer. */
typedef struct keel_peft_pattern {
    keel_regex regex;
    double value;
} keel_peft_pattern;

typedef KEEL_ARRAY(keel_peft_pattern) keel_peft_patterns;

typedef struct keel_peft_config {
    keel_memory *memory;
    keel_path source;
    json_t *file;
    keel_lora_settings settings;
    /* The first two have one where the config has a string, and none where it has a list. */
    keel_peft_patterns targets, exclusions, ranks, alphas;
} keel_peft_config;

/* peft_config.c. The config must be cleared even after a failure. The third gives the settings of
 * the layer at a path, and is an error if the config gives that no adapter. */
bool keel_read_peft_config(keel_peft_config *self, keel_memory *memory, const char *folder);
void keel_clear_peft_config(keel_peft_config *self);
bool keel_peft_settings_for(keel_peft_config *self, const char *path, keel_lora_settings *settings);

/* Whether a path is the name, or ends with a dot and the name. */
bool keel_path_ends_with(const char *path, const char *name);

/* peft_save.c. Writes the module's files into a replacement whose key is the config. `extra` has
 * more members for that, or is NULL. */
void keel_put_adapter(keel_replacement *files, keel_module *module, json_t *extra,
                      bool with_weights);

#endif
