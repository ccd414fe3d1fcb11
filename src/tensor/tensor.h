/* The inside of a tensor, and the checks that calls make on their arguments. */
#ifndef KEEL_TENSOR_TENSOR_H
#define KEEL_TENSOR_TENSOR_H

#include "base/integer.h"
#include "tensor/context.h"
#include "tensor/storage.h"

#include <keel/tensor.h>

#include <inttypes.h>

enum {
    KEEL_UNSCALED = 1,
    KEEL_SCALED = 2
};

struct keel_tensor {
    keel_context *context;
    keel_view view;
    int64_t references;
    int64_t retains; /* calls of keel_retain; together they hold one reference */
    keel_tensor *next_retained, **retained_link;

    /* A C number. Element-wise ops take `literal`, an integer if the dtype is i64, and never look
     * at the storage, so those that keel makes for itself have none. */
    bool is_literal;
    keel_constant literal;

    bool requires_grad;
    struct keel_node *node;  /* the recorded op that made it; NULL for a leaf */
    int output;              /* which of that op's results it is */
    keel_tensor *gradient;   /* what a leaf has collected */
    unsigned gradient_kinds; /* of what went into it: KEEL_SCALED, KEEL_UNSCALED, or both */
    keel_tensor *kept;       /* where plans keep its gradient between runs; or NULL */
    uint64_t made_at;        /* the context's clock */
    uint64_t traced_by;      /* the last trace that listed the leaf */
    keel_tensor *incoming;   /* what the running backward pass has found for a leaf */
    /* The node that will give a leaf its last share in a watched backward pass, until it has. */
    const struct keel_node *last_user;
    uint64_t mark; /* the clock at the last walk, such as a backward pass, that listed it */
};

/* Each returns a tensor that the innermost scope owns, or NULL. The first has row-major storage of
 * its own, with no values yet. */
keel_tensor *keel_tensor_new(keel_context *context, keel_device *device, keel_dtype dtype,
                             const keel_shape *shape);
keel_tensor *keel_tensor_over(keel_context *context, const keel_view *view);
keel_tensor *keel_own(keel_tensor *tensor);

/* The first tensor over new storage, whose one reference it takes over even if it fails. */
keel_tensor *keel_tensor_adopt(keel_context *context, const keel_view *view);

/* References of keel's own. All accept NULL. keel_replace makes `*slot` hold another tensor. */
static inline keel_tensor *keel_hold(keel_tensor *tensor) {
    if (tensor)
        tensor->references++;
    return tensor;
}

void keel_release(keel_tensor *tensor);
void keel_replace(keel_tensor **slot, keel_tensor *tensor);

/* Gives the tensor's storage a name that lives as long as the context, and returns the tensor. */
keel_tensor *keel_named(keel_tensor *tensor, const char *name);

/* Says what its storage is held for, and returns the tensor. */
keel_tensor *keel_held_for(keel_tensor *tensor, keel_purpose purpose, const char *module);

/* Whether it is contiguous, and no other reference leads to its memory. */
bool keel_stands_alone(const keel_tensor *tensor);

/* Between a contiguous tensor and host memory of its dtype. Reading waits for the device. */
void keel_tensor_read(const keel_tensor *tensor, void *destination);
void keel_tensor_write(keel_tensor *tensor, const void *data);

static inline keel_device *keel_device_of(const keel_tensor *tensor) {
    return tensor->view.storage ? tensor->view.storage->device : tensor->context->device;
}

static inline double keel_literal_value(const keel_tensor *literal) {
    return literal->view.dtype == KEEL_I64 ? (double)literal->literal.integer
                                           : literal->literal.real;
}

/* The start of every op: the tensors' context, or NULL if an error stands, or one of them is NULL,
 * or they differ in context or device. */
keel_context *keel_check_tensors(const char *op, int count, keel_tensor *const *tensors);

#define KEEL_TENSORS(...)                                                                          \
    (int)(sizeof((keel_tensor *const[]){__VA_ARGS__}) / sizeof(keel_tensor *)),                    \
        ((keel_tensor *const[]){__VA_ARGS__})

/* Each raises an error that names `op`, and returns false, unless the argument is sound. */
bool keel_check_dtype(keel_context *context, const char *op, keel_dtype dtype);
bool keel_check_float(const char *op, const keel_tensor *tensor);
bool keel_check_shape(keel_context *context, const char *op, const keel_shape *shape);
bool keel_check_same_shape(const char *op, const keel_tensor *a, const keel_tensor *b);

/* The same for a tensor whose values the host is about to read, which may be NULL. */
bool keel_check_readable(const char *op, keel_tensor *tensor);

/* Copies the user's sizes to `shape`. Only the rank is checked. */
bool keel_read_shape(keel_context *context, const char *op, int rank, const int64_t *sizes,
                     keel_shape *shape);

/* All the checks on the dtype and shape of a new tensor, and that no error stands. */
bool keel_check_layout(keel_context *context, const char *op, keel_dtype dtype, int rank,
                       const int64_t *sizes, keel_shape *shape);

/* The axis counted from 0, or -1 after an error. `extra` is 1 for an axis about to be added. */
int keel_check_axis(const char *op, const keel_tensor *tensor, int64_t axis, int extra);

#endif
