/* Running sums. */
#include "ops/composite.h"

static keel_tensor *running_sums(keel_tensor *x, int axis, bool reverse) {
    static const keel_op op = {.name = "running_sums", .kernel = KEEL_KERNEL_CUMSUM};
    keel_dtype dtype = keel_is_float(x->view.dtype) ? keel_compute_dtype(x->view.dtype) : KEEL_I64;
    keel_cumsum_settings settings = {.axis = axis, .reverse = reverse};
    return KEEL_APPLY(x->context, &op, KEEL_INPUTS(keel_cast(x, dtype)), KEEL_ATTRIBUTES(settings),
                      KEEL_RESULT(dtype, &x->view.shape));
}

static keel_tensor *cumsum(const keel_call *call) {
    keel_tensor *x = call->inputs[0],
                *sums = running_sums(x, *(const int *)call->attributes, false);
    return keel_is_float(x->view.dtype) ? keel_rounded_for(call, sums) : sums;
}

/* An element counts in its own sum and all later ones. */
static keel_tensor *cumsum_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    return running_sums(gradient, *(const int *)node->attributes, true);
}

keel_tensor *keel_cumsum(keel_tensor *x, int axis) {
    static const keel_op op = {.name = "cumsum",
                               .precision = KEEL_PRECISE,
                               .forward = cumsum,
                               .gradient = cumsum_gradient};
    keel_context *context = keel_check_tensors(op.name, 1, &x);
    axis = context ? keel_check_axis(op.name, x, axis, 0) : -1;
    return KEEL_APPLY(context, &op, KEEL_INPUTS(x), KEEL_ATTRIBUTES(axis));
}
