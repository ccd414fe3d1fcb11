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
    keel_storage *arena;
    keel_portions portions; /* of the arena */
    keel_recorded_tasks recorded;
    bool can_fail, can_diverge;
    uint64_t first_stream; /* of the latest run */
    keel_backups backups;
    KEEL_ARRAY(keel_packing *) packings;
    KEEL_ARRAY(keel_value *) outputs; /* the values that need new storage for each run */
    keel_places places;
    int64_t last_stop; /* the last task before which a run can stop, and have changed nothing */
} keel_plan;

/* Takes over the graph, even if it fails. */
keel_plan *keel_plan_new(keel_graph *graph);
void keel_plan_free(keel_plan *plan);

/* Makes a product read its right operand as it lies, if it has read a packing. */
void keel_plan_unpack(keel_plan *plan, keel_task *product);

/* Fills `outputs` with tensors of the current scope. */
bool keel_plan_run(keel_plan *plan, keel_tensor *const *inputs, keel_tensor **outputs);

#endif
