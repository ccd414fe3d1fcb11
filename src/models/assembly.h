/* Putting a transformer together from keel's layers, with the initial weights of transformers:
 * normal matrices, and biases of zero. */
#ifndef KEEL_MODELS_ASSEMBLY_H
#define KEEL_MODELS_ASSEMBLY_H

#include "nn/layers.h"

#include <keel/layers.h>

/* keel_add_module for a new child, which it frees after a failure. */
keel_module *keel_add_child(keel_module *parent, const char *name, keel_module *child);

typedef struct keel_linear_spec {
    int64_t inputs;
    bool has_bias, is_transposed;
    double deviation;
    keel_tensor *tied_weight; /* an earlier parameter, in place of a weight of its own; or NULL */
} keel_linear_spec;

/* With no name, each does nothing. The second returns the weight. */
void keel_add_linear(keel_module *parent, const char *name, const keel_linear_spec *spec,
                     int64_t outputs);
keel_tensor *keel_add_embedding(keel_module *parent, const char *name, int64_t count, int64_t width,
                                double deviation);

static inline keel_tensor *keel_drop_if_training(keel_module *module, keel_tensor *x,
                                                 double probability) {
    return keel_is_training(module) ? keel_apply_dropout(x, probability) : x;
}

#endif
