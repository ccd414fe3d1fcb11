#include "os/memory_limit.h"

#include "base/integer.h"
#include "os/cgroup.h"
#include "os/system_file.h"

#include <inttypes.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

static void apply_limit(const char *folder, bool version_two, void *user) {
    int64_t *bytes = user,
            limit =
                keel_read_figure(folder, version_two ? "memory.max" : "memory.limit_in_bytes", "");
    if (limit > 0)
        *bytes = keel_smaller(*bytes, limit);
}

int64_t keel_cgroup_memory(const char *membership, const char *mount) {
    int64_t bytes = INT64_MAX;
    keel_walk_cgroups(membership, mount, "memory", apply_limit, &bytes);
    return bytes;
}

int64_t keel_usable_memory(void) {
    int64_t bytes = keel_cgroup_memory("/proc/self/cgroup", "/sys/fs/cgroup");
    struct sysinfo machine;
    if (sysinfo(&machine) == 0)
        bytes =
            keel_smaller(bytes, (int64_t)(machine.totalram + machine.totalswap) * machine.mem_unit);
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur < (rlim_t)bytes)
        bytes = (int64_t)limit.rlim_cur;
    if (getrlimit(RLIMIT_DATA, &limit) == 0 && limit.rlim_cur < (rlim_t)bytes)
        bytes = (int64_t)limit.rlim_cur;
    return bytes;
}

bool keel_check_memory_limit(keel_error *error, const char *path, const char *what,
                             uint64_t bytes) {
    int64_t room = bytes < KEEL_UNCHECKED_BYTES ? INT64_MAX : keel_usable_memory();
    return bytes <= (uint64_t)room ||
           keel_error_set(error, KEEL_ERROR_MEMORY,
                          "%s: %s needs %" PRIu64 " bytes, more than the %" PRId64
                          " bytes of memory that this process may use",
                          path, what, bytes, room);
}
