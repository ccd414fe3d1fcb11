/* Storage: counted bytes on a device, shared by all the views of them. */
#ifndef KEEL_TENSOR_STORAGE_H
#define KEEL_TENSOR_STORAGE_H

#include "base/array.h"
#include "tensor/device.h"

/* What memory is held for. */
typedef enum keel_purpose {
    KEEL_FOR_DATA,
    KEEL_FOR_ACTIVATION,
    KEEL_FOR_GRADIENT,
    KEEL_FOR_OPTIMIZER,
    KEEL_FOR_PARAMETER,
    KEEL_FOR_WORKSPACE,
    KEEL_FOR_CACHE
} keel_purpose;

static inline keel_purpose keel_purpose_in(keel_pass pass) {
    return pass == KEEL_PASS_FORWARD    ? KEEL_FOR_ACTIVATION
           : pass == KEEL_PASS_BACKWARD ? KEEL_FOR_GRADIENT
                                        : KEEL_FOR_OPTIMIZER;
}

/* Bytes with one purpose. */
typedef struct keel_portion {
    keel_purpose purpose;
    const char *module, *name; /* the second may be NULL */
    int64_t bytes;
} keel_portion;

typedef KEEL_ARRAY(keel_portion) keel_portions;

typedef struct keel_storage {
    keel_device *device;
    keel_buffer *buffer; /* NULL for what a trace has made, and if it lacks values */
    size_t offset, bytes;
    int64_t references;
    uint64_t version;  /* the context's clock at the last write; no two writes share one */
    bool wrapped;      /* the buffer is the user's */
    int loans;         /* through DLPack, whose borrowers may write */
    bool read_only;    /* it holds a C number */
    bool recorded;     /* it holds a result that a gradient flows through */
    bool lacks_values; /* it was made under keel_set_skip_init */
    void (*release)(void *user);
    void *user;
    struct keel_storage *stands_for; /* while a step is traced, the caller's input; else NULL */

    /* For reports and drawings. */
    const char *name; /* or NULL */
    keel_shape shape; /* of the tensor that it was made for */
    keel_purpose purpose;
    const char *module;
    const keel_portions *portions;     /* of an arena, at its fullest; or NULL */
    struct keel_storage *next, **link; /* in the context's list */
    bool is_parameter, measured;
    double first_magnitude; /* the largest, when it was measured before its first update */

    uint64_t made_at, traced_by, inspected_by, saved_by; /* times of the context's clock */
    int64_t value_index, finding;                        /* in that trace, and that inspection */
    struct keel_packing *packings;
} keel_storage;

static inline keel_storage *keel_actual(keel_storage *storage) {
    return storage->stands_for ? storage->stands_for : storage;
}

/* Whether others can write to its memory without keel's knowing, or have storage over it too. */
static inline bool keel_is_shared(const keel_storage *storage) {
    return storage->wrapped || storage->loans > 0;
}

/* Whether two storages may be the same memory. */
bool keel_storages_overlap(keel_storage *a, keel_storage *b);

/* Each returns storage with one reference. */
keel_storage *keel_storage_new(keel_context *context, keel_device *device, size_t bytes);
keel_storage *keel_storage_wrap(keel_context *context, void *data, size_t bytes);

/* The same as the first, for a plan's own use. */
keel_storage *keel_workspace_new(keel_context *context, keel_device *device, size_t bytes,
                                 const char *name);

/* Both accept NULL. */
static inline void keel_storage_hold(keel_storage *storage) {
    if (storage)
        storage->references++;
}

void keel_storage_release(keel_context *context, keel_storage *storage);

void keel_storage_mark_written(keel_context *context, keel_storage *storage);

/* Raises an error unless the storage has values, which that of a trace does not. */
bool keel_check_computed(keel_context *context, const char *op, const keel_storage *storage);

#endif
