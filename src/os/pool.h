/* The thread pool. Workers start at their first job, spin briefly between jobs, and then sleep. */
#ifndef KEEL_OS_POOL_H
#define KEEL_OS_POOL_H

#include "base/memory.h"

enum {
    KEEL_MAX_THREADS = 1024
};

typedef struct keel_pool keel_pool;
typedef void (*keel_job)(void *argument, int part, int parts);

/* `threads` counts the caller's. */
keel_pool *keel_pool_new(keel_memory *memory, int threads);
void keel_pool_free(keel_pool *pool);
int keel_pool_threads(const keel_pool *pool);

/* Runs job(argument, part, parts) for every part below `parts`, which is at most the thread count,
 * and returns when all have ended. Part i goes to thread i, whose cache holds its data from the
 * last job; if that thread has not taken it by the time the caller is free, the caller does. So a
 * job ends even when workers are descheduled, could not start, or were lost in a fork. */
void keel_pool_run(keel_pool *pool, int parts, keel_job job, void *argument);

#endif
