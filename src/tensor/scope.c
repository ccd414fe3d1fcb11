/* Who owns a tensor: scopes, and keel_retain. */
#include "tensor/tensor.h"

keel_scope keel_scope_begin(keel_context *context) {
    if (!context ||
        !KEEL_PUSH(&context->memory, &context->scopes, (keel_scope_entry){NULL, ++context->clock}))
        return (keel_scope){0};
    return (keel_scope){context, context->clock};
}

void keel_scopes_unwind(keel_context *context, int64_t position) {
    while (context->scopes.count > position)
        keel_release(context->scopes.items[--context->scopes.count].tensor);
}

void keel_scope_end(keel_scope scope) {
    keel_context *context = scope.context;
    if (!context)
        return;
    for (int64_t position = context->scopes.count - 1; position >= 0; position--) {
        if (context->scopes.items[position].serial == scope.serial) {
            keel_scopes_unwind(context, position);
            return;
        }
    }
    keel_raise(context, KEEL_ERROR_STATE, "scope_end: this scope has already ended");
}

keel_tensor *keel_scope_escape(keel_scope scope, keel_tensor *result) {
    keel_hold(result);
    keel_scope_end(scope);
    keel_tensor *escaped = keel_own(result);
    keel_release(result);
    return escaped;
}

keel_tensor *keel_own(keel_tensor *tensor) {
    keel_context *context = tensor ? tensor->context : NULL;
    if (!keel_usable(context) ||
        !KEEL_PUSH(&context->memory, &context->scopes, (keel_scope_entry){tensor, 0}))
        return NULL;
    return keel_hold(tensor);
}

keel_tensor *keel_retain(keel_tensor *tensor) {
    if (!tensor || tensor->retains++ > 0)
        return tensor;
    keel_context *context = tensor->context;
    tensor->next_retained = context->retained;
    tensor->retained_link = &context->retained;
    if (context->retained)
        context->retained->retained_link = &tensor->next_retained;
    context->retained = tensor;
    return keel_hold(tensor);
}

void keel_drop(keel_tensor *tensor) {
    if (!tensor)
        return;
    if (tensor->retains == 0) {
        keel_raise(tensor->context, KEEL_ERROR_STATE, "drop: the tensor is not retained");
        return;
    }
    if (--tensor->retains > 0)
        return;
    *tensor->retained_link = tensor->next_retained;
    if (tensor->next_retained)
        tensor->next_retained->retained_link = tensor->retained_link;
    keel_release(tensor);
}
