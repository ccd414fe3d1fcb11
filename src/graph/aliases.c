/* Finding memory that a step reaches through two values. */
#include "graph/graph.h"

typedef struct extent {
    const void *space; /* a GPU's buffer, or NULL for host memory */
    uintptr_t begin, end;
} extent;

static extent extent_of(const keel_value *value, keel_tensor *const *inputs) {
    const keel_view *input = value->kind == KEEL_VALUE_INPUT ? &inputs[value->input]->view : NULL;
    const keel_storage *storage = input ? input->storage : value->source;
    void *(*address)(keel_buffer * buffer) = storage->device->interface->address;
    uintptr_t begin = (address ? (uintptr_t)address(storage->buffer) : 0) + storage->offset +
                      (input ? (size_t)(input->offset * keel_element_bytes(input->dtype)) : 0);
    return (extent){address ? NULL : storage->buffer, begin, begin + value->storage.bytes};
}

/* Two of keel's own storages never overlap, so only inputs and shared memory need a look. */
bool keel_find_aliases(const keel_graph *graph, keel_tensor *const *inputs) {
    for (int64_t i = 0; i < graph->lasting.count; i++) {
        const keel_value *value = graph->lasting.items[i];
        if (value->kind != KEEL_VALUE_INPUT && !keel_is_shared(value->source))
            continue;
        extent own = extent_of(value, inputs);
        for (int64_t j = 0; j < (value->written ? graph->lasting.count : graph->written); j++) {
            extent other = extent_of(graph->lasting.items[j], inputs);
            if (j != i && own.space == other.space && own.begin < other.end &&
                other.begin < own.end)
                return true;
        }
    }
    return false;
}
