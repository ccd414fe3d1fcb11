/* Ops that rescale each row: softmax, log-softmax, layer norm and RMS norm. */
#include "ops/map.h"

static keel_tensor *softmax_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    static const keel_op op = {.name = "softmax_gradient", .kernel = KEEL_KERNEL_SOFTMAX_GRADIENT};
    const bool *logarithm = node->attributes;
    const keel_view *x = keel_input_view(node, input);
    keel_tensor *y = keel_output(node, 0);
    return KEEL_APPLY(node->context, &op, KEEL_INPUTS(y, keel_contiguous(gradient)),
                      KEEL_ATTRIBUTES(*logarithm), KEEL_RESULT(x->dtype, &x->shape));
}

static keel_tensor *softmax(const keel_op *op, keel_tensor *x, int axis, bool logarithm) {
    keel_context *context = keel_check_tensors(op->name, 1, &x);
    axis = context && keel_check_float(op->name, x) ? keel_check_axis(op->name, x, axis, 0) : -1;
    if (axis < 0)
        return NULL;
    bool is_last = axis == keel_rank(x) - 1;
    keel_tensor *rows = keel_contiguous(is_last ? x : keel_transpose(x, axis, -1));
    if (!rows)
        return NULL;
    keel_tensor *y =
        KEEL_APPLY(context, op, KEEL_INPUTS(rows), KEEL_ATTRIBUTES(logarithm),
                   KEEL_RESULT(keel_result_dtype(context, op, x->view.dtype), &rows->view.shape));
    return is_last ? y : keel_transpose(y, axis, -1);
}

keel_tensor *keel_softmax(keel_tensor *x, int axis) {
    static const keel_op op = {.name = "softmax",
                               .precision = KEEL_PRECISE,
                               .kernel = KEEL_KERNEL_SOFTMAX,
                               .gradient = softmax_gradient};
    return softmax(&op, x, axis, false);
}

keel_tensor *keel_log_softmax(keel_tensor *x, int axis) {
    static const keel_op op = {.name = "log_softmax",
                               .precision = KEEL_PRECISE,
                               .kernel = KEEL_KERNEL_SOFTMAX,
                               .gradient = softmax_gradient};
    return softmax(&op, x, axis, true);
}

static keel_tensor *normalize_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    static const keel_op op = {.name = "normalize_gradient",
                               .kernel = KEEL_KERNEL_NORMALIZE_GRADIENT};
    const keel_normalize_settings *settings = node->attributes;
    const keel_view *x = keel_input_view(node, input);
    keel_tensor *y = keel_output(node, 0), *scales = keel_output(node, 1);
    return KEEL_APPLY(node->context, &op, KEEL_INPUTS(y, keel_contiguous(gradient), scales),
                      KEEL_ATTRIBUTES(*settings), KEEL_RESULT(x->dtype, &x->shape));
}

static const keel_op layer_norm_op = {.name = "layer_norm",
                                      .precision = KEEL_PRECISE,
                                      .kernel = KEEL_KERNEL_NORMALIZE,
                                      .gradient = normalize_gradient};
static const keel_op rms_norm_op = {.name = "rms_norm",
                                    .precision = KEEL_PRECISE,
                                    .kernel = KEEL_KERNEL_NORMALIZE,
                                    .gradient = normalize_gradient};

static keel_tensor *normalize(const keel_op *op, keel_tensor *x, double epsilon) {
    keel_normalize_settings settings = {.epsilon = epsilon, .about_zero = op == &rms_norm_op};
    x = keel_contiguous(x);
    if (!x)
        return NULL;
    keel_context *context = x->context;
    keel_shape rows = x->view.shape;
    rows.rank--;
    keel_tensor_type types[] = {{keel_result_dtype(context, op, x->view.dtype), &x->view.shape},
                                {keel_compute_dtype(x->view.dtype), &rows}};
    keel_tensor *outputs[KEEL_COUNT(types)];
    return KEEL_APPLY(context, op, KEEL_INPUTS(x), KEEL_ATTRIBUTES(settings),
                      .output_count = KEEL_COUNT(types), .types = types, .outputs = outputs);
}

static bool fits_last_axis(const char *op, const char *role, const keel_tensor *vector,
                           const keel_tensor *x) {
    return !vector || (keel_rank(vector) == 1 && keel_size(vector, 0) == keel_size(x, -1)) ||
           KEEL_REFUSE(x->context, KEEL_ERROR_SHAPE,
                       "%s: the %s %s does not fit the last axis of %s", op, role,
                       KEEL_SHOW(&vector->view.shape), KEEL_SHOW(&x->view.shape));
}

static keel_tensor *apply_norm(const keel_op *kind, keel_tensor *x, keel_tensor *weight,
                               keel_tensor *bias, double epsilon) {
    const char *op = kind->name;
    if (!keel_check_tensors(op, 1, &x) || !keel_check_float(op, x) ||
        keel_check_axis(op, x, -1, 0) < 0 || !fits_last_axis(op, "weight", weight, x) ||
        !fits_last_axis(op, "bias", bias, x))
        return NULL;
    if (!(epsilon >= 0))
        return KEEL_FAIL(x->context, KEEL_ERROR_ARGUMENT, "%s: the epsilon %g is not 0 or more", op,
                         epsilon);
    keel_tensor *y = normalize(kind, x, epsilon);
    if (weight)
        y = keel_mul(y, weight);
    return bias ? keel_add(y, bias) : y;
}

keel_tensor *keel_apply_layer_norm(keel_tensor *x, keel_tensor *weight, keel_tensor *bias,
                                   double epsilon) {
    return apply_norm(&layer_norm_op, x, weight, bias, epsilon);
}

keel_tensor *keel_apply_rms_norm(keel_tensor *x, keel_tensor *weight, double epsilon) {
    return apply_norm(&rms_norm_op, x, weight, NULL, epsilon);
}
