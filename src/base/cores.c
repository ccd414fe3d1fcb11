#include "base/cores.h"

#include "base/integer.h"

#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Reads up to two leading numbers. One that is missing, or is the word "max", reads as 0. */
static void read_numbers(const char *folder, const char *name, int64_t numbers[2]) {
    char path[PATH_MAX + 32], line[64] = "";
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (file) {
        if (!fgets(line, sizeof line, file))
            line[0] = '\0';
        fclose(file);
    }
    char *rest;
    numbers[0] = strtoll(line, &rest, 10);
    numbers[1] = strtoll(rest, NULL, 10);
}

static int folder_quota(const char *folder, bool version_two) {
    int64_t quota[2], period[2];
    read_numbers(folder, version_two ? "cpu.max" : "cpu.cfs_quota_us", quota);
    if (!version_two) {
        read_numbers(folder, "cpu.cfs_period_us", period);
        quota[1] = period[0];
    }
    if (quota[0] <= 0 || quota[1] <= 0)
        return 0;
    return (int)keel_smaller(keel_divide_up(quota[0], quota[1]), INT_MAX);
}

static int tighter(int a, int b) {
    return a == 0 || (b != 0 && b < a) ? b : a;
}

/* Walks up to the mount. Inside a container the named path is often absent, and the mount's root
 * is the container's own group. */
static int hierarchy_quota(const char *mount, const char *controllers, char *group) {
    int cores = 0;
    for (;;) {
        char folder[PATH_MAX];
        if (snprintf(folder, sizeof folder, "%s/%s%s", mount, controllers, group) < PATH_MAX)
            cores = tighter(cores, folder_quota(folder, *controllers == '\0'));
        char *slash = strrchr(group, '/');
        if (!slash)
            return cores;
        *slash = '\0';
    }
}

static bool lists_cpu(const char *controllers) {
    char padded[256];
    return snprintf(padded, sizeof padded, ",%s,", controllers) < (int)sizeof padded &&
           strstr(padded, ",cpu,");
}

int keel_cgroup_cores(const char *membership, const char *mount) {
    FILE *file = fopen(membership, "re");
    if (!file)
        return 0;
    int cores = 0;
    char line[PATH_MAX];
    while (fgets(line, sizeof line, file)) { /* ID:CONTROLLERS:PATH */
        line[strcspn(line, "\n")] = '\0';
        char *controllers = strchr(line, ':');
        char *group = controllers ? strchr(++controllers, ':') : NULL;
        if (!group)
            continue;
        *group++ = '\0';
        if (*controllers == '\0')
            cores = tighter(cores, hierarchy_quota(mount, "", group));
        else if (lists_cpu(controllers))
            cores = tighter(cores, hierarchy_quota(mount, "cpu", group));
    }
    fclose(file);
    return cores;
}

int keel_usable_cores(void) {
    cpu_set_t allowed;
    int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                    ? CPU_COUNT(&allowed)
                    : (int)sysconf(_SC_NPROCESSORS_ONLN);
    return tighter(cores > 0 ? cores : 1, keel_cgroup_cores("/proc/self/cgroup", "/sys/fs/cgroup"));
}
