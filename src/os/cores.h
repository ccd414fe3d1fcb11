/* The cores that this process may use. */
#ifndef KEEL_OS_CORES_H
#define KEEL_OS_CORES_H

#include <stdbool.h>
#include <stdint.h>

/* The smaller of the affinity mask's count and the cgroup quota. */
int keel_usable_processors(void);

/* The same, where the hardware threads of one physical core count once. */
int keel_usable_cores(void);

/* The lowest processor that shares that one's physical core, by the topology under `folder`, such
 * as KEEL_PROCESSORS_FOLDER. It is the processor itself where that says nothing. */
#define KEEL_PROCESSORS_FOLDER "/sys/devices/system/cpu"
int keel_first_sibling(const char *folder, int processor);

/* The tightest CPU quota, in cores rounded up, of the cgroup that the file `membership` names and
 * of its ancestors under the folder `mount`. 0 if there is none. Both cgroup versions are read. */
int keel_cgroup_cores(const char *membership, const char *mount);

/* The bytes of a core's second-level cache, or 0 if the system does not say. */
int64_t keel_second_level_cache(void);

/* Whether they are 64-bit Arm with the dot product of bytes. */
bool keel_has_arm_dot_product(void);

#endif
