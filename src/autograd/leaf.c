#include "autograd/leaf.h"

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
    if (leaf->view.storage->read_only)
        return KEEL_FAIL(context, KEEL_ERROR_STATE,
                         "%s: a keel_scalar is a constant; use keel_full", op);
    /* Plans depend on parameters, and on any other leaf that was there when one was traced. */
    const keel_storage *storage = leaf->view.storage;
    if (leaf->requires_grad != requires_grad &&
        (storage->is_parameter || leaf->made_at < storage->traced_by))
        keel_toggle_switch(context, leaf);
    leaf->requires_grad = requires_grad;
    return leaf;
}

bool keel_requires_grad(const keel_tensor *tensor) {
    return tensor && tensor->requires_grad;
}

/* Plans overwrite the tensor in which they keep a gradient, so no caller gets that one. */
keel_tensor *keel_grad(keel_tensor *leaf) {
    keel_trace_leaf(leaf);
    keel_tensor *copy =
        leaf && leaf->gradient && leaf->gradient == leaf->kept ? keel_clone(leaf->kept) : NULL;
    if (copy) {
        keel_replace(&leaf->gradient,
                     keel_held_for(copy, KEEL_FOR_GRADIENT, leaf->view.storage->module));
        return copy;
    }
    return leaf ? keel_own(leaf->gradient) : NULL;
}

void keel_zero_grad(keel_tensor *leaf) {
    if (!leaf)
        return;
    keel_trace_leaf(leaf);
    leaf->gradient_kinds = 0;
    keel_replace(&leaf->gradient, NULL);
}

/* A gradient is contiguous, and shares its memory with nothing, so the user may assign to it. */
static keel_tensor *total_gradient(const keel_tensor *leaf) {
    keel_tensor *incoming = leaf->incoming;
    if (leaf->gradient)
        return keel_add(leaf->gradient, incoming);
    return keel_stands_alone(incoming) ? incoming : keel_clone(incoming);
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
                            unsigned kind) {
    for (int64_t i = 0; i < count; i++) {
        keel_tensor *leaf = leaves[i];
        if (leaf->incoming && keel_usable(context)) {
            leaf->gradient_kinds |= kind;
            keel_held_for(leaf->incoming, KEEL_FOR_GRADIENT, leaf->view.storage->module);
            keel_replace(&leaf->gradient, leaf->incoming);
        }
        keel_replace(&leaf->incoming, NULL);
    }
}
