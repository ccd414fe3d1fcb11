#include "os/cores.h"

#include "base/integer.h"
#include "os/cgroup.h"
#include "os/system_file.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

static int tighter(int a, int b) {
    return a == 0 || (b != 0 && b < a) ? b : a;
}

static void apply_quota(const char *folder, bool version_two, void *user) {
    int *cores = user;
    keel_system_line line =
        keel_read_system_line(folder, version_two ? "cpu.max" : "cpu.cfs_quota_us", "");
    char *rest;
    int64_t quota = strtoll(line.text, &rest, 10); /* 0 for the word "max" */
    int64_t period =
        version_two ? strtoll(rest, NULL, 10) : keel_read_figure(folder, "cpu.cfs_period_us", "");
    if (quota > 0 && period > 0)
        *cores = tighter(*cores, (int)keel_smaller(keel_divide_up(quota, period), INT_MAX));
}

int keel_cgroup_cores(const char *membership, const char *mount) {
    int cores = 0;
    keel_walk_cgroups(membership, mount, "cpu", apply_quota, &cores);
    return cores;
}

int keel_usable_processors(void) {
    cpu_set_t allowed;
    int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                    ? CPU_COUNT(&allowed)
                    : (int)sysconf(_SC_NPROCESSORS_ONLN);
    return tighter(cores > 0 ? cores : 1, keel_cgroup_cores("/proc/self/cgroup", "/sys/fs/cgroup"));
}

int keel_first_sibling(const char *folder, int processor) {
    char name[64], *end;
    snprintf(name, sizeof name, "cpu%d/topology/thread_siblings_list", processor);
    keel_system_line line = keel_read_system_line(folder, name, "");
    long first = strtol(line.text, &end, 10);
    return end != line.text && first >= 0 && first < processor ? (int)first : processor;
}

int keel_usable_cores(void) {
    cpu_set_t allowed, cores;
    CPU_ZERO(&cores);
    bool is_known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    for (int processor = 0; is_known && processor < CPU_SETSIZE; processor++)
        if (CPU_ISSET((size_t)processor, &allowed))
            CPU_SET((size_t)keel_first_sibling(KEEL_PROCESSORS_FOLDER, processor), &cores);
    return tighter(keel_usable_processors(), CPU_COUNT(&cores));
}

int64_t keel_second_level_cache(void) {
#ifdef _SC_LEVEL2_CACHE_SIZE
    return keel_larger(sysconf(_SC_LEVEL2_CACHE_SIZE), 0);
#else
    return 0;
#endif
}

bool keel_has_arm_dot_product(void) {
#ifdef HWCAP_ASIMDDP
    return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
    return false;
#endif
}
