/* Adam and AdamW. At small batch their memory traffic rivals the matmuls, so they have a kernel. */
#include "base/options.h"
#include "nn/optimizer.h"

#include <math.h>

enum {
    FIRST_MOMENT,
    SECOND_MOMENT,
    STEP_COUNT
};

static const keel_adam_options adam_defaults = {
    .learning_rate = 1e-3, .beta1 = 0.9, .beta2 = 0.999, .epsilon = 1e-8};
static const keel_adamw_options adamw_defaults = {
    .learning_rate = 1e-3, .beta1 = 0.9, .beta2 = 0.999, .epsilon = 1e-8, .weight_decay = 0.01};

#define STATES                                                                                     \
    {                                                                                              \
        {"exp_avg"}, {"exp_avg_sq"}, {                                                             \
            "step", true                                                                           \
        }                                                                                          \
    }

void keel_adam_options_init(keel_adam_options *options, size_t size) {
    keel_options_init(options, size, &adam_defaults, sizeof adam_defaults);
}

void keel_adamw_options_init(keel_adamw_options *options, size_t size) {
    keel_options_init(options, size, &adamw_defaults, sizeof adamw_defaults);
}

static void make_state(const keel_update *update) {
    for (int index = FIRST_MOMENT; index <= STEP_COUNT; index++)
        keel_slot_state(update, index);
}

static void commit(const keel_update *update, double coupled_decay, double decoupled_decay) {
    static const keel_op op = {.name = "adam", .kernel = KEEL_KERNEL_ADAM};
    const keel_adam_options *settings = &update->optimizer->settings.adam;
    keel_tensor *const *state = update->slot->state;
    keel_adam_settings attributes = {.beta1 = settings->beta1,
                                     .beta2 = settings->beta2,
                                     .epsilon = settings->epsilon,
                                     .coupled_decay = coupled_decay,
                                     .decoupled_decay = decoupled_decay};
    KEEL_APPLY(update->parameter->context, &op,
               KEEL_INPUTS(update->slot->gradient, update->group->rate, update->gradient_factors[0],
                           update->gradient_factors[1], update->skip),
               KEEL_ATTRIBUTES(attributes),
               KEEL_IN_PLACE(update->parameter, state[FIRST_MOMENT], state[SECOND_MOMENT],
                             state[STEP_COUNT]));
}

static void commit_adam(const keel_update *update) {
    commit(update, update->group->weight_decay, 0);
}

static void commit_adamw(const keel_update *update) {
    commit(update, 0, update->group->weight_decay);
}

static keel_optimizer *new_adam(const keel_rule *rule, keel_module *module,
                                keel_adam_options settings) {
    keel_context *context = keel_module_context(module);
    if (!keel_check_setting(context, rule->name, "beta1", settings.beta1, 0, 1) ||
        !keel_check_setting(context, rule->name, "beta2", settings.beta2, 0, 1) ||
        !keel_check_setting(context, rule->name, "epsilon", settings.epsilon, 0, INFINITY))
        return NULL;
    keel_optimizer *optimizer =
        keel_optimizer_new(module, rule, settings.learning_rate, settings.weight_decay);
    if (optimizer)
        optimizer->settings.adam = settings;
    return optimizer;
}

keel_optimizer *keel_adam(keel_module *module, const keel_adam_options *options) {
    static const keel_rule rule = {"adam", make_state, commit_adam, STATES};
    keel_context *context = keel_usable_module(module);
    keel_adam_options settings = adam_defaults;
    if (!context || !keel_options_read(&context->error, "keel_adam_options", &settings,
                                       sizeof settings, options))
        return NULL;
    return new_adam(&rule, module, settings);
}

keel_optimizer *keel_adamw(keel_module *module, const keel_adamw_options *options) {
    static const keel_rule rule = {"adamw", make_state, commit_adamw, STATES};
    keel_context *context = keel_usable_module(module);
    keel_adamw_options given = adamw_defaults;
    if (!context ||
        !keel_options_read(&context->error, "keel_adamw_options", &given, sizeof given, options))
        return NULL;
    return new_adam(&rule, module,
                    (keel_adam_options){.learning_rate = given.learning_rate,
                                        .beta1 = given.beta1,
                                        .beta2 = given.beta2,
                                        .epsilon = given.epsilon,
                                        .weight_decay = given.weight_decay});
}
