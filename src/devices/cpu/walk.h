/* A walk over some axes of several operands at once. Axes of size 1 are dropped, and neighbours
 * that are evenly spaced in every operand are merged, so the inner loops are as long as can be. */
#ifndef KEEL_DEVICES_CPU_WALK_H
#define KEEL_DEVICES_CPU_WALK_H

#include "devices/cpu/cpu.h"

typedef struct keel_walk {
    int rank, operand_count;
    int64_t sizes[KEEL_MAX_RANK];
    int64_t strides[KEEL_MAX_RANK][KEEL_MAX_OPERANDS]; /* in bytes */
} keel_walk;

/* One axis, taken out of a walk. */
typedef struct keel_axis {
    int64_t size;
    int64_t strides[KEEL_MAX_OPERANDS];
} keel_axis;

/* A walk, in order, over the axes of `shape` whose bits are set. Each view has that rank, and stays
 * put along an axis on which its own size is 1. */
void keel_walk_init(keel_walk *walk, const keel_shape *shape, unsigned axes, int count,
                    const keel_view *const *views);

/* Takes out the innermost axis. If none is left, that is an axis of size 1. */
void keel_walk_pop(keel_walk *walk, keel_axis *axis);

int64_t keel_walk_count(const keel_walk *walk);

/* Sets each of `moved` to its base, advanced to position `index` of the walk. They may be the same.
 */
void keel_walk_seek(const keel_walk *walk, int64_t index, char *const *bases, char **moved);

static inline void keel_axis_seek(const keel_axis *axis, int operand_count, int64_t index,
                                  char **pointers) {
    for (int i = 0; i < operand_count; i++)
        pointers[i] += index * axis->strides[i];
}

#endif
