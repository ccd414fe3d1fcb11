/* Long-lived objects, such as modules: counted, and owned by their context unless freed early. */
#ifndef KEEL_TENSOR_OBJECT_H
#define KEEL_TENSOR_OBJECT_H

#include "base/memory.h"

/* A context's memory, whose error is the context's. */
KEEL_PRIVATE_API keel_memory *keel_context_memory(keel_context *context);

/* The first member of each such object. */
typedef struct keel_object {
    keel_context *context;
    void (*clear)(struct keel_object *object); /* releases what the object holds; or NULL */
    int64_t references;
    struct keel_object *next, **link; /* its place in the context's list; no link once disowned */
} keel_object;

/* `size` zeroed bytes that start with a keel_object, whose one reference is the context's. */
KEEL_PRIVATE_API void *keel_object_new(keel_context *context, size_t size,
                                       void (*clear)(keel_object *object));

/* These take any struct that starts with a keel_object, or NULL. */
KEEL_PRIVATE_API void keel_object_hold(void *object);
KEEL_PRIVATE_API void keel_object_release(void *object);

/* Drops the context's reference, if it still has one. */
KEEL_PRIVATE_API void keel_object_disown(void *object);

/* Makes the context's reference to a new object the caller's, and returns the object. */
void *keel_object_take(void *object);

/* Makes the caller's reference the context's, which must have none. */
void keel_object_give_back(void *object);

#endif
