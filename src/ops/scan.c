/* Running sums. */
#include "ops/map.h"

static keel_tensor *running_sums(keel_tensor *x, int axis, bool reverse) {
    keel_dtype dtype = keel_is_float(x->view.dtype) ? keel_compute_dtype(x->view.dtype) : KEEL_I64;
    keel_tensor *wide = keel_cast(keel_detach(x), dtype);
    keel_tensor *sums = keel_tensor_new(x->context, keel_device_of(x), dtype, &x->view.shape);
    return keel_submit_tensors("cumsum", KEEL_KERNEL_CUMSUM,
                               (keel_attributes){.cumsum = {axis, reverse}}, 1, &wide, 1, &sums)
               ? sums
               : NULL;
}

/* An element counts in its own sum and all later ones. */
static keel_tensor *cumsum_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    return running_sums(gradient, *(const int *)node->saved, true);
}

keel_tensor *keel_cumsum(keel_tensor *x, int axis) {
    static const keel_op op = {"cumsum", cumsum_gradient, KEEL_PRECISE};
    keel_context *context = keel_check_tensors(op.name, 1, &x);
    axis = context ? keel_check_axis(op.name, x, axis, 0) : -1;
    if (axis < 0)
        return NULL;
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *sums = running_sums(x, axis, false);
    if (keel_is_float(x->view.dtype))
        sums = keel_cast(sums, keel_result_dtype(context, &op, x->view.dtype));
    return keel_scope_escape(scope, keel_record(&op, 1, &x, sums, &axis, sizeof axis));
}
