/* Joining tensors, cutting them into parts, and padding. */
#include "ops/map.h"

/* The attributes of concat and of split. */
typedef struct partition {
    int64_t axis;
    int64_t starts[]; /* of each part, and then the end */
} partition;

static size_t partition_bytes(int count) {
    return sizeof(partition) + ((size_t)count + 1) * sizeof(int64_t);
}

static partition *new_partition(keel_context *context, int axis, int count) {
    partition *parts = keel_allocate_zeroed(&context->memory, 1, partition_bytes(count));
    if (parts)
        parts->axis = axis;
    return parts;
}

static keel_slicing slice_of(const partition *parts, int index) {
    return (keel_slicing){.axis = (int)parts->axis,
                          .start = parts->starts[index],
                          .length = parts->starts[index + 1] - parts->starts[index],
                          .step = 1};
}

static keel_tensor *concat_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    const partition *parts = node->attributes;
    return keel_slice(gradient, (int)parts->axis, parts->starts[input], parts->starts[input + 1],
                      1);
}

static bool find_starts(const char *op, int count, keel_tensor *const *tensors, partition *parts) {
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

static keel_tensor *concat(const keel_call *call) {
    const partition *parts = call->attributes;
    const keel_tensor *first = call->inputs[0];
    keel_shape shape = first->view.shape;
    shape.sizes[parts->axis] = parts->starts[call->input_count];
    keel_dtype dtype = KEEL_BOOL;
    for (int i = 0; i < call->input_count; i++)
        dtype = keel_promote(dtype, call->inputs[i]->view.dtype);
    keel_tensor *whole = keel_tensor_new(first->context, keel_device_of(first), dtype, &shape);
    for (int i = 0; i < call->input_count; i++) {
        keel_slicing slice = slice_of(parts, i);
        keel_copy_to_slice(whole, &slice, call->inputs[i]);
    }
    return whole;
}

static keel_tensor *join(const char *name, int count, keel_tensor *const *tensors, int axis) {
    static const keel_op op = {.name = "concat", .forward = concat, .gradient = concat_gradient};
    keel_context *context = keel_check_tensors(name, count, tensors);
    axis = context ? keel_check_axis(name, tensors[0], axis, 0) : -1;
    partition *parts = axis < 0 ? NULL : new_partition(context, axis, count);
    if (!parts)
        return NULL;
    keel_tensor *whole =
        find_starts(name, count, tensors, parts)
            ? KEEL_APPLY(context, &op, .name = name, .input_count = count, .inputs = tensors,
                         .attributes = parts, .attribute_size = partition_bytes(count))
            : NULL;
    keel_free(&context->memory, parts);
    return whole;
}

keel_tensor *keel_concat(int count, keel_tensor *const *tensors, int axis) {
    return join("concat", count, tensors, axis);
}

keel_tensor *keel_stack(int count, keel_tensor *const *tensors, int axis) {
    const char *op = "stack";
    keel_context *context = keel_check_tensors(op, count, tensors);
    axis = context ? keel_check_axis(op, tensors[0], axis, 1) : -1;
    keel_tensor **slices =
        axis < 0 ? NULL
                 : keel_allocate_zeroed(&context->memory, (size_t)count, sizeof(keel_tensor *));
    if (!slices)
        return NULL;
    keel_scope scope = keel_scope_begin(context);
    for (int i = 0; i < count && keel_check_same_shape(op, tensors[0], tensors[i]); i++)
        slices[i] = keel_unsqueeze(tensors[i], axis);
    keel_tensor *whole = keel_scope_escape(scope, join(op, count, slices, axis));
    keel_free(&context->memory, slices);
    return whole;
}

keel_tensor *keel_pad(keel_tensor *x, int axis, int64_t before, int64_t after, double value) {
    const char *op = "pad";
    keel_context *context = keel_check_tensors(op, 1, &x);
    axis = context ? keel_check_axis(op, x, axis, 0) : -1;
    if (axis < 0)
        return NULL;
    if (before < 0 || after < 0)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                         "pad: the widths %" PRId64 " and %" PRId64 " must not be negative", before,
                         after);
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *filler = keel_filled(x, x->view.dtype, &(keel_shape){0}, value);
    keel_shape front = x->view.shape, back = x->view.shape;
    front.sizes[axis] = before;
    back.sizes[axis] = after;
    keel_tensor *parts[] = {keel_expand(filler, front.rank, front.sizes), x,
                            keel_expand(filler, back.rank, back.sizes)};
    return keel_scope_escape(scope, join(op, 3, parts, axis));
}

static keel_tensor *split(const keel_call *call) {
    const keel_tensor *x = call->inputs[0];
    for (int i = 0; i < call->output_count; i++) {
        keel_slicing slice = slice_of(call->attributes, i);
        keel_view part = x->view;
        keel_view_narrow(&part, slice.axis, slice.start, slice.length, slice.step);
        call->outputs[i] = keel_tensor_over(x->context, &part);
    }
    return call->outputs[0];
}

/* One node serves all the parts, so the backward pass writes the whole once, not once a part. */
static keel_tensor *split_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    const keel_tensor *x = node->inputs[input].tensor;
    keel_tensor *whole =
        keel_tensor_new(node->context, keel_device_of(x), x->view.dtype, &x->view.shape);
    keel_tensor *zero = keel_literal(node->context, 0);
    for (int i = 0; i < node->output_count; i++) {
        keel_slicing slice = slice_of(node->attributes, i);
        keel_copy_to_slice(whole, &slice,
                           node->outputs[i].gradient ? node->outputs[i].gradient : zero);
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

bool keel_split(keel_tensor *x, int axis, int count, const int64_t *sizes, keel_tensor **parts) {
    static const keel_op op = {.name = "split", .forward = split, .gradient = split_gradient};
    keel_context *context = keel_check_tensors(op.name, 1, &x);
    if (count < 1 || !parts)
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT, "split: needs room for 1 part or more");
    for (int i = 0; i < count; i++)
        parts[i] = NULL;
    axis = context ? keel_check_axis(op.name, x, axis, 0) : -1;
    partition *cuts = axis >= 0 && check_parts(x, axis, count, sizes)
                          ? new_partition(context, axis, count)
                          : NULL;
    if (!cuts)
        return false;
    for (int i = 0; i < count; i++)
        cuts->starts[i + 1] =
            cuts->starts[i] + (sizes ? sizes[i] : x->view.shape.sizes[axis] / count);
    KEEL_APPLY(context, &op, KEEL_INPUTS(x), .attributes = cuts,
               .attribute_size = partition_bytes(count), .output_count = count, .outputs = parts);
    keel_free(&context->memory, cuts);
    return keel_usable(context);
}
