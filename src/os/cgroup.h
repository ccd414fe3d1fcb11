/* The limits of control groups, in both versions. */
#ifndef KEEL_OS_CGROUP_H
#define KEEL_OS_CGROUP_H

#include <stdbool.h>

typedef void keel_cgroup_visit(const char *folder, bool version_two, void *user);

/* Visits the folder, under `mount`, of each group that the file `membership` names for a controller
 * such as "cpu", and those of its ancestors. A folder may be absent. */
void keel_walk_cgroups(const char *membership, const char *mount, const char *controller,
                       keel_cgroup_visit *visit, void *user);

#endif
