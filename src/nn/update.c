/* An optimiser's step. */
#include "graph/backward.h"
#include "nn/optimizer.h"

static bool takes_part(const keel_tensor *parameter) {
    return parameter->requires_grad && parameter->gradient;
}

/* min(1, limit / norm), with PyTorch's 1e-6 against a norm of 0. */
static keel_tensor *clipping_factor(const keel_optimizer *optimizer) {
    keel_context *context = optimizer->object.context;
    keel_tensor *squares = keel_zeros(context, KEEL_F32, KEEL_SCALAR_SHAPE);
    for (int64_t i = 0; i < optimizer->count; i++) {
        if (!takes_part(optimizer->parameters[i]))
            continue;
        keel_scope scope = keel_scope_begin(context);
        keel_tensor *gradient = optimizer->parameters[i]->gradient;
        gradient = keel_cast(gradient, keel_compute_dtype(gradient->view.dtype));
        squares = keel_scope_escape(
            scope, keel_add(squares, keel_sum(keel_square(gradient), KEEL_ALL_AXES, false)));
    }
    keel_tensor *ratio = keel_div(keel_literal(context, optimizer->clip_norm),
                                  keel_add_scalar(keel_sqrt(squares), 1e-6));
    return keel_cast(keel_minimum(ratio, keel_literal(context, 1)), KEEL_F32);
}

static void for_each_parameter(keel_optimizer *optimizer, keel_update update,
                               void (*stage)(const keel_update *update)) {
    keel_context *context = optimizer->object.context;
    for (int64_t i = 0; i < optimizer->count && keel_usable(context); i++) {
        if (!takes_part(optimizer->parameters[i]))
            continue;
        update.parameter = optimizer->parameters[i];
        update.slot = &optimizer->slots[i];
        update.group = &optimizer->groups.items[update.slot->group];
        context->origin.module = update.slot->name;
        stage(&update);
    }
}

static void run_step(keel_optimizer *optimizer) {
    keel_context *context = optimizer->object.context;
    keel_tensor *factor = keel_schedule_factor(optimizer);
    for (int64_t i = 0; i < optimizer->groups.count; i++) {
        keel_group *group = &optimizer->groups.items[i];
        group->rate = factor ? keel_mul(group->base_rate, factor) : group->base_rate;
    }
    keel_update update = {.optimizer = optimizer,
                          .gradient_factor =
                              optimizer->clip_norm > 0 ? clipping_factor(optimizer) : NULL};
    keel_tensor *next_steps = keel_add(optimizer->steps, keel_integer_literal(context, 1));
    for_each_parameter(optimizer, update, optimizer->rule->compute);

    for_each_parameter(optimizer, update, optimizer->rule->commit);
    context->origin.module = "";
    keel_copy(optimizer->rule->name, &optimizer->steps->view, next_steps);
}

void keel_optimizer_step(keel_optimizer *optimizer) {
    keel_context *context = keel_usable_optimizer(optimizer);
    if (!context)
        return;
    keel_scope scope = keel_scope_begin(context);
    keel_origin origin = context->origin;
    context->origin = (keel_origin){optimizer->rule->name, "", KEEL_PASS_UPDATE};
    bool was_enabled = keel_set_grad_enabled(context, false);
    run_step(optimizer);
    keel_set_grad_enabled(context, was_enabled);
    context->origin = origin;
    keel_scope_end(scope);
}

void keel_optimizer_backward(keel_optimizer *optimizer, keel_tensor *loss) {
    keel_context *context = keel_usable_optimizer(optimizer);
    if (keel_tensor_context(loss) != context)
        keel_raise(context, KEEL_ERROR_ARGUMENT, "backward: the loss %s",
                   loss ? "belongs to another context" : "is NULL");
    if (!keel_usable(context) || !keel_check_loss("backward", loss))
        return;
    keel_scope scope = keel_scope_begin(context);
    keel_backpropagate(loss, keel_ones_like(loss), optimizer->count, optimizer->parameters);
    keel_scope_end(scope);
}

void keel_optimizer_zero_grad(keel_optimizer *optimizer) {
    for (int64_t i = 0; optimizer && i < optimizer->count; i++)
        keel_zero_grad(optimizer->parameters[i]);
}

void keel_minimize(keel_optimizer *optimizer, keel_tensor *loss) {
    keel_optimizer_backward(optimizer, loss);
    keel_optimizer_step(optimizer);
    keel_optimizer_zero_grad(optimizer);
}
