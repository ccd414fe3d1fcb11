/* The multilayer perceptron. */
#include <keel/keel.h>

keel_module *keel_mlp(keel_context *context, int count, const int64_t *widths) {
    if (count < 2 || !widths) {
        keel_set_error(context, KEEL_ERROR_ARGUMENT, "mlp: needs an input and an output width");
        return NULL;
    }
    keel_module *model = keel_sequential(context);
    for (int layer = 1; layer < count; layer++) {
        if (layer > 1)
            keel_append(model, keel_activation(context, keel_relu));
        keel_append(model, keel_linear(context, widths[layer - 1], widths[layer]));
    }
    if (keel_ok(context))
        return model;
    keel_module_free(model);
    return NULL;
}
