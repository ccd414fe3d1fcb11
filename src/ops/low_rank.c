/* It differs from a linear layer after dropout only in its backward pass. That masks x again, so a
 * byte is kept for each value and not a copy, and the adapters of one input all keep the same x. */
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

/* The left operand of the weight's gradient is read transposed, so the narrow one goes there. */
static keel_tensor *find_gradient(const keel_node *node, int input, keel_tensor *gradient) {
    keel_dtype precision = node->outputs[0].view.dtype;
    const keel_view *view = keel_input_view(node, input);
    keel_tensor *kept = keel_input(node, KEPT);
    if (input == ROWS)
        return masked(keel_multiply(gradient, keel_input(node, WEIGHT), precision, view->dtype),
                      kept);
    keel_tensor *x = masked(keel_input(node, ROWS), kept);
    if (view->shape.sizes[0] <= view->shape.sizes[1])
        return keel_multiply(keel_transpose(gradient, 0, 1), x, precision, view->dtype);
    return keel_contiguous(keel_transpose(
        keel_multiply(keel_transpose(x, 0, 1), gradient, precision, view->dtype), 0, 1));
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
