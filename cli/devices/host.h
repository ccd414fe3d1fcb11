/* The machine's own memory, and where it describes itself. */
#ifndef KEEL_CLI_DEVICES_HOST_H
#define KEEL_CLI_DEVICES_HOST_H

#include "os/path.h"

/* A path such as "proc/meminfo" under the root, or under the folder that KEEL_SYSTEM_ROOT names. */
keel_path keel_system_path(const char *path);

/* In bytes, or NaN. */
typedef struct keel_usage {
    double total, used;
} keel_usage;

/* The machine's memory, or that of a control group of this process if less is left of its limit.
 * The cache that the kernel would give back does not count as used. */
keel_usage keel_host_memory(void);

#endif
