/* Making a plan follow a later trace of its step.
 *
 * Two traces have the same structure if their launches have the same kernels, shapes and flow of
 * data. They may still differ in their numbers: the constants of programs, the attributes of
 * kernels, where a view starts, and which tensor from outside the step is used. No pass looks at
 * those, so the plan takes them over as it is, and its results do not depend on when it was made.
 */
#ifndef KEEL_GRAPH_FOLLOW_H
#define KEEL_GRAPH_FOLLOW_H

#include "graph/graph.h"

/* One of a plan's views. Those that began at the same element of the same value have the same
 * place. A pass may have taken them for one, so they must move together. */
typedef struct keel_placed_view {
    keel_view *view;
    int64_t place;
} keel_placed_view;

/* Listed when a view first moves. Those of the traced graph come first, in its order. */
typedef struct keel_places {
    KEEL_ARRAY(keel_placed_view) views;
    KEEL_ARRAY(int64_t) offsets; /* by place: room for the next ones */
} keel_places;

struct keel_plan;

/* Marks each constant of a task with its origin, traced task `index`. It survives the passes. */
void keel_mark_constants(keel_task *task, int64_t index);

/* If the structure is the same, the plan does from now on what `later` does, and `later` is fit
 * only to be freed. If not, neither changes. */
bool keel_plan_follow(struct keel_plan *plan, keel_graph *later);

#endif
