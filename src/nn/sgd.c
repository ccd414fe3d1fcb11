/* Stochastic gradient descent, from ordinary ops. */
#include "base/options.h"
#include "nn/optimizer.h"

#include <math.h>

enum {
    WEIGHT,
    VELOCITY
};

static const keel_sgd_options default_options = {.learning_rate = 1e-3};

void keel_sgd_options_init(keel_sgd_options *options, size_t size) {
    keel_options_init(options, size, &default_options, sizeof default_options);
}

static void compute(const keel_update *update) {
    const keel_sgd_options *settings = &update->optimizer->settings.sgd;
    keel_tensor *parameter = update->parameter, *velocity = NULL;
    keel_dtype dtype = keel_compute_dtype(parameter->view.dtype);
    keel_scope scope = keel_scope_begin(parameter->context);
    keel_tensor *weight = keel_cast(parameter, dtype),
                *direction = keel_decayed_gradient(update, weight);
    if (settings->momentum > 0) {
        keel_tensor *old = keel_slot_state(update, 0);
        velocity = keel_hold(keel_unless_skipped(
            update, old, keel_add(keel_mul_scalar(old, settings->momentum), direction)));
        direction = settings->nesterov
                        ? keel_add(direction, keel_mul_scalar(velocity, settings->momentum))
                        : velocity;
    }
    update->slot->next[WEIGHT] = keel_scope_escape(
        scope, keel_unless_skipped(update, weight,
                                   keel_sub(weight, keel_mul(direction, update->group->rate))));
    update->slot->next[VELOCITY] = keel_own(velocity);
    keel_release(velocity);
}

static void commit(const keel_update *update) {
    keel_slot *slot = update->slot;
    keel_copy(update->parameter, slot->next[WEIGHT]);
    if (slot->next[VELOCITY])
        keel_copy(slot->state[0], slot->next[VELOCITY]);
}

keel_optimizer *keel_sgd(keel_module *module, const keel_sgd_options *options) {
    static const keel_rule rule = {"sgd", compute, commit, {{"momentum_buffer"}}};
    keel_context *context = keel_usable_module(module);
    keel_sgd_options settings = default_options;
    if (!context ||
        !keel_options_read(&context->error, "keel_sgd_options", &settings, sizeof settings,
                           options) ||
        !keel_check_setting(context, rule.name, "momentum", settings.momentum, 0, INFINITY))
        return NULL;
    if (settings.nesterov && settings.momentum == 0)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "sgd: Nesterov's method needs a momentum");
    keel_optimizer *optimizer =
        keel_optimizer_new(module, &rule, settings.learning_rate, settings.weight_decay);
    if (optimizer)
        optimizer->settings.sgd = settings;
    return optimizer;
}
