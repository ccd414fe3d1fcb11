/* It differs from a linear layer after dropout only in what it keeps for the backward pass, which
 * is most of LoRA's memory. That masks x again, so a byte is kept for each value and not a copy. */
#include "ops/low_rank.h"

#include "ops/map.h"
#include "ops/product.h"

enum {
    ROWS,
    WEIGHT,
    KEPT
};

static keel_tensor *masked(keel_tensor *x, keel_tensor *kept) {
    return kept ? keel_mul(x, kept) : x;
}

static keel_tensor *multiply(const keel_call *call) {
    return keel_apply_linear(masked(call->inputs[ROWS], call->inputs[KEPT]), call->inputs[WEIGHT],
                             NULL);
}

static bool is_intact(const keel_node_input *input) {
    return !input->tensor->is_literal &&
           keel_actual(input->tensor->view.storage)->version == input->version;
}

/* The node that made x of two tensors that are still as they were, by a product or as cheaply. */
static const keel_node *maker_of(const keel_tensor *x) {
    const keel_node *maker = x ? x->node : NULL;
    return maker && (maker->op->opcode == KEEL_CODE_MUL || maker->op->is_cheap) &&
                   is_intact(&maker->inputs[0]) && is_intact(&maker->inputs[1])
               ? maker
               : NULL;
}

/* A norm's result and a gated activation are products of tensors that are kept anyway. If x is
 * multiplied out again, a captured step need not keep it too. A norm's weight, with a factor for
 * each column, is left in `factors` for the small gradient. */
static keel_tensor *recall_rows(const keel_node *node, keel_tensor **factors) {
    keel_tensor *x = keel_input(node, ROWS);
    const keel_node *maker = maker_of(x);
    if (!maker)
        return x;
    keel_tensor *left = maker->inputs[0].tensor, *right = maker->inputs[1].tensor;
    if (!maker->op->is_cheap && keel_rank(right) == 1 && left->view.dtype == x->view.dtype &&
        !keel_is_half(left->view.dtype) && keel_shape_equal(&left->view.shape, &x->view.shape)) {
        *factors = right;
        return left;
    }
    if (!node->context->tracing)
        return x;
    keel_tensor *again = maker->op->is_cheap
                             ? KEEL_APPLY(node->context, maker->op, KEEL_INPUTS(left, right))
                             : keel_mul(left, right);
    return keel_tensor_dtype(again) == x->view.dtype ? again : x;
}

static keel_tensor *as_matrix(keel_tensor *x) {
    return keel_rank(x) == 1 ? keel_unsqueeze(x, 0) : keel_flatten(x, 0, -2);
}

/* The left operand of the weight's gradient is read transposed, so the narrow one goes there. */
static keel_tensor *find_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    keel_dtype precision = node->outputs[0].view.dtype;
    const keel_view *view = keel_input_view(node, input);
    keel_tensor *kept = keel_input(node, KEPT);
    gradient = as_matrix(gradient);
    if (input == ROWS) {
        keel_tensor *rows =
            keel_multiply(gradient, keel_input(node, WEIGHT), precision, view->dtype);
        return masked(keel_reshape(rows, view->shape.rank, view->shape.sizes), kept);
    }
    keel_tensor *factors = NULL, *x = as_matrix(masked(recall_rows(node, &factors), kept));
    keel_tensor *found =
        view->shape.sizes[0] <= view->shape.sizes[1]
            ? keel_multiply(keel_transpose(gradient, 0, 1), x, precision, view->dtype)
            : keel_contiguous(keel_transpose(
                  keel_multiply(keel_transpose(x, 0, 1), gradient, precision, view->dtype), 0, 1));
    return factors ? keel_mul(found, factors) : found;
}

keel_tensor *keel_low_rank_product(keel_tensor *x, keel_tensor *weight, keel_tensor *kept) {
    static const keel_op op = {.name = "lora", .forward = multiply, .gradient = find_gradient};
    keel_context *context = keel_check_tensors(op.name, KEEL_TENSORS(x, weight));
    if (context && (x->view.dtype == KEEL_F64 || weight->view.dtype == KEEL_F64)) {
        x = keel_cast(x, KEEL_F64);
        weight = keel_cast(weight, KEEL_F64);
    }
    return KEEL_APPLY(context, &op, KEEL_INPUTS(x, weight, kept));
}
