/* A plan on a device that records: its launches go to the device once, and each run replays them
 * with one call. A recording holds addresses, so inputs and outputs pass through memory of the
 * plan's own. Work of the host's, such as an exchange with other ranks, cuts it into pieces, and
 * so does a task whose numbers change from run to run. */
#ifndef KEEL_GRAPH_RECORDING_H
#define KEEL_GRAPH_RECORDING_H

#include "graph/graph.h"

typedef struct keel_stage {
    keel_value *value;
    /* The plan's own memory; or for an input that the step writes, the caller's, held. */
    keel_storage *storage;
    size_t offset;
    keel_storage bound; /* the run's own, while the value points here */
} keel_stage;

typedef struct keel_recorded_tasks {
    keel_device *device;                 /* NULL if the tasks are launched one by one */
    KEEL_ARRAY(keel_recording *) pieces; /* those that have been reached so far */
    KEEL_ARRAY(keel_stage) stages;
} keel_recorded_tasks;

void keel_prepare_recording(keel_recorded_tasks *self, const keel_graph *graph,
                            keel_device *device);

/* For a run whose values are bound. The inputs stay in place until the next. */
void keel_replay_recording(keel_recorded_tasks *self, keel_context *context,
                           const keel_tasks *tasks, keel_error *failure);

/* Makes the next run record anew. */
void keel_forget_recording(keel_recorded_tasks *self);

void keel_free_recording(keel_recorded_tasks *self, keel_context *context);

#endif
