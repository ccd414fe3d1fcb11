/* Storage: counted bytes on a device, shared by all the views of them. */
#ifndef KEEL_TENSOR_STORAGE_H
#define KEEL_TENSOR_STORAGE_H

#include "tensor/device.h"

typedef struct keel_storage {
    keel_device *device;
    keel_buffer *buffer;
    size_t offset, bytes;
    int64_t references;
    uint64_t version; /* the context's clock at the last write; no two writes share one */
    bool wrapped;     /* the buffer is the user's */
    bool read_only;   /* it holds a C number */
    bool recorded;    /* it holds a result that a gradient flows through */
    void (*release)(void *user);
    void *user;
} keel_storage;

/* Each returns storage with one reference. */
keel_storage *keel_storage_new(keel_context *context, keel_device *device, size_t bytes);
keel_storage *keel_storage_wrap(keel_context *context, void *data, size_t bytes);

/* Both accept NULL. */
void keel_storage_hold(keel_storage *storage);
void keel_storage_release(keel_context *context, keel_storage *storage);

void keel_storage_mark_written(keel_context *context, keel_storage *storage);

#endif
