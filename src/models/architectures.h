/* Building a recipe's model from a run's description. */
#ifndef KEEL_MODELS_ARCHITECTURES_H
#define KEEL_MODELS_ARCHITECTURES_H

#include "base/json.h"

#include <keel/keel.h>

typedef struct keel_blueprint {
    keel_context *context;
    const char *source;              /* for errors */
    const json_t *model, *inputs;    /* those parts of the description */
    const keel_predictor_info *info; /* with all but the model itself */
    int64_t features;                /* in one prepared row */
} keel_blueprint;

typedef enum keel_input_kind {
    KEEL_TAKES_FLAT_ROWS,
    KEEL_TAKES_SHAPED_ROWS,
    KEEL_TAKES_WORD_IDS, /* as they are; it gives logits over its classes */
    KEEL_TAKES_ITS_OWN   /* words or noise, which no stored transform prepares */
} keel_input_kind;

static inline bool keel_takes_rows(keel_input_kind input_kind) {
    return input_kind == KEEL_TAKES_FLAT_ROWS || input_kind == KEEL_TAKES_SHAPED_ROWS;
}

/* Products of fewer rows add up in another order, so a shorter batch is padded to this. */
enum {
    KEEL_FEWEST_ROWS = 5
};

typedef struct keel_architecture {
    const char *name;
    keel_input_kind input_kind;
    bool pads_rows; /* by itself, only where it must */
    keel_module *(*build)(const keel_blueprint *blueprint);
} keel_architecture;

/* NULL if this keel has none of that name. */
const keel_architecture *keel_find_architecture(const char *name);

/* A setting of the model: a size of 1 or more, or a list of up to KEEL_MOST_LAYERS. After an error
 * the first gives 1, and the second -1 in place of the count. */
enum {
    KEEL_MOST_LAYERS = 64
};
int64_t keel_blueprint_size(const keel_blueprint *blueprint, const char *key);
int keel_blueprint_sizes(const keel_blueprint *blueprint, const char *key, int64_t *sizes);

static inline double keel_blueprint_real(const keel_blueprint *blueprint, const char *key) {
    return json_number_value(json_object_get(blueprint->model, key));
}

keel_module *keel_build_table(const keel_blueprint *blueprint);
keel_module *keel_build_mlp(const keel_blueprint *blueprint);
keel_module *keel_build_cnn(const keel_blueprint *blueprint);
keel_module *keel_build_dcgan(const keel_blueprint *blueprint);
keel_module *keel_build_lstm(const keel_blueprint *blueprint);
keel_module *keel_build_tagger(const keel_blueprint *blueprint);
keel_module *keel_build_gpt(const keel_blueprint *blueprint);
keel_module *keel_build_memnn(const keel_blueprint *blueprint);

#endif
