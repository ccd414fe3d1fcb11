/* What a launcher, such as mpirun or srun, has told this process; and joining the other ranks. */
#ifndef KEEL_APP_LAUNCHER_H
#define KEEL_APP_LAUNCHER_H

#include "base/error.h"

#include <keel/ranks.h>

/* NULL if no launcher has started several processes, and after an error. It loads libkeel-mpi. */
const keel_communicator *keel_join_launched_ranks(keel_error *error);

/* Whether this process is rank 0, or has no launcher. It needs no context. */
bool keel_is_rank_0(void);

/* Prints to standard error, on rank 0 alone. */
void keel_print_on_rank_0(const char *format, ...) KEEL_PRINTF(1);

/* Whether a launcher has started this process, alone or with others. */
bool keel_is_launched(void);

#endif
