#include "nn/optimizer.h"

#include <float.h>
#include <math.h>

#define FIRST_SCALE 65536
#define GROWTH_INTERVAL 2000

void keel_scaler_start(keel_scaler *scaler, keel_context *context) {
    scaler->growth_interval = GROWTH_INTERVAL;
    scaler->scale = keel_hold(
        keel_named(keel_full(context, FIRST_SCALE, KEEL_F32, KEEL_SCALAR_SHAPE), "loss scale"));
    scaler->clean_steps =
        keel_hold(keel_named(keel_zeros(context, KEEL_I64, KEEL_SCALAR_SHAPE), "clean steps"));
    scaler->skipped =
        keel_hold(keel_named(keel_zeros(context, KEEL_I64, KEEL_SCALAR_SHAPE), "skipped steps"));
}

void keel_scaler_clear(keel_scaler *scaler) {
    keel_release(scaler->scale);
    keel_release(scaler->clean_steps);
    keel_release(scaler->skipped);
}

bool keel_scaler_applies(const keel_scaler *scaler, const keel_tensor *loss) {
    bool in_f16 = scaler->scale->context->precision == KEEL_F16 ||
                  (loss && loss->node && loss->node->after_f16);
    return scaler->when == KEEL_SCALE_ALWAYS || (scaler->when == KEEL_SCALE_IN_F16 && in_f16);
}

bool keel_scaler_is_on(const keel_scaler *scaler) {
    return scaler->was_used || keel_scaler_applies(scaler, NULL);
}

keel_scaler keel_scaler_next(const keel_scaler *scaler, keel_tensor *overflow) {
    keel_context *context = scaler->scale->context;
    keel_tensor *streak = keel_masked_fill(
        keel_add(scaler->clean_steps, keel_integer_literal(context, 1)), overflow, 0);
    keel_tensor *due = keel_ge(streak, keel_integer_literal(context, scaler->growth_interval));
    keel_tensor *doubled = keel_mul_scalar(scaler->scale, 2),
                *halved = keel_clamp(keel_mul_scalar(scaler->scale, 0.5), 1, INFINITY);
    keel_tensor *grown =
        keel_where(keel_logical_and(due, keel_isfinite(doubled)), doubled, scaler->scale);
    return (keel_scaler){.scale = keel_where(overflow, halved, grown),
                         .clean_steps = keel_masked_fill(streak, due, 0),
                         .skipped = keel_add(scaler->skipped, overflow)};
}

void keel_scaler_commit(const keel_scaler *scaler, const keel_scaler *next) {
    keel_copy(scaler->scale, next->scale);
    keel_copy(scaler->clean_steps, next->clean_steps);
    keel_copy(scaler->skipped, next->skipped);
}

void keel_optimizer_set_loss_scale(keel_optimizer *optimizer, double scale,
                                   int64_t growth_interval) {
    const char *call = "set_loss_scale";
    keel_context *context = keel_usable_optimizer(optimizer);
    if (!keel_check_not_tracing(context, call, "Call it before the step.") ||
        (scale != 0 && (!keel_check_setting(context, call, "scale", scale, 1, FLT_MAX) ||
                        !keel_check_setting(context, call, "growth interval",
                                            (double)growth_interval, 1, INFINITY))))
        return;
    keel_scaler *scaler = &optimizer->scaler;
    keel_scope scope = keel_scope_begin(context);
    keel_scaler_commit(scaler, &(keel_scaler){.scale = keel_literal(context, fmax(scale, 1)),
                                              .clean_steps = keel_literal(context, 0),
                                              .skipped = scaler->skipped});
    keel_scope_end(scope);
    scaler->when = scale == 0 ? KEEL_SCALE_NEVER : KEEL_SCALE_ALWAYS;
    scaler->growth_interval = growth_interval;
    scaler->was_used = false;
    context->settings_revision++;
}

double keel_optimizer_loss_scale(keel_optimizer *optimizer) {
    return !optimizer                              ? NAN
           : keel_scaler_is_on(&optimizer->scaler) ? keel_item(optimizer->scaler.scale)
                                                   : 1;
}

int64_t keel_optimizer_skipped_steps(keel_optimizer *optimizer) {
    int64_t skipped = 0;
    return optimizer && keel_read(optimizer->scaler.skipped, &skipped, KEEL_I64, 1) ? skipped : 0;
}
