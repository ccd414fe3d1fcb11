#include "models/offset_norm.h"

#include "nn/layers.h"

#include <keel/keel.h>

/* In half precision, the sum would lose most of a small weight. */
static keel_tensor *run_offset_norm(keel_module *self, keel_tensor *x) {
    const double *epsilon = keel_module_state(self);
    keel_tensor *weight = keel_own_tensor(self, 0);
    weight = keel_cast(weight, keel_compute_dtype(keel_tensor_dtype(weight)));
    return keel_apply_rms_norm(x, keel_add_scalar(weight, 1), *epsilon);
}

keel_module *keel_offset_rms_norm(keel_context *context, int64_t width, double epsilon) {
    keel_scope scope = keel_scope_begin(context);
    keel_module *module = keel_layer_new(context, run_offset_norm, &epsilon, sizeof epsilon);
    keel_add_parameter(module, "weight", keel_zeros(context, KEEL_F32, 1, &width));
    return keel_finish_layer(scope, module);
}
