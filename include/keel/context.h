/* The context, which owns devices, threads, memory, random state and the error; and scopes. */
#ifndef KEEL_CONTEXT_H
#define KEEL_CONTEXT_H

#include <keel/types.h>

KEEL_BEGIN_DECLARATIONS

typedef struct keel_context_options {
    uint32_t size, marker; /* set by the init function */
    /* Seeds every random fill, initial weight and dropout mask. Default 0. */
    uint64_t seed;
    /* CPU threads, the caller's included, up to 1024. The default, 0, takes one for each physical
     * core that the affinity mask and the cgroup quota allow. */
    int64_t threads;
    /* The default device. NULL means "cpu"; device.h has the other names. */
    const char *device;
    /* The CPU instruction set: "scalar", "avx2", "avx512", "avx512bf16" or "neon". NULL means the
     * KEEL_ISA environment variable, or without it the best that the processor has. */
    const char *isa;
    /* The source of host memory; both functions or neither. `allocate` returns NULL when it fails.
     * `alignment` is a power of two that divides `bytes`. keel calls them only from the thread that
     * is using the context, and keeps freed blocks for reuse. They do not serve JSON, the structs
     * that keel_to_dlpack lends, or what other libraries and drivers allocate. */
    void *(*allocate)(void *user, size_t bytes, size_t alignment);
    void (*release)(void *user, void *block, size_t bytes);
    void *allocator_user;
    /* Makes this one of several ranks; see ranks.h. The default threads are then its share of the
     * machine's cores, and a GPU named with no number is that of its local rank. */
    const keel_communicator *communicator;
} keel_context_options;

KEEL_API void keel_context_options_init(keel_context_options *options, size_t size);

/* Returns NULL only when there is no memory for the context itself. After any other failure, such
 * as an unknown device, the context holds an error that cannot be cleared. */
KEEL_API keel_context *keel_context_new(const keel_context_options *options);

/* Frees the context and everything that was made from it, retained tensors included. */
KEEL_API void keel_context_free(keel_context *context);

/* The default device, the CPU's instruction set and the threads that are in use. The names last as
 * long as the context. */
KEEL_API const char *keel_context_device(const keel_context *context);
KEEL_API const char *keel_context_isa(const keel_context *context);
KEEL_API int keel_context_threads(const keel_context *context);

/* Restarts the random numbers from `seed`. */
KEEL_API void keel_seed(keel_context *context, uint64_t seed);

/* Whether no error stands. It does not wait for the device, so an error in work that is still
 * running shows later. keel_synchronize waits first. */
KEEL_API bool keel_ok(const keel_context *context);
KEEL_API bool keel_synchronize(keel_context *context);

/* That of the error that stands, or KEEL_OK. */
KEEL_API keel_status keel_error_code(const keel_context *context);

/* The first error's message, or "". It is valid until the error is cleared. */
KEEL_API const char *keel_error_message(const keel_context *context);

/* Makes calls work again. What the failed ones returned stays NULL. */
KEEL_API void keel_clear_error(keel_context *context);

/* Raises an error from the caller's own code, unless one stands already. The text is copied. The
 * second makes it as printf would in the C locale, and returns false. */
KEEL_API void keel_set_error(keel_context *context, keel_status code, const char *message);
KEEL_API bool keel_set_errorf(keel_context *context, keel_status code, const char *format, ...)
    KEEL_PRINTF(3);

/* Makes the step that is running, or else the next, fail with KEEL_ERROR_INTERRUPTED, and so change
 * nothing. One that has begun its update ends first. This alone may be called from another thread,
 * or from a signal handler. */
KEEL_API void keel_interrupt(keel_context *context);

/* A scope owns the tensors made while it is the innermost one. Tensors made outside any scope live
 * as long as the context. The fields are private. */
typedef struct keel_scope {
    keel_context *context;
    uint64_t serial;
} keel_scope;

/* Opens a scope inside the innermost one. */
KEEL_API keel_scope keel_scope_begin(keel_context *context);

/* Releases the scope's tensors, and ends any scope still open inside it. It works while an error
 * stands. Ending a scope twice is an error. */
KEEL_API void keel_scope_end(keel_scope scope);

/* Ends the scope and returns `result`, which now belongs to the scope around it. */
KEEL_API keel_tensor *keel_scope_escape(keel_scope scope, keel_tensor *result);

KEEL_END_DECLARATIONS

#endif
