/* A transformer's tensors as transformers has them, whatever has been done to its layers. */
#ifndef KEEL_MODELS_EXPORT_H
#define KEEL_MODELS_EXPORT_H

#include "models/transformer.h"

/* The floats of the tensor that has that name in transformers, in its layout there: dequantized,
 * and with any adapter merged. */
keel_tensor *keel_exported_tensor(keel_module *model, const char *name);

/* Whether the head's exported weight is the embedding's. */
bool keel_exports_tied_head(keel_module *model);

/* Writes them all as safetensors of that dtype, with one in memory at a time. */
bool keel_export_transformer(keel_module *model, const char *path, keel_dtype dtype);

#endif
