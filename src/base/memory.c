#include "base/memory.h"

#include <string.h>

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define KEEL_ADDRESS_SANITIZER
#endif
#endif

/* A cached block is still allocated as far as the sanitizer knows, so it has to be told. */
#if defined(__SANITIZE_ADDRESS__) || defined(KEEL_ADDRESS_SANITIZER)
#include <sanitizer/asan_interface.h>
#define POISON(data, bytes) ASAN_POISON_MEMORY_REGION(data, bytes)
#define UNPOISON(data, bytes) ASAN_UNPOISON_MEMORY_REGION(data, bytes)
#else
#define POISON(data, bytes) ((void)0)
#define UNPOISON(data, bytes) ((void)0)
#endif

#define LARGEST_BLOCK ((size_t)1 << 56)
#define CACHE_ALLOWANCE ((size_t)16 << 20)

/* Fills the KEEL_ALIGNMENT bytes before a block's data. */
typedef struct keel_block {
    struct keel_block *next;
    size_t bytes;
    int size_class;
} keel_block;

/* Four classes to each doubling, so that at most a fifth of a block is slack. */
static int classify(size_t bytes, size_t *rounded) {
    if (bytes <= (size_t)4 * KEEL_ALIGNMENT) {
        size_t lines = (bytes + KEEL_ALIGNMENT - 1) / KEEL_ALIGNMENT;
        *rounded = lines * KEEL_ALIGNMENT;
        return (int)lines;
    }
    int shift = 61 - __builtin_clzll(bytes - 1);
    size_t quarters = ((bytes - 1) >> shift) + 1;
    *rounded = quarters << shift;
    return 4 * shift + (int)quarters;
}

static void hand_back(const keel_memory *memory, keel_block *block) {
    UNPOISON(block, block->bytes);
    memory->release(memory->user, block, block->bytes);
}

void keel_memory_trim(keel_memory *memory) {
    for (int size_class = 0; size_class < KEEL_SIZE_CLASSES; size_class++) {
        while (memory->free_blocks[size_class]) {
            keel_block *block = memory->free_blocks[size_class];
            memory->free_blocks[size_class] = block->next;
            hand_back(memory, block);
        }
    }
    memory->cached = 0;
}

static keel_block *fresh_block(keel_memory *memory, size_t bytes) {
    /* Shapes that keep changing would fill every class. Steady work never gets here. */
    if (memory->cached > memory->peak + CACHE_ALLOWANCE)
        keel_memory_trim(memory);
    keel_block *block = memory->allocate(memory->user, bytes, KEEL_ALIGNMENT);
    if (!block && memory->cached > 0) {
        keel_memory_trim(memory);
        block = memory->allocate(memory->user, bytes, KEEL_ALIGNMENT);
    }
    return block;
}

static void *refuse(keel_memory *memory, size_t bytes) {
    keel_error_set(memory->error, KEEL_ERROR_MEMORY,
                   "out of memory: cannot allocate %zu bytes, with %zu in use", bytes,
                   memory->used);
    return NULL;
}

void *keel_allocate(keel_memory *memory, size_t bytes) {
    if (bytes > LARGEST_BLOCK)
        return refuse(memory, bytes);
    size_t rounded;
    int size_class = classify(bytes + KEEL_ALIGNMENT, &rounded);
    keel_block *block = memory->free_blocks[size_class];
    if (block) {
        memory->free_blocks[size_class] = block->next;
        memory->cached -= rounded;
    } else {
        block = fresh_block(memory, rounded);
        if (!block)
            return refuse(memory, bytes);
        *block = (keel_block){.bytes = rounded, .size_class = size_class};
    }
    memory->used += rounded;
    if (memory->used > memory->peak)
        memory->peak = memory->used;
    char *data = (char *)block + KEEL_ALIGNMENT;
    POISON(data + bytes, rounded - KEEL_ALIGNMENT - bytes);
    UNPOISON(data, bytes);
    return data;
}

void *keel_allocate_zeroed(keel_memory *memory, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes))
        return refuse(memory, SIZE_MAX);
    void *data = keel_allocate(memory, bytes);
    return data ? memset(data, 0, bytes) : NULL;
}

void keel_free(keel_memory *memory, void *data) {
    if (!data)
        return;
    keel_block *block = (keel_block *)((char *)data - KEEL_ALIGNMENT);
    memory->used -= block->bytes;
    if (memory->keeps_no_blocks) {
        hand_back(memory, block);
        return;
    }
    POISON(data, block->bytes - KEEL_ALIGNMENT);
    block->next = memory->free_blocks[block->size_class];
    memory->free_blocks[block->size_class] = block;
    memory->cached += block->bytes;
}
