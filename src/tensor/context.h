/* The inside of a context. */
#ifndef KEEL_TENSOR_CONTEXT_H
#define KEEL_TENSOR_CONTEXT_H

#include "base/integer.h"
#include "base/names.h"
#include "os/memory_files.h"
#include "tensor/device.h"
#include "tensor/object.h"
#include "tensor/ranges.h"
#include "tensor/ranks.h"

#include <stdatomic.h>

/* A tensor that a scope owns or, with no tensor, the mark at which a scope began. */
typedef struct keel_scope_entry {
    keel_tensor *tensor;
    uint64_t serial;
} keel_scope_entry;

/* Keeps a memory profile up to date. `poll` is called wherever memory is taken or a plan runs. */
typedef struct keel_follower {
    void (*poll)(keel_context *context); /* or NULL */
    const char *path;
    double seconds, due;
} keel_follower;

struct keel_context {
    keel_error error;
    bool unusable; /* its making failed, so the error stays */
    keel_memory memory;
    keel_memory_files memory_files;
    keel_names names;
    keel_pool *pool;
    keel_device *cpu, *gpu; /* the second is NULL until it is named */
    keel_device *device;    /* the default */

    /* A plan that may have diverged, of which the GPU has not yet said; and what is then to do. */
    struct keel_plan *unsettled;
    void (*settle)(struct keel_plan *plan);

    keel_ranks ranks;

    KEEL_ARRAY(keel_scope_entry) scopes;
    keel_tensor *retained;
    keel_object *objects;
    uint64_t clock; /* numbers scopes, writes and tape nodes */

    /* Each random fill takes the next Philox stream. Kernels read the seed and `first_stream` from
     * their device's state, and get only their distance from it as an attribute. */
    struct {
        uint64_t seed, first_stream, next_stream;
        keel_tensor *cpu_state, *gpu_state;
    } random;

    bool grad_enabled, in_backward;
    bool skips_init; /* new storage gets no buffer, and launches that would fill it are dropped */
    keel_origin origin;
    struct keel_node *dying_nodes;
    bool freeing_nodes;
    keel_dtype precision;

    struct keel_graph *tracing; /* while it is set, launches go there and storage gets no buffer */
    uint64_t revision;          /* counts the changes to members of modules, which outdate plans */
    uint64_t settings_revision; /* and to optimizers' settings, which only a new trace would show */
    uint64_t replacements;      /* counts the calls of keel_replace_module */
    uint64_t switches; /* a hash of which modules evaluate and which parameters are frozen */
    int64_t variant;
    struct keel_journal *journal;            /* the innermost that is open; or NULL */
    struct keel_statistics *part_statistics; /* where batch norms put theirs, or NULL to use them */
    atomic_bool is_interrupted;

    bool checks_divergence;
    struct keel_inspector *inspector; /* while it is set, it runs the launches */
    struct keel_report *report;       /* of a divergence that stands */

    keel_profiler *profiler;        /* or NULL */
    struct keel_recorder *recorder; /* of that one, while it is at work; or NULL */
    keel_ranges ranges;
    struct keel_storage *storages; /* all that have a buffer */
    keel_follower follower;
};

static inline bool keel_usable(const keel_context *context) {
    return context && context->error.code == KEEL_OK;
}

/* Records an error unless one stands. Inside a module, the message ends with its path. */
void keel_raise(keel_context *context, keel_status code, const char *format, ...) KEEL_PRINTF(3);

/* The same, as expressions that give NULL and false. */
#define KEEL_FAIL(context, ...) (keel_raise(context, __VA_ARGS__), NULL)
#define KEEL_REFUSE(context, ...) (keel_raise(context, __VA_ARGS__), false)

/* If keel_interrupt has asked for it, puts that error in `failure` and returns true. */
bool keel_take_interrupt(keel_context *context, keel_error *failure);

/* Moves a device's status to the context's error, and returns whether no error stands. */
bool keel_collect(keel_context *context, keel_device *device, bool wait);

/* Waits for the unsettled plan, if there is one, and deals with its failure. */
void keel_settle(keel_context *context);

/* The open device of that name, or for NULL the default; NULL, with no error, for any other. */
keel_device *keel_opened_device(const keel_context *context, const char *name);

/* Zeros for NULL. */
keel_usage keel_device_usage(const keel_context *context, const keel_device *device);

static inline void keel_poll_follower(keel_context *context) {
    if (context->follower.poll)
        context->follower.poll(context);
}

/* For work that makes tensors of its own beside those it was given. The caller restores
 * `context->device` to what this returns. */
static inline keel_device *keel_work_on(keel_context *context, keel_device *device) {
    keel_device *earlier = context->device;
    context->device = device;
    return earlier;
}

/* The first makes a held tensor. */
keel_tensor *keel_new_random_state(keel_context *context, keel_device *device);

static inline keel_tensor *keel_random_state(const keel_context *context,
                                             const keel_device *device) {
    return device == context->cpu ? context->random.cpu_state : context->random.gpu_state;
}

/* Writes the seed and the next stream to the state that kernels read. */
void keel_publish_random_state(keel_context *context);

/* Releases every scope entry from `position` on. */
void keel_scopes_unwind(keel_context *context, int64_t position);

/* Whether the call can go on: no error stands, and no step is being traced. */
bool keel_check_not_tracing(keel_context *context, const char *call, const char *advice);

/* Lets a trace make state that lasts. The caller restores `context->tracing` to what this returns.
 */
static inline struct keel_graph *keel_pause_tracing(keel_context *context) {
    struct keel_graph *tracing = context->tracing;
    context->tracing = NULL;
    return tracing;
}

/* Notes that a module's mode or a parameter's freezing has changed. A change back undoes it. */
static inline void keel_toggle_switch(keel_context *context, const void *object) {
    context->switches ^= keel_mix_bits((uintptr_t)object);
}

#endif
