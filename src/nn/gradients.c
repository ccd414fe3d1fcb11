/* An optimiser's backward pass: scaling the loss, and checking that all stays finite. */
#include "autograd/backward.h"
#include "autograd/leaf.h"
#include "graph/exchange.h"
#include "graph/trace.h"
#include "nn/optimizer.h"
#include "ops/finite.h"

typedef struct gradient_job {
    keel_optimizer *optimizer;
    keel_tensor *loss;         /* NULL if the gradients are there already */
    keel_tensor *overflow;     /* the result: whether any is not finite; NULL if nothing asks */
    keel_gathering *gathering; /* NULL unless they go to other ranks */
} gradient_job;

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

static void check_gradients(gradient_job *job) {
    const keel_optimizer *optimizer = job->optimizer;
    keel_context *context = optimizer->object.context;
    if (job->gathering)
        keel_gather_gradients(job->gathering);
    job->overflow = job->gathering ? job->gathering->overflow : find_overflow(optimizer);
    context->origin = (keel_origin){"check", "", KEEL_PASS_UPDATE};
    /* With loss scaling, an overflow is a divergence only when the scale can fall no further. */
    if (context->checks_divergence)
        keel_raise_if(optimizer->scaler.was_used
                          ? keel_logical_and(job->overflow, keel_le(optimizer->scaler.scale,
                                                                    keel_literal(context, 1)))
                          : job->overflow,
                      optimizer->steps);
}

keel_tensor *keel_loss_factor(const keel_optimizer *optimizer) {
    keel_tensor *scale = optimizer->scaler.scale;
    return optimizer->sharing.is_on
               ? keel_div_scalar(scale, (double)keel_rank_count(scale->context))
               : scale;
}

static void find_gradients(const gradient_job *job) {
    const keel_optimizer *optimizer = job->optimizer;
    keel_context *context = optimizer->object.context;
    keel_tensor *loss = job->loss;
    context->origin = (keel_origin){"check", "", KEEL_PASS_FORWARD};
    if (context->checks_divergence && keel_is_float(loss->view.dtype))
        keel_raise_if(keel_any_nonfinite(loss), optimizer->steps);
    context->origin = (keel_origin){"loss", "", KEEL_PASS_BACKWARD};
    keel_tensor *seed = optimizer->scaler.was_used ? keel_reshape(keel_loss_factor(optimizer),
                                                                  keel_rank(loss), keel_sizes(loss))
                                                   : keel_ones_like(loss);
    keel_find_gradients(loss, seed, optimizer->count, optimizer->parameters,
                        job->gathering ? keel_gather_gradients : NULL, job->gathering);
}

static void run_job(void *argument) {
    gradient_job *job = argument;
    const keel_optimizer *optimizer = job->optimizer;
    keel_context *context = optimizer->object.context;
    keel_origin origin = context->origin;
    if (job->gathering)
        keel_begin_gathering(job->gathering, job->optimizer, no_overflow(optimizer));
    if (job->loss)
        find_gradients(job);
    check_gradients(job);
    /* Nothing may be kept before the checks are known to have passed. */
    if (context->checks_divergence && !context->tracing)
        keel_collect(context, context->device, true);
    context->origin = (keel_origin){"accumulate", "", KEEL_PASS_BACKWARD};
    /* A second run, for the diagnosis, must leave nothing behind even if it comes out clean. */
    if (context->inspector)
        keel_raise(context, KEEL_ERROR_DIVERGED, "diverged");
    keel_deposit_gradients(context, optimizer->count, optimizer->parameters,
                           optimizer->scaler.was_used ? KEEL_SCALED : KEEL_UNSCALED);
    context->origin = origin;
}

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

keel_tensor *keel_checked_gradients(keel_optimizer *optimizer, keel_tensor *loss, bool for_step) {
    keel_context *context = optimizer->object.context;
    for (int64_t i = 0; i < optimizer->count; i++) {
        keel_trace_leaf(optimizer->parameters[i]);
        if (context->checks_divergence)
            measure_weights(optimizer->parameters[i]);
    }
    keel_settle(context);
    choose_scaling(optimizer, loss);
    if (!keel_usable(context))
        return NULL;
    keel_gathering gathering;
    gradient_job job = {optimizer, loss, NULL,
                        for_step && optimizer->sharing.is_on ? &gathering : NULL};
    run_job(&job);
    if (job.gathering)
        job.overflow = keel_end_gathering(&gathering);
    bool has_diverged = context->error.code == KEEL_ERROR_DIVERGED && !context->ranks.is_told;
    keel_abandon_exchange(context);
    job.gathering = NULL;
    if (has_diverged)
        keel_diagnose_tape(context, loss, run_job, &job);
    return job.overflow;
}
