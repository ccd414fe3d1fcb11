/* Making one task of two. */
#ifndef KEEL_GRAPH_PASSES_MERGE_H
#define KEEL_GRAPH_PASSES_MERGE_H

#include "graph/graph.h"

/* A task that does what `producer`, a map or a matmul, and then `consumer`, a map or a reduction,
 * do. What the first stores and the second loads passes in registers, rounded just as memory would
 * round it, and a temporary with no other reader is not stored at all. The values' `reads` are
 * updated.
 *
 * NULL if the two cannot be one: their positions do not correspond, or the program would be too
 * big. */
keel_task *keel_merge_tasks(keel_context *context, const keel_task *producer,
                            const keel_task *consumer);

#endif
