/* Working through images on every thread. */
#include "base/integer.h"
#include "data/images/list.h"
#include "data/messages.h"
#include "os/pages.h"
#include "os/pool.h"

#include <stdatomic.h>

typedef struct failure {
    int64_t index;
    keel_error error;
} failure;

typedef struct work {
    keel_image_job *job;
    void *user;
    struct keel_memory_files *files;
    int64_t end;
    atomic_llong next;
    atomic_bool failed;
    failure *failures; /* one for each thread */
} work;

static void work_through(void *argument, keel_range tasks, int thread) {
    work *self = argument;
    failure *own = &self->failures[tasks.begin];
    keel_memory memory = {.allocate = keel_system_allocate,
                          .release = keel_system_release,
                          .error = &own->error,
                          .files = self->files};
    while (!self->failed && (own->index = self->next++) < self->end) {
        self->job(&memory, own->index, self->user);
        if (!keel_sound(&memory))
            self->failed = true;
    }
    keel_memory_trim(&memory);
}

/* Numbers are taken in order, so the first that fails is always among the failures. */
bool keel_for_each_image(keel_context *context, int64_t begin, int64_t end, keel_image_job *job,
                         void *user) {
    keel_memory *memory = keel_context_memory(context);
    if (!keel_sound(memory) || begin >= end)
        return keel_sound(memory);
    int threads = (int)keel_smaller(keel_context_threads(context), end - begin);
    work self = {.job = job,
                 .user = user,
                 .files = memory->files,
                 .end = end,
                 .next = begin,
                 .failures = keel_allocate_zeroed(memory, (size_t)threads, sizeof *self.failures)};
    keel_pool *pool = self.failures ? keel_pool_new(memory, threads) : NULL;
    const failure *first = NULL;
    if (pool) {
        keel_pool_run(pool, keel_task_each(threads), work_through, &self);
        keel_pool_free(pool);
        for (const failure *each = self.failures; each < self.failures + threads; each++)
            if (each->error.code != KEEL_OK && (!first || each->index < first->index))
                first = each;
    }
    if (first)
        keel_error_set(memory->error, first->error.code, "%s", first->error.message);
    keel_free(memory, self.failures);
    return keel_sound(memory);
}
