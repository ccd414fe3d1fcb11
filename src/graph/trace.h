/* Tracing: running a step function so that it records its launches, and computes nothing. */
#ifndef KEEL_GRAPH_TRACE_H
#define KEEL_GRAPH_TRACE_H

#include "graph/graph.h"

#include <keel/capture.h>

enum {
    KEEL_MAX_STEP_TENSORS = 64
};

/* One call of a step function. */
typedef struct keel_step_call {
    keel_context *context;
    keel_step_function function;
    void *user;
    int input_count, output_count;
    bool rechecks; /* so each trace serves one run */
    keel_tensor *const *inputs;
} keel_step_call;

/* An input that needs a gradient is tied into the graph as it is, and so is a C number if the trace
 * serves one run. The others get stand-ins, which every run binds to its own inputs. */
keel_graph *keel_trace(const keel_step_call *call);

/* Adds a launch to the graph that is being traced. */
bool keel_trace_launch(keel_graph *graph, const keel_launch *launch);

/* Comes before any use of a leaf's gradient. It accepts NULL. */
void keel_trace_leaf(keel_tensor *leaf);

/* Moves a leaf's gradient, if it has one, to where plans look for it. */
void keel_keep_gradient(keel_tensor *leaf);

/* All that a plan depends on beside its inputs and its leaves' gradients. */
typedef struct keel_mode {
    uint64_t switches;
    int64_t variant;
    const keel_device *device;
    keel_dtype precision;
    bool grad_enabled, checks_divergence;
} keel_mode;

keel_mode keel_current_mode(const keel_context *context);
bool keel_is_current_mode(const keel_context *context, keel_mode mode);

#endif
