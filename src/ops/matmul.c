/* Matrix products. */
#include "ops/map.h"
#include "ops/product.h"

static keel_shape leading_axes(const keel_tensor *matrix) {
    keel_shape shape = matrix->view.shape;
    shape.rank -= 2;
    return shape;
}

static keel_shape with_matrix(keel_shape batch, int64_t rows, int64_t columns) {
    batch.sizes[batch.rank++] = rows;
    batch.sizes[batch.rank++] = columns;
    return batch;
}

/* Both operands get the leading axes of the product. */
static void lower_matmul(const keel_call *call, keel_launch *launch) {
    launch->domain = launch->outputs->shape;
    launch->attributes.matmul.precision = *(const keel_dtype *)call->attributes;
    launch->input_count = 2;
    keel_shape batch = launch->domain;
    batch.rank -= 2;
    for (int i = 0; i < 2; i++) {
        keel_view *view = &launch->inputs[i];
        *view = call->inputs[i]->view;
        const int64_t *matrix = view->shape.sizes + view->shape.rank - 2;
        keel_shape shape = with_matrix(batch, matrix[0], matrix[1]);
        keel_view_expand(view, &shape);
    }
}

static keel_tensor *transposed(keel_tensor *matrix) {
    return keel_transpose(matrix, -2, -1);
}

static keel_tensor *matmul_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    keel_dtype precision = *(const keel_dtype *)node->attributes;
    const keel_view *view = keel_input_view(node, input);
    keel_tensor *other = transposed(keel_input(node, 1 - input));
    keel_tensor *left = input == 0 ? gradient : other, *right = input == 0 ? other : gradient;
    /* A transposed operand gets a transposed gradient, which reaches its weight contiguous. */
    int last = view->shape.rank - 1;
    if (view->strides[last - 1] == 1 && view->strides[last] > 1)
        return transposed(
            keel_multiply(transposed(right), transposed(left), precision, view->dtype));
    return keel_multiply(left, right, precision, view->dtype);
}

static const keel_op matmul_op = {.name = "matmul",
                                  .precision = KEEL_FAST,
                                  .kernel = KEEL_KERNEL_MATMUL,
                                  .lower = lower_matmul,
                                  .gradient = matmul_gradient};

static keel_tensor *multiply(const char *name, keel_tensor *a, keel_tensor *b, keel_dtype precision,
                             keel_dtype dtype) {
    if (!a || !b)
        return NULL;
    keel_shape batch = leading_axes(a), other = leading_axes(b);
    keel_shape_broadcast(&batch, &other);
    keel_shape shape = with_matrix(batch, keel_size(a, -2), keel_size(b, -1));
    return KEEL_APPLY(a->context, &matmul_op, .name = name, KEEL_INPUTS(a, b),
                      KEEL_ATTRIBUTES(precision), KEEL_RESULT(dtype, &shape));
}

keel_tensor *keel_multiply(keel_tensor *a, keel_tensor *b, keel_dtype precision, keel_dtype dtype) {
    return multiply(NULL, a, b, precision, dtype);
}

static keel_tensor *promoted_product(const char *op, keel_tensor *a, keel_tensor *b) {
    keel_context *context = keel_check_tensors(op, KEEL_TENSORS(a, b));
    if (!context)
        return NULL;
    keel_dtype dtype =
        keel_result_dtype(context, &matmul_op, keel_promote(a->view.dtype, b->view.dtype));
    if (dtype == KEEL_F64) {
        a = keel_cast(a, dtype);
        b = keel_cast(b, dtype);
    }
    return multiply(op, a, b, dtype, dtype);
}

/* [..., k] x [k, n] as one tall product: b is packed once, and its gradient needs no sum. */
static keel_tensor *product_of_rows(const char *op, keel_tensor *a, keel_tensor *b) {
    if (keel_rank(a) == 2)
        return promoted_product(op, a, b);
    keel_shape shape = a->view.shape;
    shape.sizes[shape.rank - 1] = keel_size(b, -1);
    keel_tensor *rows = shape.rank == 1 ? keel_unsqueeze(a, 0) : keel_flatten(a, 0, -2);
    return keel_reshape(promoted_product(op, rows, b), shape.rank, shape.sizes);
}

static bool check_operands(keel_tensor *a, keel_tensor *b) {
    keel_context *context = keel_check_tensors("matmul", KEEL_TENSORS(a, b));
    if (!context || !keel_check_float("matmul", a) || !keel_check_float("matmul", b))
        return false;
    const keel_shape *left = &a->view.shape, *right = &b->view.shape;
    if (left->rank == 0 || right->rank == 0)
        return KEEL_REFUSE(context, KEEL_ERROR_SHAPE,
                           "matmul: %s x %s: each needs at least one axis", KEEL_SHOW(left),
                           KEEL_SHOW(right));
    int64_t inner = keel_size(a, -1), other = keel_size(b, right->rank == 1 ? 0 : -2);
    if (inner != other)
        return KEEL_REFUSE(context, KEEL_ERROR_SHAPE,
                           "matmul: %s x %s: inner sizes %" PRId64 " and %" PRId64 " differ",
                           KEEL_SHOW(left), KEEL_SHOW(right), inner, other);
    if (left->rank <= 2 || right->rank <= 2)
        return true;
    keel_shape batch = leading_axes(a), other_batch = leading_axes(b);
    return keel_shape_broadcast(&batch, &other_batch) ||
           KEEL_REFUSE(context, KEEL_ERROR_SHAPE,
                       "matmul: %s x %s: the leading axes do not broadcast", KEEL_SHOW(left),
                       KEEL_SHOW(right));
}

keel_tensor *keel_matmul(keel_tensor *a, keel_tensor *b) {
    if (!check_operands(a, b))
        return NULL;
    if (keel_rank(b) == 1)
        return keel_squeeze(product_of_rows("matmul", a, keel_unsqueeze(b, 1)), -1);
    if (keel_rank(b) == 2)
        return product_of_rows("matmul", a, b);
    if (keel_rank(a) == 1)
        return keel_squeeze(promoted_product("matmul", keel_unsqueeze(a, 0), b), -2);
    return promoted_product("matmul", a, b);
}

bool keel_check_linear(keel_tensor *x, const keel_shape *weight, keel_tensor *bias) {
    if (weight->rank != 2 || keel_rank(x) == 0 || keel_size(x, -1) != weight->sizes[1])
        return KEEL_REFUSE(x->context, KEEL_ERROR_SHAPE,
                           "linear: the input %s and the weight %s must be [..., in] and [out, in]",
                           KEEL_SHOW(&x->view.shape), KEEL_SHOW(weight));
    return !bias || (keel_rank(bias) == 1 && keel_size(bias, 0) == weight->sizes[0]) ||
           KEEL_REFUSE(x->context, KEEL_ERROR_SHAPE,
                       "linear: the bias %s does not fit the weight %s",
                       KEEL_SHOW(&bias->view.shape), KEEL_SHOW(weight));
}

keel_tensor *keel_add_bias(keel_tensor *product, keel_tensor *bias) {
    static const keel_map_op bias_op =
        KEEL_MAP_OP("linear", ADD, KEEL_GIVES_SAME, KEEL_FAST, keel_pass_gradient);
    return bias ? keel_map_as(&bias_op, keel_tensor_dtype(product), product, bias) : product;
}

keel_tensor *keel_apply_linear(keel_tensor *x, keel_tensor *weight, keel_tensor *bias) {
    if (!keel_check_tensors("linear", bias ? 3 : 2, (keel_tensor *[]){x, weight, bias}) ||
        !keel_check_float("linear", x) || !keel_check_float("linear", weight) ||
        !keel_check_linear(x, &weight->view.shape, bias))
        return NULL;
    return keel_add_bias(product_of_rows("linear", x, transposed(weight)), bias);
}
