/* Capture: what a step function asks for is recorded, optimized once, and replayed from then on.
 * docs/capture.md says what cannot be captured. */
#ifndef KEEL_CAPTURE_H
#define KEEL_CAPTURE_H

#include <keel/types.h>

KEEL_BEGIN_DECLARATIONS

/* Computes `outputs`, which start as NULL and may stay so, from `inputs` and any tensors that live
 * longer than the step. It may train. It is called once for each run, in a scope of its own, on the
 * thread that called keel_step_run; its ops are recorded, and computed after it has returned. */
typedef void (*keel_step_function)(keel_tensor *const *inputs, keel_tensor **outputs, void *user);

typedef struct keel_step_options {
    uint32_t size, marker; /* set by the init function */
    int64_t eager;     /* nonzero to compute each op as it is called, with no capture; default 0 */
    int64_t max_plans; /* kept at once; the least recently used one goes. Default 8 */
    /* Nonzero, the default, to call the function on every run, and do what it asks for this time.
     * 0 promises that it asks for the same whenever a plan fits, and calls it only if none does. */
    int64_t recheck;
} keel_step_options;

KEEL_API void keel_step_options_init(keel_step_options *options, size_t size);

/* A step with up to 64 inputs and 64 outputs. */
KEEL_API keel_step *keel_step_new(keel_context *context, keel_step_function function, void *user,
                                  int input_count, int output_count,
                                  const keel_step_options *options);

/* Frees a step before its context would. Until then it keeps alive the tensors that it uses. */
KEEL_API void keel_step_free(keel_step *step);

/* Runs the step, and first makes a plan if none fits. There is a plan for each sequence of ops, and
 * for each combination of the inputs' shapes, strides and dtypes, the modules' modes, the frozen
 * parameters, the precision, the gradient switch and the variant. The outputs belong to the current
 * scope and have no gradient. A run that fails changes no tensor, and its outputs are NULL. A list
 * of no tensors may be NULL. */
KEEL_API bool keel_step_run(keel_step *step, keel_tensor *const *inputs, keel_tensor **outputs);

/* Calls the function and makes the plan for these inputs, without running it. */
KEEL_API bool keel_step_prepare(keel_step *step, keel_tensor *const *inputs);

/* For a step whose `recheck` is 0: says that its function has changed, which drops its plans. */
KEEL_API void keel_step_recheck(keel_step *step);

/* Each number has its own plans; default 0. It tells steps whose `recheck` is 0 which way your own
 * branches go from now on. */
KEEL_API void keel_set_variant(keel_context *context, int64_t variant);

/* The library owns it, and later versions may add fields at its end. */
typedef struct keel_step_info {
    int64_t plans;          /* kept now */
    int64_t plans_made;     /* ever */
    int64_t traced_kernels; /* this and the rest are of the latest plan: before the passes */
    int64_t kernels;        /* and after */
    int64_t arena_bytes;    /* for all its temporaries */
    int64_t packed_bytes;   /* of constant weights, kept in the layout that matmul reads */
} keel_step_info;

/* The result is the step's own, so call this again after a run. */
KEEL_API const keel_step_info *keel_step_describe(keel_step *step);

/* The latest plan's graph in Graphviz's language, before the passes or after. The text lasts until
 * the step's next call of this. It is an error if there is no plan. */
KEEL_API const char *keel_step_dot(keel_step *step, bool optimized);

KEEL_END_DECLARATIONS

#endif
