/* What keel asks of the system, replaced through the linker's --wrap. That reaches the contexts
 * that the commands make for themselves too. */
#include "fuzz.h"
#include "os/pages.h"

#include <stdlib.h>

void *capped_allocate(void *user, size_t bytes, size_t alignment)
    FUZZ_REPLACES(keel_system_allocate);
void capped_release(void *user, void *block, size_t bytes) FUZZ_REPLACES(keel_system_release);
int one_core(void) FUZZ_REPLACES(keel_usable_cores);

static size_t cap, in_use;

void fuzz_cap_memory(size_t bytes) {
    cap = bytes;
}

size_t fuzz_memory_in_use(void) {
    return in_use;
}

void *capped_allocate(void *user, size_t bytes, size_t alignment) {
    void *block = bytes <= cap - in_use ? aligned_alloc(alignment, bytes) : NULL;
    in_use += block ? bytes : 0;
    return block;
}

void capped_release(void *user, void *block, size_t bytes) {
    in_use -= bytes;
    free(block);
}

/* With no threads, an input always takes the same path. */
int one_core(void) {
    return 1;
}
