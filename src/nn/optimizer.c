/* Making an optimizer, and its settings. */
#include "nn/optimizer.h"

#include <math.h>

static void clear_optimizer(keel_object *object) {
    keel_optimizer *optimizer = (keel_optimizer *)object;
    keel_memory *memory = &object->context->memory;
    for (int64_t i = 0; i < optimizer->count; i++) {
        keel_release(optimizer->parameters[i]);
        keel_release(optimizer->slots[i].average);
        for (int state = 0; state < KEEL_SLOT_STATES; state++) {
            keel_release(optimizer->slots[i].state[state]);
            keel_release(optimizer->slots[i].gathered[state]);
        }
    }
    for (int64_t i = 0; i < optimizer->groups.count; i++)
        keel_release(optimizer->groups.items[i].base_rate);
    keel_release(optimizer->steps);
    keel_release(optimizer->data_parallel.rows);
    keel_release(optimizer->data_parallel.count);
    keel_release(optimizer->data_parallel.consent);
    keel_scaler_clear(&optimizer->scaler);
    keel_free(memory, optimizer->parameters);
    keel_free(memory, optimizer->slots);
    keel_free(memory, optimizer->names.items);
    keel_free(memory, optimizer->groups.items);
}

bool keel_check_setting(keel_context *context, const char *call, const char *setting, double value,
                        double low, double high) {
    return (value >= low && value < high) ||
           KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT, "%s: the %s %g is not in [%g, %g)", call,
                       setting, value, low, high);
}

static bool push_group(keel_optimizer *optimizer, double learning_rate, double weight_decay) {
    keel_context *context = optimizer->object.context;
    const char *call = optimizer->rule->name;
    if (!keel_check_not_tracing(context, call, "Set up the optimizer before the step.") ||
        !keel_check_setting(context, call, "learning rate", learning_rate, 0, INFINITY) ||
        !keel_check_setting(context, call, "weight decay", weight_decay, 0, INFINITY))
        return false;
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *rate = keel_named(
        keel_filled(optimizer->steps, KEEL_F32, &(keel_shape){0}, learning_rate), "learning rate");
    if (rate &&
        KEEL_PUSH(&context->memory, &optimizer->groups, (keel_group){rate, weight_decay, NULL}))
        keel_hold(rate);
    keel_scope_end(scope);
    return keel_usable(context);
}

static void take_parameters(keel_optimizer *optimizer, const keel_members *parameters) {
    keel_memory *memory = &optimizer->object.context->memory;
    optimizer->parameters =
        keel_allocate_zeroed(memory, (size_t)parameters->count, sizeof(keel_tensor *));
    optimizer->slots = keel_allocate_zeroed(memory, (size_t)parameters->count, sizeof(keel_slot));
    if (!optimizer->parameters || !optimizer->slots)
        return;
    optimizer->count = parameters->count;
    for (int64_t i = 0; i < parameters->count; i++) {
        optimizer->parameters[i] = keel_hold(parameters->items[i].tensor);
        optimizer->slots[i].name = parameters->items[i].name;
    }
}

keel_optimizer *keel_optimizer_new(keel_module *module, const keel_rule *rule, double learning_rate,
                                   double weight_decay) {
    const keel_members *parameters = keel_module_parameters(module);
    if (!parameters)
        return NULL;
    keel_context *context = module->object.context;
    if (parameters->count == 0)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "%s: the module has no parameters",
                         rule->name);
    keel_optimizer *optimizer = keel_object_new(context, sizeof *optimizer, clear_optimizer);
    if (!optimizer)
        return NULL;
    optimizer->rule = rule;
    take_parameters(optimizer, parameters);
    keel_list_members(module, &optimizer->names);
    keel_scope scope = keel_scope_begin(context);
    keel_device *device = keel_work_on(context, keel_device_of(parameters->items[0].tensor));
    optimizer->steps =
        keel_hold(keel_named(keel_zeros(context, KEEL_I64, KEEL_SCALAR_SHAPE), "steps"));
    keel_scaler_start(&optimizer->scaler, context);
    context->device = device;
    keel_scope_end(scope);
    if (push_group(optimizer, learning_rate, weight_decay))
        return optimizer;
    keel_optimizer_free(optimizer);
    return NULL;
}

void keel_optimizer_free(keel_optimizer *optimizer) {
    keel_object_disown(optimizer);
}

keel_tensor *keel_slot_state(const keel_update *update, int index) {
    const char *name = update->optimizer->rule->states[index].name;
    bool is_count = update->optimizer->rule->states[index].is_count;
    keel_dtype dtype = is_count ? KEEL_I64 : keel_compute_dtype(update->parameter->view.dtype);
    const keel_shape *shape = is_count ? &(keel_shape){0} : &update->parameter->view.shape;
    keel_tensor **state = &update->slot->state[index];
    keel_context *context = update->parameter->context;
    if (!*state) {
        struct keel_graph *tracing = keel_pause_tracing(context);
        name = keel_intern_joined(&context->memory, &context->names, update->slot->name, ':', name);
        *state = keel_hold(keel_named(keel_filled(update->parameter, dtype, shape, 0), name));
        keel_held_for(*state, KEEL_FOR_OPTIMIZER, update->slot->name);
        context->tracing = tracing;
        /* It outlasts the step that makes it, so that step's journals must keep it too. */
        if (*state)
            (*state)->view.storage->made_at = 0;
    }
    if (*state && (*state)->view.dtype != dtype)
        return KEEL_FAIL(
            context, KEEL_ERROR_DTYPE,
            "%s: \"%s\" has changed its dtype since the first step; make a new optimizer",
            update->optimizer->rule->name, update->slot->name);
    return *state;
}

/* Marks the parameters with a name that matches, and returns whether there is one. */
static bool mark_matches(const keel_optimizer *optimizer, const char *pattern, uint64_t mark) {
    bool matched = false;
    for (int64_t i = 0; pattern && i < optimizer->names.count; i++) {
        const keel_member *member = &optimizer->names.items[i];
        if (member->is_parameter && keel_pattern_matches(pattern, member->name)) {
            member->tensor->mark = mark;
            matched = true;
        }
    }
    return matched;
}

int keel_optimizer_add_group(keel_optimizer *optimizer, const char *pattern, double learning_rate,
                             double weight_decay) {
    keel_context *context = keel_usable_optimizer(optimizer);
    if (!context)
        return 0;
    uint64_t mark = ++context->clock;
    if (!mark_matches(optimizer, pattern, mark))
        return keel_refuse_pattern(context, "add_group", &optimizer->names, pattern);
    if (!push_group(optimizer, learning_rate, weight_decay))
        return 0;
    context->settings_revision++;
    int group = (int)optimizer->groups.count - 1;
    for (int64_t i = 0; i < optimizer->count; i++)
        if (optimizer->parameters[i]->mark == mark)
            optimizer->slots[i].group = group;
    return group;
}

static keel_tensor *base_rate(const char *call, const keel_optimizer *optimizer, int group) {
    keel_context *context = keel_usable_optimizer(optimizer);
    if (context && (group < 0 || group >= optimizer->groups.count))
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                         "%s: group %d is out of range; the optimizer has groups 0 to %" PRId64,
                         call, group, optimizer->groups.count - 1);
    return context ? optimizer->groups.items[group].base_rate : NULL;
}

void keel_optimizer_set_learning_rate(keel_optimizer *optimizer, int group, double learning_rate) {
    const char *call = "set_learning_rate";
    keel_tensor *rate = base_rate(call, optimizer, group);
    if (!rate ||
        !keel_check_setting(rate->context, call, "learning rate", learning_rate, 0, INFINITY))
        return;
    keel_scope scope = keel_scope_begin(rate->context);
    keel_copy(rate, keel_literal(rate->context, learning_rate));
    keel_scope_end(scope);
}

double keel_optimizer_learning_rate(keel_optimizer *optimizer, int group) {
    keel_tensor *rate = base_rate("learning_rate", optimizer, group);
    if (!rate)
        return NAN;
    keel_scope scope = keel_scope_begin(rate->context);
    keel_tensor *factor = keel_schedule_factor(optimizer);
    double value = keel_item(factor ? keel_mul(rate, factor) : rate);
    keel_scope_end(scope);
    return value;
}

void keel_optimizer_set_clip_norm(keel_optimizer *optimizer, double max_norm) {
    keel_context *context = keel_usable_optimizer(optimizer);
    if (context && keel_check_setting(context, "set_clip_norm", "norm", max_norm, 0, INFINITY)) {
        context->settings_revision += optimizer->clip_norm != max_norm;
        optimizer->clip_norm = max_norm;
    }
}

keel_tensor *keel_decayed_gradient(const keel_update *update, keel_tensor *weight) {
    keel_tensor *gradient = keel_cast(update->slot->gradient, keel_tensor_dtype(weight));
    for (int i = 0; i < KEEL_COUNT(update->gradient_factors); i++)
        if (update->gradient_factors[i])
            gradient = keel_mul(gradient, update->gradient_factors[i]);
    double decay = update->group->weight_decay;
    return decay > 0 ? keel_add(gradient, keel_mul_scalar(weight, decay)) : gradient;
}

keel_tensor *keel_unless_skipped(const keel_update *update, keel_tensor *old, keel_tensor *next) {
    return update->skip ? keel_where(update->skip, old, next) : next;
}
