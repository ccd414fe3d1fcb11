/* How much memory this process may use. */
#ifndef KEEL_BASE_ROOM_H
#define KEEL_BASE_ROOM_H

#include <stdint.h>

/* In bytes: the least of the machine's memory with its swap, the limits of `ulimit -v` and `-d`,
 * and those of the control groups. What is in use is not taken off. */
int64_t keel_usable_memory(void);

/* The tightest limit of the groups, which are found as by keel_walk_cgroups; or INT64_MAX. */
int64_t keel_cgroup_memory(const char *membership, const char *mount);

#endif
