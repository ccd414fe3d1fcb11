/* How much memory this process may use. */
#ifndef KEEL_OS_MEMORY_LIMIT_H
#define KEEL_OS_MEMORY_LIMIT_H

#include "base/error.h"

/* So that small files never ask about memory. */
#define KEEL_UNCHECKED_BYTES ((uint64_t)32 << 20)

/* In bytes: the least of the machine's memory with its swap, the limits of `ulimit -v` and `-d`,
 * and those of the control groups. What is in use is not taken off. */
int64_t keel_usable_memory(void);

/* What is left of that, by the measure of each limit, for one of so many processes that share the
 * machine and the control groups. */
int64_t keel_memory_room(int64_t processes);

/* Raises "PATH: WHAT needs N bytes, more than..." unless they fit in that. Past the limit of a
 * control group, the system would grant them, and then kill the process. */
bool keel_check_memory_limit(keel_error *error, const char *path, const char *what, uint64_t bytes);

/* The tightest limit of the groups, which are found as by keel_walk_cgroups; or INT64_MAX. */
int64_t keel_cgroup_memory(const char *membership, const char *mount);

#endif
