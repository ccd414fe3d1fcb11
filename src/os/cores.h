/* How many cores this process may use. */
#ifndef KEEL_OS_CORES_H
#define KEEL_OS_CORES_H

/* The smaller of the affinity mask's count and the cgroup quota. */
int keel_usable_cores(void);

/* The tightest CPU quota, in cores rounded up, of the cgroup that the file `membership` names and
 * of its ancestors under the folder `mount`. 0 if there is none. Both cgroup versions are read. */
int keel_cgroup_cores(const char *membership, const char *mount);

#endif
