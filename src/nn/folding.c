/* Folding batch norms into the convolutions before them. */
#include "nn/layers.h"

#include <keel/keel.h>

/* Neither is changed, since either may have another place in the tree. */
static bool fold_pair(keel_module *sequence, keel_member *convolution, keel_member *norm) {
    keel_context *context = keel_module_context(sequence);
    keel_scope scope = keel_scope_begin(context);
    keel_module *old = convolution->child, *replaced[] = {old, norm->child};
    keel_window_options options = *(keel_window_options *)keel_module_state(old);
    keel_tensor *weight = keel_own_tensor(old, 0), *factor,
                *bias = keel_norm_of_constant(
                    norm->child, options.bias ? keel_own_tensor(old, 1) : NULL, &factor);
    keel_tensor *scaled = keel_mul(keel_flatten(weight, 1, -1), keel_unsqueeze(factor, 1));
    options.bias = true;
    keel_module *made[] = {keel_layer_new(context, old->forward, &options, sizeof options),
                           keel_sequential(context)};
    for (int i = 0; i < 2 && keel_usable(context); i++)
        made[i]->path = replaced[i]->path;
    keel_add_parameter(
        made[0], "weight",
        keel_detach(keel_cast(keel_reshape(scaled, keel_rank(weight), keel_sizes(weight)),
                              keel_tensor_dtype(weight))));
    keel_add_parameter(made[0], "bias", keel_detach(bias));
    for (int i = 0; i < 2 && keel_usable(context); i++)
        keel_set_requires_grad(keel_own_tensor(made[0], i), keel_requires_grad(weight));
    keel_scope_end(scope);
    bool ok = keel_usable(context);
    for (int i = 0; i < 2; i++) {
        if (ok)
            keel_put_child(sequence, i == 0 ? convolution : norm, made[i]);
        else
            keel_module_free(made[i]);
    }
    return ok;
}

static int64_t fold_within(keel_module *module) {
    int64_t count = 0;
    keel_member *members = module->members.items;
    for (int64_t i = 0; i < module->members.count && keel_usable_module(module); i++) {
        if (i > 0 && members[i - 1].child && keel_is_sequential(module) &&
            keel_is_convolution(members[i - 1].child) && keel_is_batch_norm(members[i].child))
            count += fold_pair(module, &members[i - 1], &members[i]);
        else if (members[i].child)
            count += fold_within(members[i].child);
    }
    return count;
}

int64_t keel_fold_batch_norms(keel_module *module) {
    return keel_check_not_tracing(keel_usable_module(module), "fold_batch_norms",
                                  "Change the model between steps.")
               ? fold_within(module)
               : 0;
}
