#include "graph/leaf.h"

#include "graph/tape.h"
#include "graph/trace.h"

#include <keel/autograd.h>
#include <keel/create.h>
#include <keel/elementwise.h>

keel_tensor *keel_set_requires_grad(keel_tensor *leaf, bool requires_grad) {
    const char *op = "set_requires_grad";
    keel_context *context = keel_check_tensors(op, 1, &leaf);
    if (!context || (requires_grad && !keel_check_float(op, leaf)))
        return NULL;
    if (leaf->node)
        return KEEL_FAIL(context, KEEL_ERROR_STATE,
                         "%s: the tensor is the result of %s, not a leaf; use keel_detach", op,
                         leaf->node->origin.op);
    if (leaf->is_literal)
        return KEEL_FAIL(context, KEEL_ERROR_STATE,
                         "%s: a keel_scalar is a constant; use keel_full", op);
    if (leaf->view.storage->is_parameter && leaf->requires_grad != requires_grad)
        keel_toggle_switch(context, leaf);
    leaf->requires_grad = requires_grad;
    return leaf;
}

bool keel_requires_grad(const keel_tensor *tensor) {
    return tensor && tensor->requires_grad;
}

keel_tensor *keel_grad(keel_tensor *leaf) {
    keel_trace_leaf(leaf);
    return leaf ? keel_own(leaf->gradient) : NULL;
}

/* Even while an error stands: what a failed step leaves behind must not reach the next. */
static void fill_with_zeros(keel_tensor *gradient) {
    keel_context *context = gradient->context;
    keel_status standing = context->error.code;
    keel_instruction fill[] = {{.opcode = KEEL_CODE_CONSTANT, .dtype = KEEL_F32},
                               {.opcode = KEEL_CODE_STORE, .dtype = gradient->view.dtype}};
    context->error.code = KEEL_OK;
    keel_submit(context, "zero_grad",
                &(keel_launch){.kernel = KEEL_KERNEL_MAP,
                               .output_count = 1,
                               .outputs = &gradient->view,
                               .domain = gradient->view.shape,
                               .program = {2, fill}});
    if (standing != KEEL_OK)
        context->error.code = standing;
}

void keel_zero_grad(keel_tensor *leaf) {
    if (!leaf)
        return;
    keel_trace_leaf(leaf);
    leaf->has_unscaled_gradient = false;
    if (leaf->keeps_gradient)
        fill_with_zeros(leaf->gradient);
    else
        keel_replace(&leaf->gradient, NULL);
}

/* A gradient is contiguous, and shares its memory with nothing, so the user may assign to it. */
static keel_tensor *total_gradient(const keel_tensor *leaf) {
    keel_tensor *incoming = leaf->incoming;
    if (leaf->gradient)
        return keel_add(leaf->gradient, incoming);
    bool alone = incoming->references == 1 && incoming->view.storage->references == 1 &&
                 !incoming->view.storage->read_only && !incoming->view.storage->wrapped;
    return alone && keel_is_contiguous(incoming) ? incoming : keel_clone(incoming);
}

void keel_total_gradients(keel_context *context, int64_t count, keel_tensor *const *leaves) {
    for (int64_t i = 0; i < count && keel_usable(context); i++) {
        if (!leaves[i]->incoming)
            continue;
        keel_scope scope = keel_scope_begin(context);
        keel_replace(&leaves[i]->incoming, total_gradient(leaves[i]));
        keel_scope_end(scope);
    }
}

void keel_deposit_gradients(keel_context *context, int64_t count, keel_tensor *const *leaves,
                            bool by_optimizer) {
    for (int64_t i = 0; i < count; i++) {
        keel_tensor *leaf = leaves[i];
        if (leaf->incoming && keel_usable(context)) {
            leaf->has_unscaled_gradient |= !by_optimizer;
            if (leaf->keeps_gradient)
                keel_assign(leaf->gradient, leaf->incoming);
            else
                keel_replace(&leaf->gradient, leaf->incoming);
        }
        keel_replace(&leaf->incoming, NULL);
    }
}
