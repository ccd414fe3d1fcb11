#include "tensor/object.h"

#include "tensor/context.h"

void *keel_object_new(keel_context *context, size_t size, void (*clear)(keel_object *object)) {
    keel_object *object = keel_allocate_zeroed(&context->memory, 1, size);
    if (!object)
        return NULL;
    *object = (keel_object){.context = context, .clear = clear, .references = 1};
    keel_object_give_back(object);
    return object;
}

void keel_object_give_back(void *object) {
    keel_object *self = object;
    self->next = self->context->objects;
    self->link = &self->context->objects;
    if (self->next)
        self->next->link = &self->next;
    self->context->objects = self;
}

void keel_object_hold(void *object) {
    if (object)
        ((keel_object *)object)->references++;
}

void keel_object_release(void *object) {
    keel_object *self = object;
    if (!self || --self->references > 0)
        return;
    if (self->clear)
        self->clear(self);
    keel_free(&self->context->memory, self);
}

void keel_object_disown(void *object) {
    keel_object *self = object;
    if (!self || !self->link)
        return;
    *self->link = self->next;
    if (self->next)
        self->next->link = self->link;
    self->link = NULL;
    keel_object_release(self);
}

void *keel_object_take(void *object) {
    keel_object_hold(object);
    keel_object_disown(object);
    return object;
}
