/* The system's allocator, in the form that a keel_memory takes. */
#ifndef KEEL_OS_PAGES_H
#define KEEL_OS_PAGES_H

#include <stddef.h>

void *keel_system_allocate(void *user, size_t bytes, size_t alignment);
void keel_system_release(void *user, void *block, size_t bytes);

#endif
