/* Ranks that are threads of the test, so that the sanitizers see all that they do. */
#ifndef KEEL_TESTS_SUPPORT_CROWD_H
#define KEEL_TESTS_SUPPORT_CROWD_H

#include "support/harness.h"

enum {
    MOST_MEMBERS = 4
};

/* cmocka's assertions are not for threads, so a rank leaves what it finds here. */
typedef struct member {
    keel_context *context;
    test_allocator allocator;
    int rank;
    const void *argument;
    int64_t sums_started; /* of gradients, so far */
    int count;
    double values[1024];
    keel_status code;
    char message[2048]; /* the context's error, at the end */
} member;

/* Runs `function` on that many ranks, and fails if one leaks. With `lazily`, a sum ends only once
 * it is waited for, and the communicator lacks the functions on shares. The members last until the
 * next call. */
member *run_ranks(int ranks, bool lazily, void (*function)(member *self), const void *argument);

/* Adds a tensor's values to the member's. */
void note_values(member *self, keel_tensor *tensor);

#endif
