/* Copies that reverse, shift, repeat or cut off elements. */
#include "ops/map.h"

typedef struct rearrangement {
    int axis;
    int64_t amount; /* a shift, or a count of copies */
} rearrangement;

static keel_tensor *rearrange(const keel_op *op, keel_tensor *x, int axis, int64_t amount) {
    keel_context *context = keel_check_tensors(op->name, 1, &x);
    rearrangement how = {.axis = context ? keel_check_axis(op->name, x, axis, 0) : -1,
                         .amount = amount};
    return KEEL_APPLY(context, op, KEEL_INPUTS(x), KEEL_ATTRIBUTES(how));
}

/* It cannot be a view, since strides are never negative. */
static keel_tensor *flip(const keel_call *call) {
    const rearrangement *how = call->attributes;
    keel_tensor *x = call->inputs[0];
    int64_t size = keel_size(x, how->axis);
    return keel_index_select(x, how->axis, keel_neg(keel_arange_like(x, 1 - size, size)));
}

keel_tensor *keel_flip(keel_tensor *x, int axis) {
    static const keel_op op = {.name = "flip", .forward = flip};
    return rearrange(&op, x, axis, 0);
}

static keel_tensor *roll(const keel_call *call) {
    const rearrangement *how = call->attributes;
    keel_tensor *x = call->inputs[0];
    int64_t size = keel_size(x, how->axis), cut = size > 0 ? -(how->amount % size) : 0;
    keel_tensor *parts[] = {keel_slice(x, how->axis, cut, size, 1),
                            keel_slice(x, how->axis, 0, cut, 1)};
    return keel_concat(2, parts, how->axis);
}

keel_tensor *keel_roll(keel_tensor *x, int axis, int64_t shift) {
    static const keel_op op = {.name = "roll", .forward = roll};
    return rearrange(&op, x, axis, shift);
}

/* Broadcasts along a new axis, before the old one or after it, and then merges the two. */
static keel_tensor *repeat(const keel_call *call, bool after) {
    const rearrangement *how = call->attributes;
    const char *op = call->op->name;
    keel_tensor *x = call->inputs[0];
    if (keel_check_axis(op, x, how->axis, 1) < 0)
        return NULL;
    if (how->amount < 0)
        return KEEL_FAIL(x->context, KEEL_ERROR_ARGUMENT, "%s: the count %" PRId64 " is negative",
                         op, how->amount);
    keel_tensor *once = keel_unsqueeze(x, how->axis + after);
    if (!once)
        return NULL;
    keel_shape shape = once->view.shape;
    shape.sizes[how->axis + after] = how->amount;
    if (!keel_check_shape(x->context, op, &shape))
        return NULL;
    return keel_flatten(keel_clone(keel_expand(once, shape.rank, shape.sizes)), how->axis,
                        how->axis + 1);
}

static keel_tensor *tile(const keel_call *call) {
    return repeat(call, false);
}

static keel_tensor *repeat_interleave(const keel_call *call) {
    return repeat(call, true);
}

keel_tensor *keel_tile(keel_tensor *x, int axis, int64_t count) {
    static const keel_op op = {.name = "tile", .forward = tile};
    return rearrange(&op, x, axis, count);
}

keel_tensor *keel_repeat_interleave(keel_tensor *x, int axis, int64_t count) {
    static const keel_op op = {.name = "repeat_interleave", .forward = repeat_interleave};
    return rearrange(&op, x, axis, count);
}

typedef struct triangle {
    int64_t diagonal;
    bool is_lower;
} triangle;

static keel_tensor *keep_triangle(const keel_call *call) {
    const triangle *kept = call->attributes;
    keel_tensor *x = call->inputs[0];
    keel_tensor *rows = keel_unsqueeze(keel_arange_like(x, 0, keel_size(x, -2)), 1);
    keel_tensor *diagonals = keel_sub(keel_arange_like(x, 0, keel_size(x, -1)), rows),
                *limit = keel_integer_literal(x->context, kept->diagonal);
    return keel_masked_fill(x, (kept->is_lower ? keel_gt : keel_lt)(diagonals, limit), 0);
}

static keel_tensor *apply_triangle(const char *name, keel_tensor *x, triangle kept) {
    static const keel_op op = {.name = "triangle", .forward = keep_triangle};
    keel_context *context = keel_check_tensors(name, 1, &x);
    if (context && keel_rank(x) < 2)
        return KEEL_FAIL(context, KEEL_ERROR_SHAPE, "%s: the input %s must be [..., rows, columns]",
                         name, KEEL_SHOW(&x->view.shape));
    return KEEL_APPLY(context, &op, .name = name, KEEL_INPUTS(x), KEEL_ATTRIBUTES(kept));
}

keel_tensor *keel_tril(keel_tensor *x, int64_t diagonal) {
    return apply_triangle("tril", x, (triangle){.diagonal = diagonal, .is_lower = true});
}

keel_tensor *keel_triu(keel_tensor *x, int64_t diagonal) {
    return apply_triangle("triu", x, (triangle){.diagonal = diagonal});
}
