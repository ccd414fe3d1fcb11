/* Sharing out the launches of a recording among the branches of a graph. */
#ifndef KEEL_DEVICES_GPU_BRANCHES_H
#define KEEL_DEVICES_GPU_BRANCHES_H

#include "devices/gpu/gpu.h"

/* One launch's commands, or a join with none. Turns are numbered from the last join, and a set of
 * them has a bit for each. */
typedef struct keel_turn {
    int64_t end; /* among the commands */
    int branch, number;
    uint64_t awaited;
} keel_turn;

/* It starts zeroed, and its owner frees the turns. */
typedef struct keel_branches {
    KEEL_ARRAY(keel_turn) turns;
    int count, last[KEEL_GPU_BRANCHES];
    const keel_launch *launches[KEEL_GPU_TURNS];
    uint64_t ancestors[KEEL_GPU_TURNS]; /* each turn is among its own */
    int64_t begin;                      /* of the current turn's commands */
    uint64_t needed;                    /* by the current turn */
} keel_branches;

/* These go around the recording of each launch. */
void keel_begin_turn(keel_gpu *gpu, keel_branches *self, const keel_launch *launch);
void keel_end_turn(keel_gpu *gpu, keel_branches *self, const keel_launch *launch);

/* The driver's graph; NULL after a failure. */
void *keel_make_graph(keel_gpu *gpu, keel_branches *self, const keel_gpu_commands *commands);

#endif
