/* Gather and scatter. The forms that take a list of slices broadcast the list, and so share the
 * kernels, which copy whole runs where the index does not vary. */
#include "ops/index.h"

bool keel_check_indices(const char *op, const char *role, const keel_tensor *index) {
    return keel_is_integer(index->view.dtype) ||
           KEEL_REFUSE(index->context, KEEL_ERROR_DTYPE,
                       "%s: the %s must be i64, i32 or u8, not %s", op, role,
                       keel_dtype_name(index->view.dtype));
}

/* Returns the axis counted from 0, or -1. */
static int check_operands(const char *op, keel_tensor *x, int axis, keel_tensor *index) {
    if (!keel_check_tensors(op, KEEL_TENSORS(x, index)) || !keel_check_indices(op, "index", index))
        return -1;
    return keel_check_axis(op, x, axis, 0);
}

static bool check_index_shape(const char *op, const keel_tensor *x, int axis,
                              const keel_tensor *index) {
    bool fits = keel_rank(index) == keel_rank(x);
    for (int other = 0; fits && other < keel_rank(x); other++)
        fits = other == axis || index->view.shape.sizes[other] <= x->view.shape.sizes[other];
    return fits ||
           KEEL_REFUSE(
               x->context, KEEL_ERROR_SHAPE,
               "%s: the index %s must have the rank of %s, and be no larger except on axis %d", op,
               KEEL_SHOW(&index->view.shape), KEEL_SHOW(&x->view.shape), axis);
}

void keel_check_entries(const char *op, keel_tensor *x, int axis, keel_tensor *index) {
    static const keel_op check_op = {.name = "check_indices", .kernel = KEEL_KERNEL_CHECK_INDICES};
    if (keel_numel(index) > 0)
        KEEL_APPLY(index->context, &check_op, .name = op, KEEL_INPUTS(x, index),
                   KEEL_ATTRIBUTES(axis));
}

/* A list of slices as an i64 index for every element of them. */
static keel_tensor *spread_list(const char *op, keel_tensor *x, int axis, keel_tensor *list) {
    if (keel_rank(list) != 1)
        return KEEL_FAIL(x->context, KEEL_ERROR_SHAPE,
                         "%s: the index must have one axis, not the shape %s", op,
                         KEEL_SHOW(&list->view.shape));
    list = keel_cast(list, KEEL_I64);
    if (!list)
        return NULL;
    keel_view view = {list->view.storage, list->view.offset, KEEL_I64, x->view.shape, {0}};
    view.shape.sizes[axis] = list->view.shape.sizes[0];
    view.strides[axis] = list->view.strides[0];
    if (keel_numel(x) == 0)
        keel_check_entries(op, x, axis, list);
    return keel_check_shape(x->context, op, &view.shape) ? keel_tensor_over(x->context, &view)
                                                         : NULL;
}

/* Adds into `total`, which is new and of a dtype that kernels compute in. */
static keel_tensor *add_into(keel_tensor *total, int axis, keel_tensor *index,
                             keel_tensor *source) {
    static const keel_op op = {.name = "scatter_add", .kernel = KEEL_KERNEL_SCATTER_ADD};
    if (total && keel_numel(total) == 0)
        keel_check_entries(op.name, total, axis, index);
    source = keel_cast(keel_detach(source), keel_tensor_dtype(total));
    return KEEL_APPLY(keel_tensor_context(total), &op, KEEL_INPUTS(source, index),
                      KEEL_ATTRIBUTES(axis), KEEL_IN_PLACE(total));
}

static keel_tensor *gather_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    const keel_view *x = keel_input_view(node, input);
    /* An embedding that is tied to an output layer adds its few rows to that layer's gradient. */
    keel_tensor *total = keel_take_gradient_so_far(node, input);
    if (!total)
        total = keel_filled(gradient, keel_compute_dtype(x->dtype), &x->shape, 0);
    return add_into(total, *(const int *)node->attributes, keel_input(node, 1), gradient);
}

static keel_tensor *gather(const char *name, keel_tensor *x, int axis, keel_tensor *index) {
    static const keel_op op = {
        .name = "gather", .kernel = KEEL_KERNEL_GATHER, .gradient = gather_gradient};
    if (!index)
        return NULL;
    return KEEL_APPLY(x->context, &op, .name = name, KEEL_INPUTS(x, index), KEEL_ATTRIBUTES(axis),
                      KEEL_RESULT(x->view.dtype, &index->view.shape));
}

static keel_tensor *scatter_add(const keel_call *call) {
    keel_tensor *x = call->inputs[0], *total = keel_copy_as(x, keel_compute_dtype(x->view.dtype));
    return keel_cast(
        add_into(total, *(const int *)call->attributes, call->inputs[1], call->inputs[2]),
        x->view.dtype);
}

static keel_tensor *scatter_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    return input == 0 ? gradient
                      : gather(NULL, gradient, *(const int *)node->attributes, keel_input(node, 1));
}

static keel_tensor *scatter(const char *name, keel_tensor *x, int axis, keel_tensor *index,
                            keel_tensor *source) {
    static const keel_op op = {
        .name = "scatter_add", .forward = scatter_add, .gradient = scatter_gradient};
    keel_context *context = keel_check_tensors(name, KEEL_TENSORS(x, index, source));
    if (!context)
        return NULL;
    if (!keel_shape_equal(&source->view.shape, &index->view.shape))
        return KEEL_FAIL(context, KEEL_ERROR_SHAPE, "%s: the source is %s, but this index needs %s",
                         name, KEEL_SHOW(&source->view.shape), KEEL_SHOW(&index->view.shape));
    keel_dtype dtype = x->view.dtype;
    if (source->view.dtype != dtype)
        return KEEL_FAIL(context, KEEL_ERROR_DTYPE, "%s: the source is %s, but the target is %s",
                         name, keel_dtype_name(source->view.dtype), keel_dtype_name(dtype));
    return KEEL_APPLY(context, &op, .name = name, KEEL_INPUTS(x, index, source),
                      KEEL_ATTRIBUTES(axis));
}

keel_tensor *keel_gather(keel_tensor *x, int axis, keel_tensor *index) {
    axis = check_operands("gather", x, axis, index);
    if (axis < 0 || !check_index_shape("gather", x, axis, index))
        return NULL;
    return gather("gather", x, axis, keel_cast(index, KEEL_I64));
}

keel_tensor *keel_index_select(keel_tensor *x, int axis, keel_tensor *index) {
    const char *op = "index_select";
    axis = check_operands(op, x, axis, index);
    return axis < 0 ? NULL : gather(op, x, axis, spread_list(op, x, axis, index));
}

keel_tensor *keel_apply_embedding(keel_tensor *indices, keel_tensor *weight) {
    const char *op = "embedding";
    if (check_operands(op, weight, 0, indices) < 0 || keel_check_axis(op, indices, 0, 1) < 0)
        return NULL;
    if (keel_rank(weight) != 2)
        return KEEL_FAIL(weight->context, KEEL_ERROR_SHAPE,
                         "embedding: the weight must have two axes, not the shape %s",
                         KEEL_SHOW(&weight->view.shape));
    keel_shape shape = indices->view.shape;
    shape.sizes[shape.rank++] = keel_size(weight, 1);
    keel_tensor *list = keel_flatten(indices, 0, -1);
    return list ? keel_reshape(gather(op, weight, 0, spread_list(op, weight, 0, list)), shape.rank,
                               shape.sizes)
                : NULL;
}

keel_tensor *keel_scatter_add(keel_tensor *x, int axis, keel_tensor *index, keel_tensor *source) {
    const char *op = "scatter_add";
    axis = check_operands(op, x, axis, index);
    if (axis < 0 || !check_index_shape(op, x, axis, index))
        return NULL;
    return scatter(op, x, axis, keel_cast(index, KEEL_I64), source);
}

keel_tensor *keel_index_add(keel_tensor *x, int axis, keel_tensor *index, keel_tensor *source) {
    const char *op = "index_add";
    axis = check_operands(op, x, axis, index);
    return axis < 0 ? NULL : scatter(op, x, axis, spread_list(op, x, axis, index), source);
}

typedef struct one_hot_attributes {
    int64_t classes;
    keel_dtype dtype;
} one_hot_attributes;

/* A scatter and not a comparison, so that an index out of range is an error. */
static keel_tensor *one_hot(const keel_call *call) {
    const one_hot_attributes *attributes = call->attributes;
    keel_tensor *indices = call->inputs[0];
    keel_shape shape = indices->view.shape;
    shape.sizes[shape.rank++] = attributes->classes;
    if (!keel_check_shape(indices->context, call->op->name, &shape))
        return NULL;
    keel_tensor *index = keel_unsqueeze(keel_cast(indices, KEEL_I64), -1);
    keel_tensor *zeros = keel_filled(indices, KEEL_F32, &shape, 0);
    return keel_cast(add_into(zeros, shape.rank - 1, index, keel_ones_like(index)),
                     attributes->dtype);
}

keel_tensor *keel_one_hot(keel_tensor *indices, int64_t classes, keel_dtype dtype) {
    static const keel_op op = {.name = "one_hot", .forward = one_hot};
    keel_context *context = keel_check_tensors(op.name, 1, &indices);
    if (!context || !keel_check_indices(op.name, "indices", indices) ||
        !keel_check_dtype(context, op.name, dtype) || keel_check_axis(op.name, indices, 0, 1) < 0)
        return NULL;
    one_hot_attributes attributes = {.classes = classes, .dtype = dtype};
    return KEEL_APPLY(context, &op, KEEL_INPUTS(indices), KEEL_ATTRIBUTES(attributes));
}
