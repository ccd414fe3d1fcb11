/* Building and running modules. */
#include "nn/module.h"

#include <keel/autograd.h>

#include <string.h>

static void clear_module(keel_object *object) {
    keel_module *module = (keel_module *)object;
    for (int64_t i = 0; i < module->members.count; i++) {
        keel_release(module->members.items[i].tensor);
        keel_object_release(module->members.items[i].child);
    }
    keel_free(&object->context->memory, module->members.items);
    keel_free(&object->context->memory, module->parameters.items);
    keel_vocabulary_free(&object->context->memory, &module->member_names);
}

keel_module *keel_module_new(keel_context *context, keel_forward_function forward,
                             size_t state_size) {
    size_t size = state_size < SIZE_MAX / 2 ? sizeof(keel_module) + state_size : SIZE_MAX;
    keel_module *module =
        keel_usable(context) ? keel_object_new(context, size, clear_module) : NULL;
    if (module) {
        module->forward = forward;
        module->training = true;
    }
    return module;
}

void *keel_module_state(keel_module *module) {
    return module ? module->state : NULL;
}

keel_context *keel_module_context(const keel_module *module) {
    return module ? module->object.context : NULL;
}

void keel_module_free(keel_module *module) {
    keel_object_disown(module);
}

bool keel_set_skip_init(keel_context *context, bool skip) {
    if (!context)
        return false;
    bool skipped = context->skips_init;
    if (context->tracing)
        keel_check_not_tracing(context, "set_skip_init", "Build the model before the step.");
    else
        context->skips_init = skip;
    return skipped;
}

static void note_edit(keel_module *module) {
    module->object.context->revision++;
    module->edited_at = ++module->object.context->clock;
}

/* The member of that name, new and empty if there was none. */
static keel_member *claim_member(keel_context *context, const char *call, keel_module *module,
                                 const char *name, const keel_context *owner) {
    if (!name || !*name || strchr(name, '.'))
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                         "%s: the name \"%s\" is empty or has a dot in it", call, name ? name : "");
    if (owner != context)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "%s: \"%s\" %s", call, name,
                         owner ? "belongs to another context" : "is NULL");
    name = keel_intern(&context->memory, &context->names, name);
    note_edit(module);
    keel_members *members = &module->members;
    int64_t index =
        name && KEEL_RESERVE(&context->memory, members, members->count + 1)
            ? keel_vocabulary_add(&context->memory, &module->member_names, keel_span_of(name))
            : -1;
    if (index == members->count)
        members->items[members->count++] = (keel_member){.name = name};
    return index < 0 ? NULL : &members->items[index];
}

static keel_tensor *name_tensor(const keel_module *module, const keel_member *member) {
    if (member->is_alias)
        return member->tensor;
    keel_context *context = module->object.context;
    const char *name = keel_intern_joined(&context->memory, &context->names,
                                          module->path ? module->path : "", '.', member->name);
    keel_held_for(member->tensor, KEEL_FOR_PARAMETER, module->path ? module->path : "");
    return name ? keel_named(member->tensor, name) : NULL;
}

static keel_tensor *add_tensor(const char *call, keel_module *module, keel_member added) {
    keel_tensor *value = added.tensor;
    keel_context *context = keel_check_module(call, module, keel_tensor_context(value));
    if (!keel_check_not_tracing(context, call, "Build the model before the step."))
        return NULL;
    if (!value)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "%s: the tensor is NULL", call);
    keel_storage *storage = value->view.storage;
    if (storage->read_only)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                         "%s: a keel_scalar is a constant; use keel_full", call);
    if (!storage->lacks_values && !keel_check_computed(context, call, storage))
        return NULL;
    if (added.is_parameter && !keel_is_contiguous(value))
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                         "%s: a parameter must be row-major; use keel_contiguous", call);
    if (added.is_parameter && !keel_set_requires_grad(value, true))
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "%s: the tensor cannot require a gradient",
                         call);
    keel_member *member =
        claim_member(context, call, module, added.name, keel_tensor_context(value));
    if (!member)
        return NULL;
    if (member->child)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "%s: \"%s\" is already the name of a child",
                         call, added.name);
    keel_replace(&member->tensor, value);
    member->is_parameter = added.is_parameter;
    member->is_alias = added.is_alias;
    member->format = NULL;
    storage->is_parameter |= added.is_parameter;
    return name_tensor(module, member);
}

keel_tensor *keel_add_parameter(keel_module *module, const char *name, keel_tensor *value) {
    return add_tensor("add_parameter", module,
                      (keel_member){.name = name, .tensor = value, .is_parameter = true});
}

keel_tensor *keel_add_buffer(keel_module *module, const char *name, keel_tensor *value) {
    return add_tensor("add_buffer", module, (keel_member){.name = name, .tensor = value});
}

keel_tensor *keel_add_alias(keel_module *module, const char *name, keel_tensor *parameter) {
    return add_tensor(
        "add_alias", module,
        (keel_member){.name = name, .tensor = parameter, .is_parameter = true, .is_alias = true});
}

static bool contains(const keel_module *tree, const keel_module *module) {
    for (int64_t i = 0; tree && tree != module && i < tree->members.count; i++)
        if (contains(tree->members.items[i].child, module))
            return true;
    return tree == module;
}

/* A module with several parents takes its path from the last. */
static bool set_path(keel_module *module, const char *parent_path, const char *name) {
    keel_context *context = module->object.context;
    module->path = keel_intern_joined(&context->memory, &context->names,
                                      parent_path ? parent_path : "", '.', name);
    for (int64_t i = 0; i < module->members.count && keel_usable(context); i++) {
        const keel_member *member = &module->members.items[i];
        if (member->child)
            set_path(member->child, module->path, member->name);
        else
            name_tensor(module, member);
    }
    return keel_usable(context);
}

keel_module *keel_add_module(keel_module *module, const char *name, keel_module *child) {
    keel_context *context = keel_check_module("add_module", module, keel_module_context(child));
    if (!context)
        return NULL;
    if (contains(child, module))
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT,
                         "add_module: a module cannot contain itself");
    keel_member *member =
        claim_member(context, "add_module", module, name, keel_module_context(child));
    if (!member)
        return NULL;
    if (member->child || member->tensor)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "add_module: the name \"%s\" is taken",
                         name);
    member->child = keel_object_take(child);
    return set_path(child, module->path, member->name) ? child : NULL;
}

static keel_tensor *run(const char *call, keel_module *module, keel_block_function function,
                        int count, keel_tensor *const *inputs) {
    keel_tensor *input = count > 0 && inputs ? inputs[0] : NULL;
    keel_context *context = keel_check_module(call, module, keel_tensor_context(input));
    if (!context)
        return NULL;
    if (!input || !function)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "%s: %s", call,
                         input ? "the module has no forward function" : "the input is NULL");
    const char *outer_path = context->origin.module;
    if (module->path)
        context->origin.module = module->path;
    keel_scope scope = keel_scope_begin(context);
    keel_device *device =
        keel_work_on(context, input->context == context ? keel_device_of(input) : context->device);
    keel_tensor *output = keel_usable(context) ? function(module, count, inputs) : NULL;
    context->device = device;
    if (!output)
        keel_raise(context, KEEL_ERROR_ARGUMENT, "%s: the module's function returned NULL", call);
    context->origin.module = outer_path;
    return keel_scope_escape(scope, output);
}

static keel_tensor *call_own_function(keel_module *module, int count, keel_tensor *const *inputs) {
    return module->forward(module, inputs[0]);
}

keel_tensor *keel_forward(keel_module *module, keel_tensor *input) {
    return run("forward", module, module && module->forward ? call_own_function : NULL, 1, &input);
}

keel_tensor *keel_forward_with(keel_module *module, keel_block_function function, int count,
                               keel_tensor *const *inputs) {
    if (module && (!function || count < 1))
        return KEEL_FAIL(module->object.context, KEEL_ERROR_ARGUMENT,
                         "forward_with: needs a function, and one input or more");
    return run("forward_with", module, function, count, inputs);
}

static void change_mode(keel_module *module, bool training, int suspensions) {
    bool was = keel_is_training(module);
    module->training = training;
    module->suspensions = suspensions;
    if (keel_is_training(module) != was)
        keel_toggle_switch(module->object.context, module);
}

/* What the replacement wraps keeps its own modes. */
static void inherit_mode(keel_module *module, const keel_module *old) {
    if (!module || module == old)
        return;
    change_mode(module, old->training, module->suspensions);
    module->is_paused = old->is_paused;
    for (int64_t i = 0; i < module->members.count; i++)
        inherit_mode(module->members.items[i].child, old);
}

void keel_put_child(keel_module *parent, keel_member *member, keel_module *replacement) {
    keel_module *old = member->child;
    inherit_mode(replacement, old);
    member->child = keel_object_take(replacement);
    note_edit(parent);
    parent->object.context->replacements++;
    if (old->object.references == 1) {
        old->path = NULL;
        keel_object_give_back(old);
    } else {
        keel_object_release(old);
    }
}

void keel_put_tensor(keel_module *owner, keel_member *member, keel_tensor *values) {
    const keel_storage *old = member->tensor->view.storage;
    keel_held_for(keel_named(values, old->name), old->purpose, old->module);
    values->view.storage->is_parameter = member->is_parameter;
    keel_replace(&member->tensor, values);
    member->is_alias = false;
    note_edit(owner);
}

keel_module *keel_replace_module(keel_module *module, const char *path, keel_module *replacement) {
    const char *call = "replace_module";
    keel_context *context = keel_check_module(call, module, keel_module_context(replacement));
    if (!keel_check_not_tracing(context, call, "Change the model between steps.") ||
        !keel_find_module(module, path))
        return NULL;
    keel_module *parent;
    keel_member *member = keel_find_member(module, path, &parent);
    keel_module *old = member->child;
    /* A parent runs a module with no forward function by a function of its own choice, which would
     * take the replacement's state for the old one's. */
    const char *mistake = keel_module_context(replacement) != context
                              ? "the replacement is NULL, or belongs to another context"
                          : !old->forward || !replacement->forward
                              ? "it and the replacement need a forward function"
                          : contains(replacement, parent) ? "a module cannot contain itself"
                                                          : NULL;
    if (mistake)
        return KEEL_FAIL(context, KEEL_ERROR_ARGUMENT, "%s: \"%s\": %s", call, path, mistake);
    if (!set_path(replacement, parent->path, member->name))
        return NULL;
    keel_put_child(parent, member, replacement);
    return old;
}

static void set_modes(keel_module *module, bool training, bool keeps_pauses) {
    if (!module)
        return;
    change_mode(module, training, module->suspensions);
    module->is_paused &= keeps_pauses;
    for (int64_t i = 0; i < module->members.count; i++)
        set_modes(module->members.items[i].child, training, keeps_pauses);
}

/* Telling a whole model that is paused to evaluate asks for nothing new. */
void keel_set_training(keel_module *module, bool training) {
    set_modes(module, training, module && !module->path && !training);
}

static void note_pauses(keel_module *module) {
    if (!module)
        return;
    module->is_paused = module->training;
    for (int64_t i = 0; i < module->members.count; i++)
        note_pauses(module->members.items[i].child);
}

/* It takes two passes, since a child with several parents is met more than once. */
void keel_pause_training(keel_module *module) {
    note_pauses(module);
    set_modes(module, false, true);
}

static void end_pauses(keel_module *module) {
    if (!module)
        return;
    change_mode(module, module->training || module->is_paused, module->suspensions);
    module->is_paused = false;
    for (int64_t i = 0; i < module->members.count; i++)
        end_pauses(module->members.items[i].child);
}

void keel_resume_training(keel_module *module) {
    if (module->is_paused)
        end_pauses(module);
    else
        keel_set_training(module, true);
}

void keel_suspend_training(keel_module *module, bool suspended) {
    if (!module)
        return;
    change_mode(module, module->training,
                (int)keel_larger(module->suspensions + (suspended ? 1 : -1), 0));
    for (int64_t i = 0; i < module->members.count; i++)
        keel_suspend_training(module->members.items[i].child, suspended);
}

bool keel_any_training(const keel_module *module) {
    for (int64_t i = 0; !module->training && i < module->members.count; i++)
        if (module->members.items[i].child && keel_any_training(module->members.items[i].child))
            return true;
    return module->training;
}

bool keel_is_training(const keel_module *module) {
    return module && module->training && module->suspensions == 0;
}
