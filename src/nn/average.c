/* A running average of an optimizer's weights. */
#include "nn/optimizer.h"
#include "ops/map.h"

#include <math.h>

static bool is_twin(const keel_optimizer *optimizer, const keel_members *parameters) {
    bool is_alike = parameters->count == optimizer->count;
    for (int64_t i = 0; is_alike && i < optimizer->count; i++) {
        const keel_tensor *own = optimizer->parameters[i], *twin = parameters->items[i].tensor;
        is_alike = twin != own && twin->context == own->context &&
                   keel_device_of(twin) == keel_device_of(own) &&
                   keel_shape_equal(&twin->view.shape, &own->view.shape);
    }
    return is_alike;
}

/* A step must not fail once it has begun to change the weights. And half precision would round a
 * small move away. */
static bool can_move(keel_context *context, const char *call, const keel_members *parameters) {
    for (int64_t i = 0; i < parameters->count; i++) {
        const keel_tensor *average = parameters->items[i].tensor;
        if (average->view.dtype != KEEL_F32 && average->view.dtype != KEEL_F64)
            return KEEL_REFUSE(context, KEEL_ERROR_DTYPE, "%s: averages must be f32 or f64, not %s",
                               call, keel_dtype_name(average->view.dtype));
        if (!keel_check_computed(context, call, average->view.storage))
            return false;
    }
    return true;
}

void keel_optimizer_keep_average(keel_optimizer *optimizer, keel_module *average, double span) {
    const char *call = "keep_average";
    keel_context *context = keel_usable_optimizer(optimizer);
    if (!context || !keel_check_module(call, average, context) ||
        !keel_check_not_tracing(context, call, "Set up the optimizer before the step.") ||
        !keel_check_setting(context, call, "span", span, 0, nextafter(1, 2)))
        return;
    const keel_members *parameters = keel_module_parameters(average);
    if (!parameters || !is_twin(optimizer, parameters)) {
        keel_raise(context, KEEL_ERROR_ARGUMENT,
                   "%s: needs another module with parameters of the optimizer's shapes, in their "
                   "order and on their device",
                   call);
        return;
    }
    if (!can_move(context, call, parameters))
        return;
    for (int64_t i = 0; i < optimizer->count; i++)
        keel_replace(&optimizer->slots[i].average, parameters->items[i].tensor);
    optimizer->average_span = span;
    context->settings_revision++;
}

void keel_find_average_shares(const keel_optimizer *optimizer, keel_update *update) {
    if (!optimizer->slots->average)
        return;
    keel_tensor *steps = keel_cast(optimizer->steps, KEEL_F32);
    update->new_share =
        keel_reciprocal(keel_add_scalar(keel_mul_scalar(steps, optimizer->average_span), 1));
    update->old_share = keel_rsub_scalar(update->new_share, 1);
}

void keel_commit_average(const keel_update *update) {
    static const keel_map_op shrink = KEEL_MAP_OP("average", MUL, KEEL_GIVES_SAME, 0, NULL),
                             add = KEEL_MAP_OP("average", MULTIPLY_ADD, KEEL_GIVES_SAME, 0, NULL);
    keel_tensor *average = update->slot->average;
    keel_dtype dtype = keel_compute_dtype(average->view.dtype);
    KEEL_APPLY(average->context, &shrink.op, KEEL_INPUTS(average, update->old_share),
               KEEL_ATTRIBUTES(dtype), KEEL_IN_PLACE(average));
    KEEL_APPLY(average->context, &add.op,
               KEEL_INPUTS(update->parameter, update->new_share, average), KEEL_ATTRIBUTES(dtype),
               KEEL_IN_PLACE(average));
}
