/* The inside of a step: its function, and a bounded cache of plans. */
#ifndef KEEL_GRAPH_STEP_H
#define KEEL_GRAPH_STEP_H

#include "graph/plan.h"

typedef struct keel_cached_plan {
    struct keel_cached_plan *next; /* less recently used */
    keel_plan *plan;
    keel_mode mode;
    struct {
        keel_view view;
        keel_device *device;
        bool read_only;
        keel_tensor *leaf; /* held, if the input needs a gradient */
    } inputs[];
} keel_cached_plan;

struct keel_step {
    keel_object object;
    keel_step_call call;
    keel_step_options settings;
    keel_cached_plan *plans;
    keel_storage **shared_arena; /* as keel_plan_new takes it */
    uint64_t revision;           /* the context's, when they were made */
    bool is_outdated;            /* keel_step_recheck has been called since */
    keel_step_info info;
    keel_text dot;
};

#endif
