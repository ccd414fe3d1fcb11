/* A plan: a traced graph after the passes, with its memory, ready to replay. */
#ifndef KEEL_GRAPH_PLAN_H
#define KEEL_GRAPH_PLAN_H

#include "graph/follow.h"
#include "graph/packing.h"
#include "graph/recording.h"
#include "graph/trace.h"
#include "graph/undo.h"

typedef struct keel_plan {
    keel_graph *graph; /* as it was traced */
    keel_tasks tasks;  /* as they run */
    keel_device *device;
    keel_storage **arena, *own_arena; /* the first points to the second, unless it is shared */
    size_t arena_bytes;               /* that it needs of that */
    uint64_t bound_at;                /* when the arena that its values point to was made */
    keel_portions portions;           /* of the arena */
    keel_recorded_tasks recorded;
    bool can_fail, can_diverge;
    uint64_t first_stream; /* of the latest run */
    keel_backups backups;
    KEEL_ARRAY(keel_packing *) packings;
    KEEL_ARRAY(keel_value *) outputs; /* the values that need new storage for each run */
    keel_places places;
    int64_t last_stop; /* the last task before which a run can stop, and have changed nothing */
} keel_plan;

/* Takes over the graph, even if it fails. No temporary outlasts a run, so plans may share an arena,
 * which grows to suit the largest. Its owner keeps it in `*shared_arena` for as long as they last.
 * With NULL, the plan has its own. */
keel_plan *keel_plan_new(keel_graph *graph, keel_storage **shared_arena);
void keel_plan_free(keel_plan *plan);

/* Points the plan's temporaries into an arena that is large enough. */
bool keel_plan_enter_arena(keel_plan *plan);

/* What a plan of a trainer's would take. */
typedef struct keel_plan_cost {
    int64_t arena_bytes, packed_bytes;
    int64_t own_bytes; /* of the host's memory, for its tasks and values */
    bool draws_random;
    double product_flops, attention_flops;
    double other_bytes; /* that the rest of its tasks read and write */
} keel_plan_cost;

/* Runs the passes on a trace of the call, but allocates neither an arena nor packings. */
keel_plan_cost keel_cost_of_plan(const keel_step_call *call);

/* Makes a product read its right operand as it lies, if it has read a packing. */
void keel_plan_unpack(keel_plan *plan, keel_task *product);

/* Fills `outputs` with tensors of the current scope. */
bool keel_plan_run(keel_plan *plan, keel_tensor *const *inputs, keel_tensor **outputs);

#endif
