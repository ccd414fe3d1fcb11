/* Constant weights, kept in the layout that a device's matmul reads. Plans that use the same view
 * of the same weight share one copy, which is made again only after the weight has been written. */
#ifndef KEEL_GRAPH_PACKING_H
#define KEEL_GRAPH_PACKING_H

#include "graph/graph.h"

typedef struct keel_packing {
    keel_context *context;
    int64_t references;
    struct keel_packing *next; /* among the packings of its weight */
    keel_view weight;          /* its storage is held */
    keel_dtype precision;
    keel_storage *packed;
    uint64_t version; /* of the weight when it was packed */
} keel_packing;

/* If the task is a product whose right operand the step neither writes nor trains, this points it
 * to a packing, and returns that with a reference. Otherwise NULL. */
keel_packing *keel_pack_constant(keel_context *context, keel_task *task);

/* The size of that packing, or 0. */
size_t keel_bytes_to_pack(const keel_task *task);

void keel_packing_refresh(keel_packing *packing);
void keel_packing_release(keel_packing *packing);

/* For a weight that may have been written without keel's knowing. */
void keel_outdate_packings(const keel_storage *weight);

#endif
