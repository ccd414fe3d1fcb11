/* Layers are made without values, so that only the weights that stay are drawn. */
#include "models/assembly.h"

#include <keel/create.h>

keel_module *keel_add_child(keel_module *parent, const char *name, keel_module *child) {
    keel_module *added = keel_add_module(parent, name, child);
    keel_module_free(child);
    return added;
}

static keel_tensor *initialize(keel_module *layer, const char *name, double deviation) {
    keel_context *context = keel_module_context(layer);
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *like = keel_find_tensor(layer, name);
    keel_tensor *parameter =
        keel_add_parameter(layer, name,
                           deviation > 0 ? keel_normal(context, 0, deviation, KEEL_F32,
                                                       keel_rank(like), keel_sizes(like))
                                         : keel_zeros_like(like));
    keel_scope_end(scope);
    return parameter;
}

void keel_add_linear(keel_module *parent, const char *name, const keel_linear_spec *spec,
                     int64_t outputs) {
    keel_context *context = keel_usable_module(parent);
    if (!context || !name)
        return;
    bool skipped_init = keel_set_skip_init(context, true);
    keel_module *layer = keel_add_child(
        parent, name,
        keel_linear_new(context, spec->inputs, outputs, spec->has_bias, spec->is_transposed));
    keel_set_skip_init(context, skipped_init);
    if (spec->tied_weight)
        keel_add_alias(layer, "weight", spec->tied_weight);
    else
        initialize(layer, "weight", spec->deviation);
    if (spec->has_bias)
        initialize(layer, "bias", 0);
}

keel_tensor *keel_add_embedding(keel_module *parent, const char *name, int64_t count, int64_t width,
                                double deviation) {
    keel_context *context = keel_usable_module(parent);
    if (!context || !name)
        return NULL;
    bool skipped_init = keel_set_skip_init(context, true);
    keel_module *layer = keel_add_child(parent, name, keel_embedding(context, count, width));
    keel_set_skip_init(context, skipped_init);
    return initialize(layer, "weight", deviation);
}
