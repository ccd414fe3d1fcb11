/* The inside of a step: its function, and a bounded cache of plans. */
#ifndef KEEL_GRAPH_STEP_H
#define KEEL_GRAPH_STEP_H

#include "graph/plan.h"

typedef struct keel_cached_plan {
    struct keel_cached_plan *next; /* less recently used */
    keel_plan *plan;
    keel_mode mode;
    uint64_t pinned;
    int64_t runs, check_at, checked_at; /* the last two are neighbours among Fibonacci's numbers */
    bool must_check;
    struct {
        keel_view view;
        keel_device *device;
        keel_tensor *pinned; /* held */
    } inputs[];
} keel_cached_plan;

struct keel_step {
    keel_object object;
    keel_call call;
    keel_step_options settings;
    keel_cached_plan *plans;
    uint64_t revision; /* the context's, when they were made */
    keel_step_info info;
    keel_text dot;
};

#endif
