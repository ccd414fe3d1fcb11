/* A transformer without its head. */
#include "generate/language_model.h"

#define OP "hidden_states"

keel_tensor *keel_hidden_states(keel_language_model *model, keel_tensor *tokens,
                                keel_tensor *positions) {
    keel_context *context = keel_usable_language_model(model);
    if (!context || !model->family)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, OP ": the model is no transformer");
    if (!keel_check_tensors(OP, KEEL_TENSORS(tokens, positions ? positions : tokens)) ||
        (positions && !keel_check_same_shape(OP, tokens, positions)))
        return NULL;
    if (positions && keel_tensor_dtype(positions) != KEEL_I64)
        return KEEL_FAIL(context, KEEL_ERROR_DTYPE, OP ": the positions must be i64, not %s",
                         keel_dtype_name(keel_tensor_dtype(positions)));
    keel_scope scope = keel_scope_begin(context);
    return keel_scope_escape(scope, keel_packed_states(model->info.module, tokens, positions));
}
