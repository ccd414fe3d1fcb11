/* An optimiser's step. */
#include "autograd/backward.h"
#include "nn/optimizer.h"

/* Unscaling and clipping are factors that the rule applies as it reads each gradient. */
static void find_gradient_factors(const keel_optimizer *optimizer, bool scaling,
                                  keel_tensor **factors) {
    keel_tensor *unscale = scaling ? keel_reciprocal(keel_loss_factor(optimizer)) : NULL;
    if (optimizer->clip_norm > 0)
        keel_clipping_factors(optimizer, unscale, factors);
    if (unscale)
        factors[0] = factors[0] ? keel_mul(factors[0], unscale) : unscale;
}

keel_tensor *keel_decayed_gradient(const keel_update *update, keel_tensor *weight) {
    keel_tensor *slope = keel_cast(update->parameter->gradient, keel_tensor_dtype(weight));
    for (int i = 0; i < KEEL_COUNT(update->gradient_factors); i++)
        if (update->gradient_factors[i])
            slope = keel_mul(slope, update->gradient_factors[i]);
    double decay = update->group->weight_decay;
    return decay > 0 ? keel_add(slope, keel_mul_scalar(weight, decay)) : slope;
}

keel_tensor *keel_unless_skipped(const keel_update *update, keel_tensor *old, keel_tensor *next) {
    return update->skip ? keel_where(update->skip, old, next) : next;
}

static void for_each_parameter(keel_optimizer *optimizer, keel_update update,
                               void (*stage)(const keel_update *update)) {
    keel_context *context = optimizer->object.context;
    keel_tensor *overflow = update.skip;
    for (int64_t i = 0; i < optimizer->count && keel_usable(context); i++) {
        if (!keel_takes_part(optimizer->parameters[i]))
            continue;
        update.parameter = optimizer->parameters[i];
        update.slot = &optimizer->slots[i];
        update.group = &optimizer->groups.items[update.slot->group];
        context->origin.module = update.slot->name;
        update.skip = update.slot->skip ? update.slot->skip : overflow;
        stage(&update);
    }
    context->origin.module = "";
}

static void run_step(keel_optimizer *optimizer, keel_tensor *overflow) {
    keel_context *context = optimizer->object.context;
    bool scaling = optimizer->scaler.was_used;
    keel_tensor *factor = keel_schedule_factor(optimizer);
    for (int64_t i = 0; i < optimizer->groups.count; i++) {
        keel_group *group = &optimizer->groups.items[i];
        group->rate = factor ? keel_mul(group->base_rate, factor) : group->base_rate;
    }
    keel_update update = {.optimizer = optimizer, .skip = scaling ? overflow : NULL};
    find_gradient_factors(optimizer, scaling, update.gradient_factors);
    keel_tensor *next_steps = keel_add(optimizer->steps, keel_integer_literal(context, 1));
    keel_scaler next_scaler =
        scaling ? keel_scaler_next(&optimizer->scaler, overflow) : (keel_scaler){0};
    for_each_parameter(optimizer, update, optimizer->rule->compute);

    for_each_parameter(optimizer, update, optimizer->rule->commit);
    keel_copy(optimizer->steps, next_steps);
    if (scaling)
        keel_scaler_commit(&optimizer->scaler, &next_scaler);
}

/* With a loss, it runs the backward pass; with `updates`, the step. One check serves both. */
static void run(keel_optimizer *optimizer, keel_tensor *loss, bool updates) {
    keel_context *context = optimizer->object.context;
    keel_scope scope = keel_scope_begin(context);
    keel_origin origin = context->origin;
    bool was_enabled = keel_set_grad_enabled(context, false);
    keel_device *device = keel_work_on(context, keel_device_of(optimizer->steps));
    keel_tensor *overflow = keel_checked_gradients(optimizer, loss, updates);
    context->origin = (keel_origin){optimizer->rule->name, "", KEEL_PASS_UPDATE};
    if (updates && keel_usable(context))
        run_step(optimizer, overflow);
    if (updates)
        keel_replace(&optimizer->sharing.count, NULL);
    context->device = device;
    keel_set_grad_enabled(context, was_enabled);
    context->origin = origin;
    keel_scope_end(scope);
}

static bool check_loss(const keel_optimizer *optimizer, keel_tensor *loss) {
    if (!optimizer)
        return KEEL_REFUSE(keel_tensor_context(loss), KEEL_ERROR_ARGUMENT,
                           "backward: the optimiser is NULL");
    keel_context *context = keel_usable_optimizer(optimizer);
    if (keel_tensor_context(loss) != context)
        keel_raise(context, KEEL_ERROR_ARGUMENT, "backward: the loss %s",
                   loss ? "belongs to another context" : "is NULL");
    return keel_usable(context) && keel_check_loss("backward", loss);
}

void keel_optimizer_backward(keel_optimizer *optimizer, keel_tensor *loss) {
    if (check_loss(optimizer, loss))
        run(optimizer, loss, false);
}

void keel_optimizer_step(keel_optimizer *optimizer) {
    if (keel_usable_optimizer(optimizer))
        run(optimizer, NULL, true);
}

void keel_optimizer_zero_grad(keel_optimizer *optimizer) {
    for (int64_t i = 0; optimizer && i < optimizer->count; i++)
        keel_zero_grad(optimizer->parameters[i]);
}

void keel_minimize(keel_optimizer *optimizer, keel_tensor *loss) {
    if (check_loss(optimizer, loss))
        run(optimizer, loss, true);
    keel_optimizer_zero_grad(optimizer);
}
