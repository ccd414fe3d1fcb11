#include "os/pages.h"

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

#define HUGE_PAGE ((size_t)2 << 20)

/* Large blocks are mapped so that they can lie on huge pages: a matrix walked by columns touches a
 * new small page at every step, and the TLB misses cost more than the loads. */
void *keel_system_allocate(void *user, size_t bytes, size_t alignment) {
    (void)user;
    if (bytes < HUGE_PAGE)
        return aligned_alloc(alignment, bytes);
    char *mapped =
        mmap(NULL, bytes + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED)
        return NULL;
    size_t lead = (HUGE_PAGE - (uintptr_t)mapped % HUGE_PAGE) % HUGE_PAGE;
    if (lead > 0)
        munmap(mapped, lead);
    munmap(mapped + lead + bytes, HUGE_PAGE - lead);
#ifdef MADV_HUGEPAGE
    madvise(mapped + lead, bytes, MADV_HUGEPAGE);
#endif
    return mapped + lead;
}

void keel_system_release(void *user, void *block, size_t bytes) {
    (void)user;
    if (bytes < HUGE_PAGE)
        free(block);
    else
        munmap(block, bytes);
}
