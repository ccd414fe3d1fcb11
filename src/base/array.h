/* The one growable array. A zeroed one is empty. */
#ifndef KEEL_BASE_ARRAY_H
#define KEEL_BASE_ARRAY_H

#include "base/memory.h"

#define KEEL_ARRAY(type)                                                                           \
    struct {                                                                                       \
        type *items;                                                                               \
        int64_t count, capacity;                                                                   \
    }

/* Makes room for `wanted` items in all. False, with the array unchanged, if memory runs out. */
#define KEEL_RESERVE(memory, array, wanted)                                                        \
    ((wanted) <= (array)->capacity ||                                                              \
     keel_array_grow(memory, &(array)->items, &(array)->capacity, wanted, sizeof *(array)->items))

/* Appends the last argument. False if memory runs out. */
#define KEEL_PUSH(memory, array, ...)                                                              \
    (KEEL_RESERVE(memory, array, (array)->count + 1) &&                                            \
     ((array)->items[(array)->count++] = (__VA_ARGS__), true))

/* `items` is the address of the array's pointer. */
bool keel_array_grow(keel_memory *memory, void *items, int64_t *capacity, int64_t wanted,
                     size_t item_size);

#endif
