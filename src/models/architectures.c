#include "models/architectures.h"
#include "tensor/object.h"

#define LARGEST_SIZE (1 << 24)

static const keel_architecture architectures[] = {
    {"table", KEEL_TAKES_FLAT_ROWS, .build = keel_build_table, .pads_rows = true},
    {"mlp", KEEL_TAKES_FLAT_ROWS, .build = keel_build_mlp},
    {"cnn", KEEL_TAKES_SHAPED_ROWS, .build = keel_build_cnn},
    {"dcgan", KEEL_TAKES_ITS_OWN, .build = keel_build_dcgan},
    {"lstm", KEEL_TAKES_ITS_OWN, .build = keel_build_lstm},
    {"tagger", KEEL_TAKES_ITS_OWN, .build = keel_build_tagger},
    {"gpt", KEEL_TAKES_ITS_OWN, .build = keel_build_gpt},
    {"memnn", KEEL_TAKES_WORD_IDS, .build = keel_build_memnn},
};

const keel_architecture *keel_find_architecture(const char *name) {
    for (int i = 0; i < KEEL_COUNT(architectures); i++)
        if (strcmp(architectures[i].name, name) == 0)
            return &architectures[i];
    return NULL;
}

static int64_t read_size(const keel_blueprint *blueprint, const char *key, const json_t *value) {
    json_int_t size = json_integer_value(value);
    if (size >= 1 && size <= LARGEST_SIZE)
        return size;
    keel_error_set(keel_context_memory(blueprint->context)->error, KEEL_ERROR_FORMAT,
                   "%s: the model's \"%s\" must be from 1 to %d", blueprint->source, key,
                   LARGEST_SIZE);
    return 1;
}

int64_t keel_blueprint_size(const keel_blueprint *blueprint, const char *key) {
    return read_size(blueprint, key, json_object_get(blueprint->model, key));
}

int keel_blueprint_sizes(const keel_blueprint *blueprint, const char *key, int64_t *sizes) {
    const json_t *list = json_object_get(blueprint->model, key);
    if (!json_is_array(list) || json_array_size(list) > KEEL_MOST_LAYERS)
        keel_error_set(keel_context_memory(blueprint->context)->error, KEEL_ERROR_FORMAT,
                       "%s: the model's \"%s\" must be a list of up to %d sizes", blueprint->source,
                       key, KEEL_MOST_LAYERS);
    for (size_t i = 0; i < json_array_size(list) && keel_ok(blueprint->context); i++)
        sizes[i] = read_size(blueprint, key, json_array_get(list, i));
    return keel_ok(blueprint->context) ? (int)json_array_size(list) : -1;
}
