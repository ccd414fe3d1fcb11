/* RMSprop, from ordinary ops. */
#include "base/options.h"
#include "nn/optimizer.h"
#include "ops/sums.h"

#include <math.h>

/* The slot's states, and then the weight. */
enum {
    MEAN_SQUARE,
    VELOCITY,
    WEIGHT
};

static const keel_rmsprop_options default_options = {
    .learning_rate = 0.01, .alpha = 0.99, .epsilon = 1e-8};

void keel_rmsprop_options_init(keel_rmsprop_options *options, size_t size) {
    keel_options_init(options, size, &default_options, sizeof default_options);
}

/* Returns `next`, and holds it as the state's next value. */
static keel_tensor *hold(const keel_update *update, int index, keel_tensor *next) {
    update->slot->next[index] =
        keel_hold(keel_unless_skipped(update, keel_slot_state(update, index), next));
    return next;
}

static void compute(const keel_update *update) {
    const keel_rmsprop_options *settings = &update->optimizer->settings.rmsprop;
    keel_tensor *parameter = update->parameter, **next = update->slot->next;
    keel_scope scope = keel_scope_begin(parameter->context);
    keel_tensor *weight = keel_cast(parameter, keel_compute_dtype(parameter->view.dtype)),
                *direction = keel_decayed_gradient(update, weight);
    keel_tensor *kept = hold(
        update, MEAN_SQUARE,
        keel_follow_square(keel_slot_state(update, MEAN_SQUARE), direction, 1 - settings->alpha));
    direction = keel_div(direction, keel_add_scalar(keel_root_of_kept(kept), settings->epsilon));
    next[VELOCITY] = NULL;
    if (settings->momentum > 0)
        direction =
            hold(update, VELOCITY,
                 keel_add(keel_mul_scalar(keel_slot_state(update, VELOCITY), settings->momentum),
                          direction));
    keel_tensor *moved = keel_sub(weight, keel_mul(direction, update->group->rate));
    next[WEIGHT] = keel_scope_escape(scope, keel_unless_skipped(update, weight, moved));
    for (int index = MEAN_SQUARE; index <= VELOCITY; index++) {
        keel_tensor *held = next[index];
        next[index] = keel_own(held);
        keel_release(held);
    }
}

static void commit(const keel_update *update) {
    keel_slot *slot = update->slot;
    keel_copy(update->parameter, slot->next[WEIGHT]);
    for (int index = MEAN_SQUARE; index <= VELOCITY; index++)
        if (slot->next[index])
            keel_copy(slot->state[index], slot->next[index]);
}

keel_optimizer *keel_rmsprop(keel_module *module, const keel_rmsprop_options *options) {
    static const keel_rule rule = {
        "rmsprop", compute, commit, {{"square_avg"}, {"momentum_buffer"}}};
    keel_context *context = keel_usable_module(module);
    keel_rmsprop_options settings = default_options;
    if (!context ||
        !keel_options_read(&context->error, "keel_rmsprop_options", &settings, sizeof settings,
                           options) ||
        !keel_check_setting(context, rule.name, "alpha", settings.alpha, 0, 1) ||
        !keel_check_setting(context, rule.name, "epsilon", settings.epsilon, 0, INFINITY) ||
        !keel_check_setting(context, rule.name, "momentum", settings.momentum, 0, INFINITY))
        return NULL;
    keel_optimizer *optimizer =
        keel_optimizer_new(module, &rule, settings.learning_rate, settings.weight_decay);
    if (optimizer)
        optimizer->settings.rmsprop = settings;
    return optimizer;
}
