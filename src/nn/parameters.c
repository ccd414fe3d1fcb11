/* A module tree's members by their full names. */
#include "autograd/leaf.h"
#include "base/number.h"
#include "devices/registry.h"
#include "nn/module.h"

#include <keel/autograd.h>
#include <keel/create.h>
#include <keel/device.h>

#include <string.h>

enum {
    MOST_NAMES_SHOWN = 4
};

static bool list_under(keel_module *module, const char *prefix, keel_members *list) {
    keel_context *context = module->object.context;
    for (int64_t i = 0; i < module->members.count; i++) {
        keel_member member = module->members.items[i];
        member.name =
            keel_intern_joined(&context->memory, &context->names, prefix, '.', member.name);
        if (!member.name || !KEEL_PUSH(&context->memory, list, member) ||
            (member.child && !list_under(member.child, member.name, list)))
            return false;
    }
    return true;
}

bool keel_list_members(keel_module *module, keel_members *list) {
    return keel_usable_module(module) && list_under(module, "", list);
}

const keel_members *keel_module_parameters(keel_module *module) {
    keel_context *context = keel_usable_module(module);
    if (!context)
        return NULL;
    keel_members *list = &module->parameters;
    if (module->listed_at == context->revision)
        return list;
    list->count = 0;
    if (!keel_list_members(module, list))
        return NULL;
    uint64_t walk = ++context->clock;
    int64_t kept = 0;
    for (int64_t i = 0; i < list->count; i++) {
        keel_member member = list->items[i];
        if (member.is_parameter && member.tensor->mark != walk) {
            member.tensor->mark = walk;
            list->items[kept++] = member;
        }
    }
    list->count = kept;
    module->listed_at = context->revision;
    return list;
}

int64_t keel_parameter_count(keel_module *module) {
    const keel_members *list = keel_module_parameters(module);
    return list ? list->count : 0;
}

static const keel_member *parameter_at(keel_module *module, int64_t index) {
    const keel_members *list = keel_module_parameters(module);
    if (list && (index < 0 || index >= list->count))
        return KEEL_FAIL(module->object.context, KEEL_ERROR_ARGUMENT,
                         "parameter %" PRId64 " is out of range for a module with %" PRId64, index,
                         list->count);
    return list ? &list->items[index] : NULL;
}

keel_tensor *keel_parameter_at(keel_module *module, int64_t index) {
    const keel_member *member = parameter_at(module, index);
    return member ? member->tensor : NULL;
}

const char *keel_parameter_name(keel_module *module, int64_t index) {
    const keel_member *member = parameter_at(module, index);
    return member ? member->name : NULL;
}

keel_member *keel_find_member(keel_module *module, const char *path, keel_module **owner) {
    size_t length = strcspn(path, ".");
    int64_t index =
        module ? keel_vocabulary_find(&module->member_names, (keel_span){path, length}) : -1;
    if (index < 0)
        return NULL;
    keel_member *member = &module->members.items[index];
    if (owner)
        *owner = module;
    return path[length] ? keel_find_member(member->child, path + length + 1, owner) : member;
}

void keel_visit_modules(keel_module *module, const char *pattern, keel_module_visitor visit,
                        void *user) {
    keel_context *context = keel_usable_module(module);
    if (!context || !pattern || !visit) {
        keel_raise(context, KEEL_ERROR_ARGUMENT,
                   "visit_modules: the pattern or the function is NULL");
        return;
    }
    keel_members list = {0};
    keel_list_members(module, &list);
    for (int64_t i = 0; i < list.count && keel_usable(context); i++) {
        /* The list's own pointer may be to a module that a visit has freed. */
        const char *path = list.items[i].name;
        const keel_member *member = keel_find_member(module, path, NULL);
        if (member && member->child && keel_pattern_matches(pattern, path))
            visit(module, path, member->child, user);
    }
    keel_free(&context->memory, list.items);
}

/* Versions are times of the context's clock, so any write raises their sum. */
uint64_t keel_module_version(const keel_module *module) {
    uint64_t sum = keel_mix_bits(module->edited_at);
    for (int64_t i = 0; i < module->members.count; i++) {
        const keel_member *member = &module->members.items[i];
        sum += member->child ? keel_module_version(member->child)
                             : member->tensor->view.storage->version;
    }
    return sum;
}

typedef enum member_kind {
    CHILDREN,
    TENSORS,
    PARAMETERS
} member_kind;

typedef struct name_list {
    char text[400];
} name_list;

/* The first few names of that kind, for an error. */
static name_list some_names(const keel_members *list, member_kind kind) {
    name_list names = {"none"};
    size_t length = 0;
    for (int64_t i = 0, shown = 0; i < list->count && shown <= MOST_NAMES_SHOWN; i++) {
        const keel_member *member = &list->items[i];
        if (kind == PARAMETERS ? !member->is_parameter
                               : (kind == CHILDREN) != (member->child != NULL))
            continue;
        if (shown == MOST_NAMES_SHOWN)
            keel_format(names.text + length, sizeof names.text - length, " and more");
        else
            keel_format(names.text + length, sizeof names.text - length, "%s\"%.80s\"",
                        shown ? ", " : "", member->name);
        length = strlen(names.text);
        shown++;
    }
    return names;
}

bool keel_refuse_pattern(keel_context *context, const char *call, const keel_members *list,
                         const char *pattern) {
    return KEEL_REFUSE(
        context, KEEL_ERROR_ARGUMENT,
        "%s: no parameter matches \"%s\". A pattern must match a whole name, and the module has %s",
        call, pattern ? pattern : "", some_names(list, PARAMETERS).text);
}

static keel_member find_or_fail(keel_module *module, const char *path, bool child) {
    keel_context *context = keel_usable_module(module);
    if (!context)
        return (keel_member){0};
    const keel_member *member = path ? keel_find_member(module, path, NULL) : NULL;
    if (member && child == (member->child != NULL))
        return *member;
    keel_members list = {0};
    keel_list_members(module, &list);
    keel_raise(context, KEEL_ERROR_ARGUMENT, "%s: the module has no %s \"%s\"; it has %s",
               child ? "find_module" : "find_tensor", child ? "child" : "parameter or buffer",
               path ? path : "", some_names(&list, child ? CHILDREN : TENSORS).text);
    keel_free(&context->memory, list.items);
    return (keel_member){0};
}

keel_tensor *keel_find_tensor(keel_module *module, const char *path) {
    return find_or_fail(module, path, false).tensor;
}

keel_module *keel_find_module(keel_module *module, const char *path) {
    return find_or_fail(module, path, true).child;
}

void keel_freeze(keel_module *module, const char *pattern, bool frozen) {
    keel_context *context = keel_usable_module(module);
    if (!context)
        return;
    /* Every name of a tied parameter counts, so this is the full list. */
    keel_members list = {0};
    bool listed = keel_list_members(module, &list), matched = false;
    for (int64_t i = 0; listed && pattern && i < list.count; i++) {
        const keel_member *member = &list.items[i];
        if ((member->is_parameter || (member->format && frozen)) &&
            keel_pattern_matches(pattern, member->name)) {
            keel_set_requires_grad(member->tensor, !frozen);
            matched = true;
        }
    }
    if (!matched)
        keel_refuse_pattern(context, "freeze", &list, pattern);
    keel_free(&context->memory, list.items);
}

void keel_take_values(keel_tensor *tensor, keel_tensor *copy) {
    if (!copy || copy->view.storage == tensor->view.storage)
        return;
    keel_view old = tensor->view;
    tensor->view = copy->view;
    copy->view = old;
    keel_held_for(keel_named(tensor, old.storage->name), old.storage->purpose, old.storage->module);
    tensor->view.storage->is_parameter = old.storage->is_parameter;
    keel_zero_grad(tensor);
    keel_replace(&tensor->kept, NULL);
    tensor->context->revision++;
}

void keel_materialize(keel_tensor *tensor, keel_tensor *values, keel_dtype dtype) {
    bool is_shared = values && !keel_stands_alone(values);
    keel_tensor *converted = keel_to_device(keel_cast(values, dtype), keel_tensor_device(tensor));
    keel_take_values(tensor, is_shared && converted == values ? keel_clone(values) : converted);
}

/* The tensor alone decides whether its copy has values. */
static void convert_tensor(keel_tensor *tensor, keel_dtype dtype, keel_device *device) {
    keel_context *context = tensor->context;
    bool lacks_values = tensor->view.storage->lacks_values;
    bool skipped_init = keel_set_skip_init(context, lacks_values);
    keel_scope scope = keel_scope_begin(context);
    keel_take_values(
        tensor, lacks_values ? keel_tensor_new(context, device, dtype, &tensor->view.shape)
                             : keel_to_device(keel_cast(keel_detach(tensor), dtype), device->name));
    keel_scope_end(scope);
    keel_set_skip_init(context, skipped_init);
}

/* Moves every tensor to the device if there is one, and else casts the floats. */
static void convert(keel_module *module, keel_dtype dtype, keel_device *device) {
    keel_context *context = module->object.context;
    keel_members list = {0};
    keel_list_members(module, &list);
    for (int64_t i = 0; i < list.count && keel_usable(context); i++) {
        keel_tensor *tensor = list.items[i].tensor;
        if (tensor && device)
            convert_tensor(tensor, tensor->view.dtype, device);
        else if (tensor && keel_is_float(tensor->view.dtype))
            convert_tensor(tensor, dtype, keel_device_of(tensor));
    }
    keel_free(&context->memory, list.items);
}

void keel_module_cast(keel_module *module, keel_dtype dtype) {
    keel_context *context = keel_usable_module(module);
    if (!keel_check_not_tracing(context, "module_cast", "Call it before the step.") ||
        !keel_check_dtype(context, "module_cast", dtype))
        return;
    if (!keel_is_float(dtype))
        keel_raise(context, KEEL_ERROR_DTYPE, "module_cast: needs a float dtype, not %s",
                   keel_dtype_name(dtype));
    convert(module, dtype, NULL);
}

void keel_module_to_device(keel_module *module, const char *device) {
    keel_context *context = keel_usable_module(module);
    if (!keel_check_not_tracing(context, "module_to_device", "Call it before the step."))
        return;
    keel_device *target = keel_find_device(context, device);
    if (target)
        convert(module, KEEL_F32, target);
}

static keel_tensor *first_weight(const keel_module *module) {
    keel_tensor *found = NULL;
    for (int64_t i = 0; !found && i < module->members.count; i++) {
        const keel_member *member = &module->members.items[i];
        found = member->child                            ? first_weight(member->child)
                : member->is_parameter || member->format ? member->tensor
                                                         : NULL;
    }
    return found;
}

const char *keel_module_device(keel_module *module) {
    keel_tensor *weight = keel_usable_module(module) ? first_weight(module) : NULL;
    return weight ? keel_tensor_device(weight) : keel_context_device(keel_module_context(module));
}
