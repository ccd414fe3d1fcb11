/* The inside of LoRA's layers. */
#ifndef KEEL_NN_LORA_H
#define KEEL_NN_LORA_H

#include "nn/module.h"

#include <keel/lora.h>
#include <keel/quantization.h>

/* The names of an adapted layer's children. The last two each hold a "weight". */
#define KEEL_LORA_BASE "base_layer"
#define KEEL_LORA_A "lora_A"
#define KEEL_LORA_B "lora_B"

enum {
    KEEL_LARGEST_LORA_RANK = 1 << 16
};

typedef struct keel_lora_settings {
    int64_t rank;
    double alpha, dropout;
    bool is_stabilized; /* rsLoRA */
} keel_lora_settings;

/* NULL for a module that is no adapted layer. */
const keel_lora_settings *keel_lora_settings_of(keel_module *module);

/* An adapter that a linear layer is to get. */
typedef struct keel_adaptation {
    const char *path;
    keel_lora_settings settings;
    keel_tensor *a, *b; /* of the right shapes; or NULL for the initial values */
    /* For keel_adapt's own use. */
    keel_member *place;
    keel_module *parent, *adapted;
} keel_adaptation;

typedef KEEL_ARRAY(keel_adaptation) keel_adaptations;

/* Adds them all and freezes the rest, or else none. Returns how many: a layer whose parent has
 * several paths counts once. */
int64_t keel_adapt(keel_module *module, keel_adaptations *list);

static inline bool keel_is_quantized_layer(keel_module *layer) {
    return keel_layer_weights(layer) >= KEEL_Q8_0;
}

#endif
