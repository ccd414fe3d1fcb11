/* A forked process for work that may block, so that it can never hold up signals or samples. */
#ifndef KEEL_CLI_WATCH_WORKER_H
#define KEEL_CLI_WATCH_WORKER_H

#include "base/error.h"

#include <sys/types.h>

typedef struct keel_worker {
    pid_t pid;  /* 0 if there is none */
    int socket; /* which keeps messages apart, and ends when the other side does */
} keel_worker;

/* The work runs with every signal blocked and no standard input. Call it before any thread starts.
 */
bool keel_start_worker(keel_worker *self, keel_error *error, const char *name,
                       void (*work)(int socket, void *user), void *user);

#endif
