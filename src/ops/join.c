/* Joining tensors, cutting them into parts, and padding. */
#include "ops/map.h"

typedef struct joint {
    int64_t axis;
    int64_t starts[]; /* of each part, and then the end */
} joint;

static keel_tensor *concat_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    const joint *parts = node->saved;
    return keel_slice(gradient, (int)parts->axis, parts->starts[input], parts->starts[input + 1],
                      1);
}

static bool find_starts(const char *op, int count, keel_tensor *const *tensors, joint *parts) {
    keel_context *context = tensors[0]->context;
    const keel_shape *first = &tensors[0]->view.shape;
    for (int i = 0; i < count; i++) {
        keel_shape shape = tensors[i]->view.shape;
        int64_t length = shape.sizes[parts->axis];
        shape.sizes[parts->axis] = first->sizes[parts->axis];
        if (!keel_shape_equal(&shape, first))
            return KEEL_REFUSE(context, KEEL_ERROR_SHAPE,
                               "%s: %s and %s (tensor %d) must agree on every axis but %" PRId64,
                               op, KEEL_SHOW(first), KEEL_SHOW(&tensors[i]->view.shape), i + 1,
                               parts->axis);
        if (__builtin_add_overflow(parts->starts[i], length, &parts->starts[i + 1]))
            return KEEL_REFUSE(context, KEEL_ERROR_SHAPE, "%s: the result has too many elements",
                               op);
    }
    return true;
}

static keel_tensor *copy_parts(const char *op, int count, keel_tensor *const *tensors,
                               const joint *parts) {
    keel_shape shape = tensors[0]->view.shape;
    shape.sizes[parts->axis] = parts->starts[count];
    keel_dtype dtype = KEEL_BOOL;
    for (int i = 0; i < count; i++)
        dtype = keel_promote(dtype, tensors[i]->view.dtype);
    keel_tensor *whole =
        keel_tensor_new(tensors[0]->context, keel_device_of(tensors[0]), dtype, &shape);
    for (int i = 0; whole && i < count; i++) {
        keel_view part = whole->view;
        keel_view_narrow(&part, (int)parts->axis, parts->starts[i],
                         parts->starts[i + 1] - parts->starts[i], 1);
        keel_copy(op, &part, tensors[i]);
    }
    return whole;
}

static keel_tensor *join(const keel_op *op, int count, keel_tensor *const *tensors, int axis) {
    keel_context *context = keel_check_tensors(op->name, count, tensors);
    axis = context ? keel_check_axis(op->name, tensors[0], axis, 0) : -1;
    size_t size = sizeof(joint) + ((size_t)count + 1) * sizeof(int64_t);
    joint *parts = axis < 0 ? NULL : keel_allocate_zeroed(&context->memory, 1, size);
    if (!parts)
        return NULL;
    parts->axis = axis;
    keel_tensor *whole = find_starts(op->name, count, tensors, parts)
                             ? copy_parts(op->name, count, tensors, parts)
                             : NULL;
    whole = keel_record(op, count, tensors, whole, parts, size);
    keel_free(&context->memory, parts);
    return whole;
}

keel_tensor *keel_concat(int count, keel_tensor *const *tensors, int axis) {
    static const keel_op op = {"concat", concat_gradient, KEEL_WIDEST};
    return join(&op, count, tensors, axis);
}

keel_tensor *keel_stack(int count, keel_tensor *const *tensors, int axis) {
    static const keel_op op = {"stack", concat_gradient, KEEL_WIDEST};
    keel_context *context = keel_check_tensors(op.name, count, tensors);
    axis = context ? keel_check_axis(op.name, tensors[0], axis, 1) : -1;
    keel_tensor **slices =
        axis < 0 ? NULL
                 : keel_allocate_zeroed(&context->memory, (size_t)count, sizeof(keel_tensor *));
    if (!slices)
        return NULL;
    keel_scope scope = keel_scope_begin(context);
    for (int i = 0; i < count && keel_check_same_shape(op.name, tensors[0], tensors[i]); i++)
        slices[i] = keel_unsqueeze(tensors[i], axis);
    keel_tensor *whole = keel_scope_escape(scope, join(&op, count, slices, axis));
    keel_free(&context->memory, slices);
    return whole;
}

keel_tensor *keel_pad(keel_tensor *x, int axis, int64_t before, int64_t after, double value) {
    static const keel_op op = {"pad", concat_gradient, KEEL_WIDEST};
    keel_context *context = keel_check_tensors(op.name, 1, &x);
    axis = context ? keel_check_axis(op.name, x, axis, 0) : -1;
    if (axis < 0)
        return NULL;
    if (before < 0 || after < 0)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                         "pad: the widths %" PRId64 " and %" PRId64 " must not be negative", before,
                         after);
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *filler = keel_filled(op.name, x, x->view.dtype, &(keel_shape){0}, value);
    keel_shape front = x->view.shape, back = x->view.shape;
    front.sizes[axis] = before;
    back.sizes[axis] = after;
    keel_tensor *parts[] = {keel_expand(filler, front.rank, front.sizes), x,
                            keel_expand(filler, back.rank, back.sizes)};
    return keel_scope_escape(scope, join(&op, 3, parts, axis));
}

/* One node serves all the parts, so the backward pass writes the whole once, not once a part. */
static keel_tensor *split_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    int axis = *(const int *)node->saved;
    const keel_tensor *x = node->inputs[input].tensor;
    keel_tensor *whole =
        keel_tensor_new(node->context, keel_device_of(x), x->view.dtype, &x->view.shape);
    keel_tensor *zero = keel_literal(node->context, 0);
    int64_t start = 0;
    for (int i = 0; whole && i < node->output_count; i++) {
        const keel_node_output *output = &node->outputs[i];
        keel_view part = whole->view;
        keel_view_narrow(&part, axis, start, output->view.shape.sizes[axis], 1);
        keel_copy("split", &part, output->gradient ? output->gradient : zero);
        start += output->view.shape.sizes[axis];
    }
    return whole;
}

static bool check_parts(const keel_tensor *x, int axis, int count, const int64_t *sizes) {
    int64_t left = x->view.shape.sizes[axis];
    if (!sizes)
        return left % count == 0 ||
               KEEL_REFUSE(x->context, KEEL_ERROR_SHAPE,
                           "split: axis %d of %s does not divide into %d equal parts", axis,
                           KEEL_SHOW(&x->view.shape), count);
    for (int i = 0; i < count && left >= 0; i++)
        left = sizes[i] < 0 ? -1 : left - sizes[i];
    return left == 0 || KEEL_REFUSE(x->context, KEEL_ERROR_SHAPE,
                                    "split: the %d sizes do not add up to axis %d of %s", count,
                                    axis, KEEL_SHOW(&x->view.shape));
}

static bool cut(keel_tensor *x, int axis, int count, const int64_t *sizes, keel_tensor **parts) {
    static const keel_op op = {"split", split_gradient, KEEL_WIDEST};
    axis = keel_check_axis(op.name, x, axis, 0);
    if (axis < 0 || !check_parts(x, axis, count, sizes))
        return false;
    int64_t start = 0;
    for (int i = 0; i < count; i++) {
        keel_view part = x->view;
        keel_view_narrow(&part, axis, start, sizes ? sizes[i] : part.shape.sizes[axis] / count, 1);
        parts[i] = keel_tensor_over(x->context, &part);
        start += part.shape.sizes[axis];
    }
    return keel_record_many(&op, 1, &x, count, parts, &axis, sizeof axis) != NULL;
}

bool keel_split(keel_tensor *x, int axis, int count, const int64_t *sizes, keel_tensor **parts) {
    keel_context *context = keel_check_tensors("split", 1, &x);
    if (count < 1 || !parts)
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT, "split: needs room for 1 part or more");
    if (context && cut(x, axis, count, sizes, parts))
        return true;
    for (int i = 0; i < count; i++)
        parts[i] = NULL;
    return false;
}
