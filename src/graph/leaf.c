#include "graph/leaf.h"

#include "graph/tape.h"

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
    leaf->requires_grad = requires_grad;
    return leaf;
}

bool keel_requires_grad(const keel_tensor *tensor) {
    return tensor && tensor->requires_grad;
}

keel_tensor *keel_grad(keel_tensor *leaf) {
    return leaf ? keel_own(leaf->gradient) : NULL;
}

void keel_zero_grad(keel_tensor *leaf) {
    if (leaf)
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

void keel_deposit_gradients(keel_context *context, int64_t count, keel_tensor *const *leaves) {
    for (int64_t i = 0; i < count && keel_usable(context); i++) {
        if (!leaves[i]->incoming)
            continue;
        keel_scope scope = keel_scope_begin(context);
        keel_replace(&leaves[i]->incoming, total_gradient(leaves[i]));
        keel_scope_end(scope);
    }
    for (int64_t i = 0; i < count; i++) {
        if (leaves[i]->incoming && keel_usable(context))
            keel_replace(&leaves[i]->gradient, leaves[i]->incoming);
        keel_replace(&leaves[i]->incoming, NULL);
    }
}
