/* Learning-rate schedules, as ops on the step counter, so that the device computes them. */
#include "nn/optimizer.h"

#include <math.h>

/* Checks the settings of a change, and outdates the plans that have the old schedule in them. */
static bool begin_change(const char *call, const keel_optimizer *optimizer, int64_t steps,
                         double least_steps, double factor) {
    keel_context *context = keel_usable_optimizer(optimizer);
    if (!context ||
        !keel_check_setting(context, call, "number of steps", (double)steps, least_steps,
                            INFINITY) ||
        !keel_check_setting(context, call, "factor", factor, 0, INFINITY))
        return false;
    context->settings_revision++;
    return true;
}

void keel_schedule_warmup(keel_optimizer *optimizer, int64_t steps) {
    if (begin_change("schedule_warmup", optimizer, steps, 0, 1))
        optimizer->schedule.warmup_steps = steps;
}

void keel_schedule_step(keel_optimizer *optimizer, int64_t period, double factor) {
    if (begin_change("schedule_step", optimizer, period, 1, factor))
        optimizer->schedule =
            (keel_schedule){optimizer->schedule.warmup_steps, KEEL_DECAY_STEP, period, factor};
}

void keel_schedule_cosine(keel_optimizer *optimizer, int64_t total_steps, double final_factor) {
    if (begin_change("schedule_cosine", optimizer, total_steps, 1, final_factor))
        optimizer->schedule = (keel_schedule){optimizer->schedule.warmup_steps, KEEL_DECAY_COSINE,
                                              total_steps, final_factor};
}

void keel_schedule_linear(keel_optimizer *optimizer, int64_t total_steps, double final_factor) {
    if (begin_change("schedule_linear", optimizer, total_steps, 1, final_factor))
        optimizer->schedule = (keel_schedule){optimizer->schedule.warmup_steps, KEEL_DECAY_LINEAR,
                                              total_steps, final_factor};
}

static keel_tensor *decay_factor(const keel_schedule *schedule, keel_tensor *steps) {
    keel_context *context = steps->context;
    keel_tensor *elapsed =
        keel_relu(keel_sub(steps, keel_integer_literal(context, schedule->warmup_steps)));
    if (schedule->decay == KEEL_DECAY_STEP)
        return keel_pow(
            keel_literal(context, schedule->factor),
            keel_cast(keel_floor_divide(elapsed, keel_integer_literal(context, schedule->steps)),
                      KEEL_F32));
    double length = (double)keel_larger(schedule->steps - schedule->warmup_steps, 1);
    elapsed = keel_clamp(elapsed, 0, length);
    /* (1 + cos x) / 2 is taken as cos^2(x / 2), which keeps its precision near the end. */
    keel_tensor *left =
        schedule->decay == KEEL_DECAY_LINEAR
            ? keel_div_scalar(keel_rsub_scalar(elapsed, length), length)
            : keel_square(keel_cos(keel_mul_scalar(keel_cast(elapsed, KEEL_F32), M_PI_2 / length)));
    return keel_add_scalar(keel_mul_scalar(left, 1 - schedule->factor), schedule->factor);
}

keel_tensor *keel_schedule_factor(const keel_optimizer *optimizer) {
    const keel_schedule *schedule = &optimizer->schedule;
    keel_tensor *factor =
        schedule->decay == KEEL_DECAY_NONE ? NULL : decay_factor(schedule, optimizer->steps);
    if (schedule->warmup_steps == 0)
        return factor;
    keel_tensor *warmth = keel_clamp(
        keel_div_scalar(keel_add_scalar(optimizer->steps, 1), (double)schedule->warmup_steps), 0,
        1);
    return factor ? keel_mul(factor, warmth) : warmth;
}
