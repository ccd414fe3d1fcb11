/* The models of the recipes. */
#ifndef KEEL_MODELS_H
#define KEEL_MODELS_H

#include <keel/types.h>

KEEL_BEGIN_DECLARATIONS

/* A sequential module of linear layers with ReLU between them. `widths` lists the input width,
 * each hidden width and the output width, so `count` is at least 2. */
KEEL_API keel_module *keel_mlp(keel_context *context, int count, const int64_t *widths);

KEEL_END_DECLARATIONS

#endif
