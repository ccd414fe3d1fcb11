/* The directions of vectors along the last axis. */
#include "ops/composite.h"
#include "ops/reduce.h"

static keel_context *check_vectors(const char *op, keel_tensor *x, double epsilon) {
    keel_context *context = keel_check_rows(op, x, "width");
    if (context && !(epsilon >= 0))
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "%s: the epsilon %g is not 0 or more", op,
                         epsilon);
    return context;
}

/* In a unit of their own, since a vector's length can overflow where its direction cannot. */
static keel_tensor *directions(keel_tensor *x, double epsilon) {
    x = keel_upcast(x);
    keel_tensor *units = keel_choose_units(x, KEEL_AXES(-1)),
                *least = keel_mul_scalar(units, epsilon);
    x = keel_mul(x, units);
    keel_tensor *norms = keel_root_with_flat_zero(keel_sum(keel_square(x), KEEL_AXES(-1), true));
    return keel_div(x, keel_where(keel_le(norms, least), least, norms));
}

static keel_tensor *normalize(const keel_call *call) {
    return keel_rounded_for(call, directions(call->inputs[0], *(const double *)call->attributes));
}

keel_tensor *keel_normalize(keel_tensor *x, double epsilon) {
    static const keel_op op = {
        .name = "normalize", .precision = KEEL_PRECISE, .forward = normalize};
    return KEEL_APPLY(check_vectors(op.name, x, epsilon), &op, KEEL_INPUTS(x),
                      KEEL_ATTRIBUTES(epsilon));
}

static keel_tensor *cosine_similarity(const keel_call *call) {
    double epsilon = *(const double *)call->attributes;
    keel_tensor *a = call->inputs[0], *b = call->inputs[1];
    keel_tensor *first = directions(a, epsilon), *second = directions(b, epsilon);
    keel_tensor *cosines = keel_sum(keel_mul(first, second), KEEL_AXES(-1), false);
    return keel_cast(cosines, keel_result_dtype(a->context, call->op,
                                                keel_promote(a->view.dtype, b->view.dtype)));
}

keel_tensor *keel_cosine_similarity(keel_tensor *a, keel_tensor *b, double epsilon) {
    static const keel_op op = {
        .name = "cosine_similarity", .precision = KEEL_PRECISE, .forward = cosine_similarity};
    keel_context *context = keel_check_tensors(op.name, KEEL_TENSORS(a, b));
    if (!context || !check_vectors(op.name, a, epsilon) || !check_vectors(op.name, b, epsilon))
        return NULL;
    keel_shape both = a->view.shape;
    if (keel_size(a, -1) != keel_size(b, -1) || !keel_shape_broadcast(&both, &b->view.shape))
        return KEEL_FAIL(context, KEEL_ERROR_SHAPE,
                         "%s: %s and %s must have one width, and leading axes that broadcast",
                         op.name, KEEL_SHOW(&a->view.shape), KEEL_SHOW(&b->view.shape));
    return KEEL_APPLY(context, &op, KEEL_INPUTS(a, b), KEEL_ATTRIBUTES(epsilon));
}
