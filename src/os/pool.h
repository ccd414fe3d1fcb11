/* The thread pool. Workers start at their first job, spin briefly between jobs, and then sleep. */
#ifndef KEEL_OS_POOL_H
#define KEEL_OS_POOL_H

#include "base/integer.h"
#include "base/memory.h"

enum {
    KEEL_MAX_THREADS = 1024,
    KEEL_MAX_PIECES = 1 << 24
};

/* A job's tasks, cut into nearly equal pieces whose edges are multiples of `unit`. There are at
 * least as many pieces as threads, and with several threads no more than there are units. */
typedef struct keel_shares {
    int64_t tasks, unit;
    int pieces, threads;
} keel_shares;

/* For a job that cuts up its own work: one task for each thread, though any thread may run it. */
static inline keel_shares keel_task_each(int threads) {
    return (keel_shares){.tasks = threads, .unit = 1, .pieces = threads, .threads = threads};
}

typedef struct keel_pool keel_pool;

/* Runs the tasks of some adjacent pieces. No two calls at a time have the same `thread`, which is
 * below the count of threads, so it can choose scratch memory. Nothing else may depend on it, or on
 * where the range ends. */
typedef void (*keel_job)(void *argument, keel_range tasks, int thread);

/* `threads` counts the caller's. */
keel_pool *keel_pool_new(keel_memory *memory, int threads);
void keel_pool_free(keel_pool *pool);
int keel_pool_threads(const keel_pool *pool);

/* Runs every task once, and returns when all have ended. Thread i starts on share i of the pieces,
 * whose data its cache holds from the last job, and then takes what the others have not reached. So
 * a slow core does less, and a job ends even if workers could not start or were lost in a fork. */
void keel_pool_run(keel_pool *pool, keel_shares shares, keel_job job, void *argument);

#endif
