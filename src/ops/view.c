/* Ops that give a new view of the same memory. */
#include "ops/map.h"

static int checked_axis(const char *op, keel_tensor *x, int64_t axis, int extra) {
    return keel_check_tensors(op, 1, &x) ? keel_check_axis(op, x, axis, extra) : -1;
}

static keel_tensor *reshape_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    const keel_shape *shape = &keel_input_view(node, input)->shape;
    return keel_reshape(gradient, shape->rank, shape->sizes);
}

static keel_tensor *reshape(const keel_call *call) {
    const keel_shape *shape = call->attributes;
    keel_tensor *x = call->inputs[0];
    keel_view view = x->view;
    if (!keel_view_reshape(&view, shape)) {
        const keel_tensor *copy = keel_clone(x);
        view = keel_view_row_major(copy ? copy->view.storage : NULL, view.dtype, shape);
    }
    return keel_tensor_over(x->context, &view);
}

/* Replaces a size of -1, and returns whether the shape then has `count` elements. */
static bool infer_size(keel_shape *shape, int64_t count) {
    int unknown = -1;
    for (int axis = 0; axis < shape->rank && unknown < 0; axis++)
        if (shape->sizes[axis] == -1)
            unknown = axis;
    if (unknown >= 0)
        shape->sizes[unknown] = 1;
    if (!keel_shape_is_addressable(shape))
        return false;
    int64_t known = keel_shape_count(shape);
    if (unknown < 0)
        return known == count;
    if (known == 0 || count % known != 0)
        return false;
    shape->sizes[unknown] = count / known;
    return true;
}

keel_tensor *keel_reshape(keel_tensor *x, int rank, const int64_t *shape) {
    static const keel_op op = {.name = "reshape", .forward = reshape, .gradient = reshape_gradient};
    keel_shape asked;
    if (!keel_check_tensors("reshape", 1, &x) ||
        !keel_read_shape(x->context, "reshape", rank, shape, &asked))
        return NULL;
    keel_shape target = asked;
    if (!infer_size(&target, keel_numel(x)))
        return KEEL_FAIL(x->context, KEEL_ERROR_SHAPE,
                         "reshape: %s has %" PRId64 " elements, which do not make %s",
                         KEEL_SHOW(&x->view.shape), keel_numel(x), KEEL_SHOW(&asked));
    return KEEL_APPLY(x->context, &op, KEEL_INPUTS(x), KEEL_ATTRIBUTES(target));
}

keel_tensor *keel_flatten(keel_tensor *x, int first, int last) {
    if (keel_rank(x) == 0 && (first == 0 || first == -1) && (last == 0 || last == -1))
        return keel_reshape(x, KEEL_SHAPE(1));
    first = checked_axis("flatten", x, first, 0);
    last = checked_axis("flatten", x, last, 0);
    if (first < 0 || last < 0)
        return NULL;
    if (first > last)
        return KEEL_FAIL(x->context, KEEL_ERROR_SHAPE, "flatten: axis %d comes after axis %d of %s",
                         first, last, KEEL_SHOW(&x->view.shape));
    keel_view merged = x->view;
    for (; last > first; last--) {
        merged.shape.sizes[first] *= merged.shape.sizes[last];
        keel_view_remove_axis(&merged, last);
    }
    return keel_reshape(x, merged.shape.rank, merged.shape.sizes);
}

static keel_tensor *squeeze(const keel_call *call) {
    keel_view view = call->inputs[0]->view;
    keel_view_remove_axis(&view, *(const int *)call->attributes);
    return keel_tensor_over(call->inputs[0]->context, &view);
}

keel_tensor *keel_squeeze(keel_tensor *x, int axis) {
    static const keel_op op = {.name = "squeeze", .forward = squeeze, .gradient = reshape_gradient};
    axis = checked_axis("squeeze", x, axis, 0);
    if (axis < 0)
        return NULL;
    if (x->view.shape.sizes[axis] != 1)
        return KEEL_FAIL(x->context, KEEL_ERROR_SHAPE,
                         "squeeze: axis %d of %s does not have size 1", axis,
                         KEEL_SHOW(&x->view.shape));
    return KEEL_APPLY(x->context, &op, KEEL_INPUTS(x), KEEL_ATTRIBUTES(axis));
}

static keel_tensor *unsqueeze(const keel_call *call) {
    keel_view view = call->inputs[0]->view;
    keel_view_insert_axis(&view, *(const int *)call->attributes);
    return keel_tensor_over(call->inputs[0]->context, &view);
}

keel_tensor *keel_unsqueeze(keel_tensor *x, int axis) {
    static const keel_op op = {
        .name = "unsqueeze", .forward = unsqueeze, .gradient = reshape_gradient};
    axis = checked_axis(op.name, x, axis, 1);
    return KEEL_APPLY(keel_tensor_context(x), &op, KEEL_INPUTS(x), KEEL_ATTRIBUTES(axis));
}

/* For each axis of the result, that of the input. */
typedef struct permutation {
    int axes[KEEL_MAX_RANK];
} permutation;

static keel_tensor *permute(const keel_call *call) {
    const permutation *order = call->attributes;
    const keel_tensor *x = call->inputs[0];
    keel_view view = x->view;
    for (int axis = 0; axis < view.shape.rank; axis++) {
        view.shape.sizes[axis] = x->view.shape.sizes[order->axes[axis]];
        view.strides[axis] = x->view.strides[order->axes[axis]];
    }
    return keel_tensor_over(x->context, &view);
}

static keel_tensor *permute_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    const permutation *order = node->attributes;
    permutation inverse = {0};
    for (int axis = 0; axis < gradient->view.shape.rank; axis++)
        inverse.axes[order->axes[axis]] = axis;
    return KEEL_APPLY(node->context, node->op, KEEL_INPUTS(gradient), KEEL_ATTRIBUTES(inverse));
}

static const keel_op permute_op = {
    .name = "permute", .forward = permute, .gradient = permute_gradient};

keel_tensor *keel_permute(keel_tensor *x, int axis_count, const int64_t *axes) {
    keel_shape list;
    if (!keel_check_tensors("permute", 1, &x) ||
        !keel_read_shape(x->context, "permute", axis_count, axes, &list))
        return NULL;
    permutation order = {0};
    unsigned seen = 0;
    for (int i = 0; i < axis_count; i++) {
        order.axes[i] = keel_check_axis("permute", x, axes[i], 0);
        if (order.axes[i] < 0)
            return NULL;
        seen |= 1u << order.axes[i];
    }
    if (axis_count != keel_rank(x) || seen != (1u << axis_count) - 1)
        return KEEL_FAIL(x->context, KEEL_ERROR_SHAPE,
                         "permute: %s does not name each axis of %s once", KEEL_SHOW(&list),
                         KEEL_SHOW(&x->view.shape));
    return KEEL_APPLY(x->context, &permute_op, KEEL_INPUTS(x), KEEL_ATTRIBUTES(order));
}

keel_tensor *keel_transpose(keel_tensor *x, int axis_a, int axis_b) {
    axis_a = checked_axis("transpose", x, axis_a, 0);
    axis_b = checked_axis("transpose", x, axis_b, 0);
    if (axis_a < 0 || axis_b < 0)
        return NULL;
    permutation order;
    for (int axis = 0; axis < KEEL_MAX_RANK; axis++)
        order.axes[axis] = axis == axis_a ? axis_b : axis == axis_b ? axis_a : axis;
    return KEEL_APPLY(x->context, &permute_op, KEEL_INPUTS(x), KEEL_ATTRIBUTES(order));
}

static keel_tensor *expand(const keel_call *call) {
    const keel_shape *shape = call->attributes;
    const keel_tensor *x = call->inputs[0];
    keel_view view = x->view;
    if (!keel_view_expand(&view, shape))
        return KEEL_FAIL(x->context, KEEL_ERROR_SHAPE, "expand: %s does not broadcast to %s",
                         KEEL_SHOW(&view.shape), KEEL_SHOW(shape));
    return keel_tensor_over(x->context, &view);
}

keel_tensor *keel_expand(keel_tensor *x, int rank, const int64_t *shape) {
    static const keel_op op = {.name = "expand", .forward = expand, .gradient = keel_pass_gradient};
    keel_shape target;
    if (!keel_check_tensors(op.name, 1, &x) ||
        !keel_read_shape(x->context, op.name, rank, shape, &target))
        return NULL;
    const keel_shape *own = &x->view.shape;
    for (int back = 1; back <= rank && back <= own->rank; back++)
        if (target.sizes[rank - back] == -1)
            target.sizes[rank - back] = own->sizes[own->rank - back];
    if (!keel_check_shape(x->context, op.name, &target))
        return NULL;
    return KEEL_APPLY(x->context, &op, KEEL_INPUTS(x), KEEL_ATTRIBUTES(target));
}

static keel_tensor *slice(const keel_call *call) {
    keel_view view = call->inputs[0]->view;
    const keel_slicing *cut = call->attributes;
    keel_view_narrow(&view, cut->axis, cut->start, cut->length, cut->step);
    return keel_tensor_over(call->inputs[0]->context, &view);
}

static keel_tensor *slice_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    keel_tensor *whole =
        keel_filled(gradient, gradient->view.dtype, &keel_input_view(node, input)->shape, 0);
    return keel_copy_to_slice(whole, node->attributes, gradient) ? whole : NULL;
}

static int64_t clamp_position(int64_t position, int64_t size) {
    return position < 0 ? keel_larger(position + size, 0) : keel_smaller(position, size);
}

keel_tensor *keel_slice(keel_tensor *x, int axis, int64_t start, int64_t stop, int64_t step) {
    static const keel_op op = {.name = "slice", .forward = slice, .gradient = slice_gradient};
    axis = checked_axis(op.name, x, axis, 0);
    if (axis < 0)
        return NULL;
    if (step < 1)
        return KEEL_FAIL(x->context, KEEL_ERROR_ARGUMENT,
                         "slice: the step %" PRId64 " is not 1 or more", step);
    start = clamp_position(start, x->view.shape.sizes[axis]);
    stop = clamp_position(stop, x->view.shape.sizes[axis]);
    keel_slicing cut = {.axis = axis,
                        .start = start,
                        .length = keel_divide_up(keel_larger(stop - start, 0), step),
                        .step = step};
    return KEEL_APPLY(x->context, &op, KEEL_INPUTS(x), KEEL_ATTRIBUTES(cut));
}

keel_tensor *keel_select(keel_tensor *x, int axis, int64_t index) {
    axis = checked_axis("select", x, axis, 0);
    if (axis < 0)
        return NULL;
    int64_t size = x->view.shape.sizes[axis];
    if (index < -size || index >= size)
        return KEEL_FAIL(x->context, KEEL_ERROR_INDEX,
                         "select: index %" PRId64 " is out of range for axis %d of %s", index, axis,
                         KEEL_SHOW(&x->view.shape));
    if (index < 0)
        index += size;
    return keel_squeeze(keel_slice(x, axis, index, index + 1, 1), axis);
}
