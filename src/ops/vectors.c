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
    x = keel_widened(x);
    keel_tensor *units = keel_choose_units(x, KEEL_AXES(-1)),
                *least = keel_mul_scalar(units, epsilon);
    x = keel_mul(x, units);
    keel_tensor *norms = keel_root_with_flat_zero(keel_sum(keel_square(x), KEEL_AXES(-1), true));
    return keel_div(x, keel_where(keel_le(norms, least), least, norms));
}

keel_tensor *keel_normalize(keel_tensor *x, double epsilon) {
    static const keel_op op = {"normalize", NULL, KEEL_PRECISE};
    keel_context *context = check_vectors(op.name, x, epsilon);
    if (!context)
        return NULL;
    keel_composite call = keel_begin_composite(context, op.name);
    return keel_end_composite(context, call, keel_rounded_for(&op, x, directions(x, epsilon)));
}

keel_tensor *keel_cosine_similarity(keel_tensor *a, keel_tensor *b, double epsilon) {
    static const keel_op op = {"cosine_similarity", NULL, KEEL_PRECISE};
    keel_context *context = keel_check_tensors(op.name, KEEL_TENSORS(a, b));
    if (!context || !check_vectors(op.name, a, epsilon) || !check_vectors(op.name, b, epsilon))
        return NULL;
    keel_shape both = a->view.shape;
    if (keel_size(a, -1) != keel_size(b, -1) || !keel_shape_broadcast(&both, &b->view.shape))
        return KEEL_FAIL(context, KEEL_ERROR_SHAPE,
                         "%s: %s and %s must have one width, and leading axes that broadcast",
                         op.name, KEEL_SHOW(&a->view.shape), KEEL_SHOW(&b->view.shape));
    keel_composite call = keel_begin_composite(context, op.name);
    keel_tensor *first = directions(a, epsilon), *second = directions(b, epsilon);
    keel_tensor *cosines = keel_sum(keel_mul(first, second), KEEL_AXES(-1), false);
    keel_dtype dtype = keel_result_dtype(context, &op, keel_promote(a->view.dtype, b->view.dtype));
    return keel_end_composite(context, call, keel_cast(cosines, dtype));
}
