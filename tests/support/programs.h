/* Seeded random programs, with views, gradients and assignments. */
#ifndef KEEL_TESTS_SUPPORT_PROGRAMS_H
#define KEEL_TESTS_SUPPORT_PROGRAMS_H

#include "support/harness.h"

typedef struct program_counts {
    int64_t traced_kernels, kernels, plans;
} program_counts;

/* Every output, input and state after each of three runs in `context`, in one vector. A program
 * that drifts changes its numbers, positions and a state from run to run. It adds to `counts`. */
keel_tensor *program_history(uint64_t seed, bool eager, bool drifts, program_counts *counts);

#endif
