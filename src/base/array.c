#include "base/array.h"

#include "base/integer.h"

#include <string.h>

bool keel_array_grow(keel_memory *memory, void *items, int64_t *capacity, int64_t wanted,
                     size_t item_size) {
    int64_t grown = keel_larger(wanted, keel_larger(2 * *capacity, 8));
    void *larger = keel_allocate_zeroed(memory, (size_t)grown, item_size);
    if (!larger)
        return false;
    void *old;
    memcpy(&old, items, sizeof old);
    if (old)
        memcpy(larger, old, (size_t)*capacity * item_size);
    keel_free(memory, old);
    memcpy(items, &larger, sizeof larger);
    *capacity = grown;
    return true;
}
