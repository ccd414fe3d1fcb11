/* An optimizer's step, after the forward pass that made the loss. `run` lists its
 * stages. Each sets the origin that its launches bear in reports. */
#include "autograd/backward.h"
#include "autograd/leaf.h"
#include "graph/exchange.h"
#include "graph/trace.h"
#include "nn/shards.h"
#include "ops/finite.h"

typedef struct step {
    keel_optimizer *optimizer;
    keel_tensor *loss;     /* NULL if the gradients are there already, and stay after the update */
    keel_tensor *overflow; /* whether any of them is not finite; NULL if nothing asks */
    keel_reducer *reducer; /* NULL unless they go to other ranks */
    keel_update update;    /* what is the same for all parameters */
    keel_tensor *next_steps;
    keel_scaler next_scaler;
} step;

/* What the diagnosis compares with, to tell whether weights have been growing. */
static void measure_weights(keel_tensor *parameter) {
    keel_storage *storage = parameter->view.storage;
    if (storage->measured || !parameter->requires_grad || keel_numel(parameter) == 0)
        return;
    keel_context *context = parameter->context;
    struct keel_graph *tracing = keel_pause_tracing(context);
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *values = keel_detach(parameter);
    storage->first_magnitude = keel_item(keel_maximum(
        keel_max(values, KEEL_ALL_AXES, false), keel_neg(keel_min(values, KEEL_ALL_AXES, false))));
    storage->measured = keel_usable(context);
    keel_scope_end(scope);
    context->tracing = tracing;
}

/* A step follows the gradients that it finds, whatever the precision is by then. */
static void choose_scaling(keel_optimizer *optimizer, const keel_tensor *loss) {
    unsigned kinds = 0;
    for (int64_t i = 0; i < optimizer->count; i++)
        kinds |=
            optimizer->parameters[i]->requires_grad ? optimizer->parameters[i]->gradient_kinds : 0;
    bool scaling = optimizer->scaler.was_used =
        keel_scaler_applies(&optimizer->scaler, loss) || (kinds & KEEL_SCALED);
    if (scaling && (kinds & KEEL_UNSCALED))
        keel_raise(optimizer->object.context, KEEL_ERROR_STATE,
                   "%s: some gradients come from a loss that was not scaled; in f16, use "
                   "keel_optimizer_backward or keel_minimize in place of keel_backward",
                   optimizer->rule->name);
}

static bool prepare(const step *self) {
    keel_optimizer *optimizer = self->optimizer;
    keel_context *context = optimizer->object.context;
    for (int64_t i = 0; i < optimizer->count; i++) {
        keel_trace_leaf(optimizer->parameters[i]);
        if (context->checks_divergence)
            measure_weights(optimizer->parameters[i]);
    }
    keel_settle(context);
    choose_scaling(optimizer, self->loss);
    return keel_usable(context);
}

/* What the loss is multiplied by when it is scaled. A rank's mean is over fewer rows than the
 * batch's, so its factor is that much smaller, and f16 overflows when it would in one process. */
static keel_tensor *loss_factor(const keel_optimizer *optimizer) {
    keel_tensor *scale = optimizer->scaler.scale;
    return optimizer->data_parallel.is_on
               ? keel_div_scalar(scale, (double)keel_rank_count(scale->context))
               : scale;
}

static keel_tensor *no_overflow(const keel_optimizer *optimizer) {
    keel_context *context = optimizer->object.context;
    context->origin = (keel_origin){"check", "", KEEL_PASS_UPDATE};
    return optimizer->scaler.was_used || context->checks_divergence
               ? keel_zeros(context, KEEL_BOOL, KEEL_SCALAR_SHAPE)
               : NULL;
}

static keel_tensor *find_overflow(const keel_optimizer *optimizer) {
    keel_tensor *overflow = no_overflow(optimizer);
    for (int64_t i = 0; overflow && i < optimizer->count; i++) {
        const keel_tensor *parameter = optimizer->parameters[i];
        keel_tensor *gradient = parameter->incoming ? parameter->incoming : parameter->gradient;
        optimizer->object.context->origin.module = optimizer->slots[i].name;
        if (parameter->requires_grad && gradient)
            overflow = keel_logical_or(overflow, keel_any_nonfinite(gradient));
    }
    return overflow;
}

/* Gradients start for the other ranks as soon as they are complete. */
static void backward(const step *self) {
    keel_optimizer *optimizer = self->optimizer;
    keel_context *context = optimizer->object.context;
    keel_tensor *loss = self->loss;
    if (self->reducer)
        keel_reducer_begin(self->reducer, optimizer, no_overflow(optimizer), loss != NULL);
    if (!loss)
        return;
    context->origin = (keel_origin){"check", "", KEEL_PASS_FORWARD};
    if (context->checks_divergence && keel_is_float(loss->view.dtype))
        keel_raise_if(keel_any_nonfinite(loss), optimizer->steps);
    context->origin = (keel_origin){"loss", "", KEEL_PASS_BACKWARD};
    keel_tensor *seed = optimizer->scaler.was_used ? keel_reshape(loss_factor(optimizer),
                                                                  keel_rank(loss), keel_sizes(loss))
                                                   : keel_ones_like(loss);
    keel_find_gradients(loss, seed, optimizer->count, optimizer->parameters,
                        self->reducer ? keel_reducer_send : NULL, self->reducer);
}

/* The parameters get this rank's gradients only if those pass. */
static void check(step *self) {
    const keel_optimizer *optimizer = self->optimizer;
    keel_context *context = optimizer->object.context;
    bool is_scaled = optimizer->scaler.was_used;
    if (self->reducer)
        keel_reducer_send(self->reducer);
    self->overflow = self->reducer ? self->reducer->overflow : find_overflow(optimizer);
    context->origin = (keel_origin){"check", "", KEEL_PASS_UPDATE};
    /* With loss scaling, an overflow is a divergence only when the scale can fall no further. */
    if (context->checks_divergence)
        keel_raise_if(is_scaled
                          ? keel_logical_and(self->overflow, keel_le(optimizer->scaler.scale,
                                                                     keel_literal(context, 1)))
                          : self->overflow,
                      optimizer->steps);
    if (context->checks_divergence && !context->tracing)
        keel_collect(context, context->device, true);
    /* A second run, for the diagnosis, must leave nothing behind even if it comes out clean. */
    if (context->inspector)
        keel_raise(context, KEEL_ERROR_DIVERGED, "diverged");
    keel_deposit_gradients(context, optimizer->count, optimizer->parameters,
                           is_scaled ? KEEL_SCALED : KEEL_UNSCALED);
}

/* The gradients become the means over all ranks. */
static void exchange(step *self) {
    if (self->reducer)
        self->overflow = keel_reducer_finish(self->reducer);
}

static void run_again(void *argument) {
    step *self = argument;
    self->reducer = NULL;
    backward(self);
    check(self);
}

/* Lets the other ranks go on, and finds the cause of a divergence that is this rank's own. */
static void handle_failure(step *self) {
    keel_context *context = self->optimizer->object.context;
    bool has_diverged = context->error.code == KEEL_ERROR_DIVERGED && !context->ranks.is_told;
    keel_abandon_exchange(context);
    if (has_diverged)
        keel_diagnose_tape(context, self->loss, run_again, self);
}

/* Unscaling and clipping are factors that the rule applies as it reads each gradient. */
static void find_gradient_factors(const step *self, keel_tensor **factors) {
    const keel_optimizer *optimizer = self->optimizer;
    keel_tensor *unscale = optimizer->scaler.was_used ? keel_reciprocal(loss_factor(optimizer))
                           : self->reducer            ? self->reducer->share
                                                      : NULL;
    if (optimizer->clip_norm > 0)
        keel_clipping_factors(optimizer, unscale, factors);
    if (unscale)
        factors[0] = factors[0] ? keel_mul(factors[0], unscale) : unscale;
}

static void find_shares(const keel_optimizer *optimizer) {
    for (int64_t i = 0; i < optimizer->count; i++) {
        keel_tensor *parameter = optimizer->parameters[i];
        keel_slot *slot = &optimizer->slots[i];
        bool is_cut = slot->is_sharded && keel_takes_part(parameter);
        slot->weight = is_cut ? keel_own_share(parameter) : parameter;
        slot->gradient = is_cut ? keel_own_share(parameter->gradient) : parameter->gradient;
    }
}

static void gather_weight(const keel_update *update) {
    if (update->slot->is_sharded)
        keel_gather_shares(update->parameter);
}

static void for_each_parameter(keel_optimizer *optimizer, keel_update update, bool is_whole,
                               void (*stage)(const keel_update *update)) {
    keel_context *context = optimizer->object.context;
    keel_tensor *overflow = update.skip;
    for (int64_t i = 0; i < optimizer->count && keel_usable(context); i++) {
        if (!keel_takes_part(optimizer->parameters[i]))
            continue;
        update.parameter = is_whole ? optimizer->parameters[i] : optimizer->slots[i].weight;
        update.slot = &optimizer->slots[i];
        update.group = &optimizer->groups.items[update.slot->group];
        context->origin.module = update.slot->name;
        update.skip = update.slot->skip ? update.slot->skip : overflow;
        stage(&update);
    }
    context->origin.module = "";
}

/* All that can fail. */
static void compute(step *self) {
    keel_optimizer *optimizer = self->optimizer;
    keel_context *context = optimizer->object.context;
    bool scaling = optimizer->scaler.was_used;
    context->origin = (keel_origin){optimizer->rule->name, "", KEEL_PASS_UPDATE};
    keel_drop_gathered_state(optimizer);
    find_shares(optimizer);
    keel_tensor *factor = keel_schedule_factor(optimizer);
    for (int64_t i = 0; i < optimizer->groups.count; i++) {
        keel_group *group = &optimizer->groups.items[i];
        group->rate = factor ? keel_mul(group->base_rate, factor) : group->base_rate;
    }
    self->update = (keel_update){.optimizer = optimizer, .skip = scaling ? self->overflow : NULL};
    find_gradient_factors(self, self->update.gradient_factors);
    keel_find_average_shares(optimizer, &self->update);
    self->next_steps = keel_add(optimizer->steps, keel_integer_literal(context, 1));
    if (scaling)
        self->next_scaler = keel_scaler_next(&optimizer->scaler, self->overflow);
    for_each_parameter(optimizer, self->update, false, optimizer->rule->compute);
    if (keel_has_shards(optimizer))
        keel_agree_to_commit(optimizer);
}

static void commit(const step *self) {
    keel_optimizer *optimizer = self->optimizer;
    for_each_parameter(optimizer, self->update, false, optimizer->rule->commit);
    for_each_parameter(optimizer, self->update, true, gather_weight);
    if (self->update.new_share)
        for_each_parameter(optimizer, self->update, true, keel_commit_average);
    keel_copy(optimizer->steps, self->next_steps);
    if (optimizer->scaler.was_used)
        keel_scaler_commit(&optimizer->scaler, &self->next_scaler);
}

/* With a loss, it runs the backward pass; with `updates`, the update. One check serves both. */
static void run(keel_optimizer *optimizer, keel_tensor *loss, bool updates) {
    keel_context *context = optimizer->object.context;
    keel_scope scope = keel_scope_begin(context);
    keel_origin origin = context->origin;
    bool was_enabled = keel_set_grad_enabled(context, false);
    keel_device *device = keel_work_on(context, keel_device_of(optimizer->steps));
    keel_reducer reducer;
    step self = {.optimizer = optimizer,
                 .loss = loss,
                 .reducer = updates && optimizer->data_parallel.is_on ? &reducer : NULL};

    if (prepare(&self)) {
        backward(&self);
        check(&self);
        exchange(&self);
        if (!keel_usable(context)) {
            handle_failure(&self);
        } else if (updates) {
            compute(&self);
            commit(&self);
        }
    }

    if (updates)
        keel_replace(&optimizer->data_parallel.count, NULL);
    context->device = device;
    keel_set_grad_enabled(context, was_enabled);
    context->origin = origin;
    keel_scope_end(scope);
}

static bool check_loss(const keel_optimizer *optimizer, keel_tensor *loss) {
    if (!optimizer)
        return KEEL_REFUSE(keel_tensor_context(loss), KEEL_ERROR_ARGUMENT,
                           "backward: the optimizer is NULL");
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
