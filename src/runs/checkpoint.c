/* Registering state in a checkpoint. */
#include "runs/checkpoint.h"

#include "loaders/loader.h"

static void clear_checkpoint(keel_object *object) {
    keel_checkpoint *checkpoint = (keel_checkpoint *)object;
    for (int64_t i = 0; i < checkpoint->holdings.count; i++) {
        const keel_holding *holding = &checkpoint->holdings.items[i];
        keel_object_release(holding->module);
        keel_object_release(holding->optimizer);
        keel_object_release(holding->loader);
        keel_release(holding->tensor);
    }
    keel_free(&object->context->memory, checkpoint->holdings.items);
    json_decref(checkpoint->facts);
}

keel_checkpoint *keel_checkpoint_new(keel_context *context) {
    keel_checkpoint *checkpoint =
        keel_usable(context) ? keel_object_new(context, sizeof *checkpoint, clear_checkpoint)
                             : NULL;
    if (checkpoint)
        checkpoint->facts = json_object();
    return checkpoint;
}

void keel_checkpoint_free(keel_checkpoint *checkpoint) {
    keel_object_disown(checkpoint);
}

static keel_context *usable_context(const keel_checkpoint *checkpoint) {
    return checkpoint && keel_usable(checkpoint->object.context) ? checkpoint->object.context
                                                                 : NULL;
}

static bool add(keel_checkpoint *checkpoint, const char *owner, keel_holding holding,
                const keel_context *its_context) {
    keel_context *context = usable_context(checkpoint);
    if (!context)
        return false;
    if (!holding.name || !*holding.name || strchr(holding.name, '/'))
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                           "checkpoint: the name \"%s\" is empty or has a slash in it",
                           holding.name ? holding.name : "");
    if (its_context != context)
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT, "checkpoint: \"%s\" %s", holding.name,
                           its_context ? "belongs to another context" : "is NULL");
    holding.name = keel_intern_joined(&context->memory, &context->names, owner, '/', holding.name);
    for (int64_t i = 0; holding.name && i < checkpoint->holdings.count; i++)
        if (checkpoint->holdings.items[i].name == holding.name)
            return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT, "checkpoint: the name \"%s\" is taken",
                               holding.name);
    if (!holding.name || !KEEL_PUSH(&context->memory, &checkpoint->holdings, holding))
        return false;
    keel_object_hold(holding.module);
    keel_object_hold(holding.optimizer);
    keel_object_hold(holding.loader);
    keel_hold(holding.tensor);
    return true;
}

bool keel_checkpoint_add_module(keel_checkpoint *checkpoint, const char *name,
                                keel_module *module) {
    return add(checkpoint, "", (keel_holding){name, .module = module}, keel_module_context(module));
}

void keel_checkpoint_omit_frozen(keel_checkpoint *checkpoint) {
    if (usable_context(checkpoint))
        checkpoint->omits_frozen = true;
}

bool keel_checkpoint_add_optimizer(keel_checkpoint *checkpoint, const char *name,
                                   keel_optimizer *optimizer) {
    return add(checkpoint, "", (keel_holding){name, .optimizer = optimizer},
               keel_usable_optimizer(optimizer));
}

bool keel_checkpoint_add_loader(keel_checkpoint *checkpoint, const char *name,
                                keel_loader *loader) {
    return add(checkpoint, "", (keel_holding){name, .loader = loader},
               loader ? loader->object.context : NULL);
}

bool keel_checkpoint_add_tensor(keel_checkpoint *checkpoint, const char *name,
                                keel_tensor *tensor) {
    if (tensor && (tensor->node || tensor->view.storage->read_only ||
                   keel_view_overlaps_itself(&tensor->view)))
        return KEEL_REFUSE(tensor->context, KEEL_ERROR_ARGUMENT,
                           "checkpoint: \"%s\" must be a tensor that keel_assign can write to",
                           name ? name : "");
    return add(checkpoint, "", (keel_holding){name, .tensor = tensor}, keel_tensor_context(tensor));
}

bool keel_checkpoint_add_field(keel_checkpoint *checkpoint, const char *owner, const char *name,
                               void *values, keel_dtype dtype, int64_t count) {
    keel_context *context = usable_context(checkpoint);
    keel_scope scope = keel_scope_begin(context);
    keel_tensor *tensor = keel_wrap(context, values, dtype, 1, &count, NULL, NULL, NULL);
    bool added = add(checkpoint, owner, (keel_holding){name, .tensor = tensor}, context);
    keel_scope_end(scope);
    return added;
}

bool keel_checkpoint_add_values(keel_checkpoint *checkpoint, const char *name, void *values,
                                keel_dtype dtype, int64_t count) {
    return keel_checkpoint_add_field(checkpoint, "", name, values, dtype, count);
}

bool keel_checkpoint_require(keel_checkpoint *checkpoint, const char *fact, const char *text) {
    keel_context *context = usable_context(checkpoint);
    if (!context || !fact || !text)
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                           "checkpoint_require: the fact or its text is NULL");
    if (strchr(fact, '/'))
        return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                           "checkpoint_require: the fact \"%s\" has a slash in its name", fact);
    json_t *earlier = json_object_get(checkpoint->facts, fact), *value = keel_json_string(text);
    if (!earlier || !value || json_equal(earlier, value))
        return keel_json_set(&context->error, checkpoint->facts, fact, value);
    json_decref(value);
    return KEEL_REFUSE(context, KEEL_ERROR_ARGUMENT,
                       "checkpoint_require: \"%s\" is %s already, and cannot also be %s", fact,
                       json_string_value(earlier), text);
}
