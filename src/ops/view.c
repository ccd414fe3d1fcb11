/* Ops that give a new view of the same memory. */
#include "ops/map.h"

static keel_tensor *view_of(const keel_op *op, keel_tensor *x, const keel_view *view,
                            const void *saved, size_t saved_size) {
    return x ? keel_record(op, 1, &x, keel_tensor_over(x->context, view), saved, saved_size) : NULL;
}

static int checked_axis(const char *op, keel_tensor *x, int64_t axis, int extra) {
    return keel_check_tensors(op, 1, &x) ? keel_check_axis(op, x, axis, extra) : -1;
}

static keel_tensor *reshape_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    const keel_shape *shape = &keel_input_view(node, input)->shape;
    return keel_reshape(gradient, shape->rank, shape->sizes);
}

static const keel_op reshape_op = {"reshape", reshape_gradient, KEEL_WIDEST};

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
    keel_shape asked;
    if (!keel_check_tensors("reshape", 1, &x) ||
        !keel_read_shape(x->context, "reshape", rank, shape, &asked))
        return NULL;
    keel_shape target = asked;
    if (!infer_size(&target, keel_numel(x)))
        return KEEL_FAIL(x->context, KEEL_ERROR_SHAPE,
                         "reshape: %s has %" PRId64 " elements, which do not make %s",
                         KEEL_SHOW(&x->view.shape), keel_numel(x), KEEL_SHOW(&asked));
    keel_view view = x->view;
    if (!keel_view_reshape(&view, &target)) {
        x = keel_clone(x);
        view = keel_view_row_major(x ? x->view.storage : NULL, view.dtype, &target);
    }
    return view_of(&reshape_op, x, &view, NULL, 0);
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

keel_tensor *keel_squeeze(keel_tensor *x, int axis) {
    axis = checked_axis("squeeze", x, axis, 0);
    if (axis < 0)
        return NULL;
    if (x->view.shape.sizes[axis] != 1)
        return KEEL_FAIL(x->context, KEEL_ERROR_SHAPE,
                         "squeeze: axis %d of %s does not have size 1", axis,
                         KEEL_SHOW(&x->view.shape));
    keel_view view = x->view;
    keel_view_remove_axis(&view, axis);
    return view_of(&reshape_op, x, &view, NULL, 0);
}

keel_tensor *keel_unsqueeze(keel_tensor *x, int axis) {
    axis = checked_axis("unsqueeze", x, axis, 1);
    if (axis < 0)
        return NULL;
    keel_view view = x->view;
    keel_view_insert_axis(&view, axis);
    return view_of(&reshape_op, x, &view, NULL, 0);
}

static keel_tensor *permute_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    return keel_permute(gradient, keel_rank(gradient), node->saved);
}

keel_tensor *keel_permute(keel_tensor *x, int axis_count, const int64_t *axes) {
    static const keel_op op = {"permute", permute_gradient, KEEL_WIDEST};
    keel_shape list;
    if (!keel_check_tensors(op.name, 1, &x) ||
        !keel_read_shape(x->context, op.name, axis_count, axes, &list))
        return NULL;
    keel_view view = x->view;
    int64_t inverse[KEEL_MAX_RANK] = {0};
    unsigned seen = 0;
    for (int i = 0; i < axis_count; i++) {
        int axis = keel_check_axis(op.name, x, axes[i], 0);
        if (axis < 0)
            return NULL;
        seen |= 1u << axis;
        inverse[axis] = i;
        view.shape.sizes[i] = x->view.shape.sizes[axis];
        view.strides[i] = x->view.strides[axis];
    }
    if (axis_count != keel_rank(x) || seen != (1u << axis_count) - 1)
        return KEEL_FAIL(x->context, KEEL_ERROR_SHAPE,
                         "permute: %s does not name each axis of %s once", KEEL_SHOW(&list),
                         KEEL_SHOW(&x->view.shape));
    return view_of(&op, x, &view, inverse, sizeof inverse);
}

keel_tensor *keel_transpose(keel_tensor *x, int axis_a, int axis_b) {
    axis_a = checked_axis("transpose", x, axis_a, 0);
    axis_b = checked_axis("transpose", x, axis_b, 0);
    if (axis_a < 0 || axis_b < 0)
        return NULL;
    int64_t axes[KEEL_MAX_RANK];
    for (int axis = 0; axis < KEEL_MAX_RANK; axis++)
        axes[axis] = axis == axis_a ? axis_b : axis == axis_b ? axis_a : axis;
    return keel_permute(x, keel_rank(x), axes);
}

keel_tensor *keel_expand(keel_tensor *x, int rank, const int64_t *shape) {
    static const keel_op op = {"expand", keel_pass_gradient, KEEL_WIDEST};
    keel_shape target;
    if (!keel_check_tensors(op.name, 1, &x) ||
        !keel_read_shape(x->context, op.name, rank, shape, &target))
        return NULL;
    keel_view view = x->view;
    for (int back = 1; back <= rank && back <= view.shape.rank; back++)
        if (target.sizes[rank - back] == -1)
            target.sizes[rank - back] = view.shape.sizes[view.shape.rank - back];
    if (!keel_check_shape(x->context, op.name, &target))
        return NULL;
    if (!keel_view_expand(&view, &target))
        return KEEL_FAIL(x->context, KEEL_ERROR_SHAPE, "expand: %s does not broadcast to %s",
                         KEEL_SHOW(&view.shape), KEEL_SHOW(&target));
    return view_of(&op, x, &view, NULL, 0);
}

typedef struct slice {
    int axis;
    int64_t start, length, step;
} slice;

static keel_tensor *slice_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    const slice *cut = node->saved;
    keel_tensor *whole = keel_filled("slice", gradient, gradient->view.dtype,
                                     &keel_input_view(node, input)->shape, 0);
    if (!whole)
        return NULL;
    keel_view part = whole->view;
    keel_view_narrow(&part, cut->axis, cut->start, cut->length, cut->step);
    return keel_copy("slice", &part, gradient) ? whole : NULL;
}

static int64_t clamp_position(int64_t position, int64_t size) {
    return position < 0 ? keel_larger(position + size, 0) : keel_smaller(position, size);
}

keel_tensor *keel_slice(keel_tensor *x, int axis, int64_t start, int64_t stop, int64_t step) {
    static const keel_op op = {"slice", slice_gradient, KEEL_WIDEST};
    axis = checked_axis(op.name, x, axis, 0);
    if (axis < 0)
        return NULL;
    if (step < 1)
        return KEEL_FAIL(x->context, KEEL_ERROR_ARGUMENT,
                         "slice: the step %" PRId64 " is not 1 or more", step);
    keel_view view = x->view;
    start = clamp_position(start, view.shape.sizes[axis]);
    stop = clamp_position(stop, view.shape.sizes[axis]);
    slice cut = {axis, start, keel_divide_up(keel_larger(stop - start, 0), step), step};
    keel_view_narrow(&view, axis, cut.start, cut.length, cut.step);
    return view_of(&op, x, &view, &cut, sizeof cut);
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
