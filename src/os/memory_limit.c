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

static int64_t shared_memory(void) {
    int64_t bytes = keel_cgroup_memory("/proc/self/cgroup", "/sys/fs/cgroup");
    struct sysinfo machine;
    if (sysinfo(&machine) == 0)
        bytes =
            keel_smaller(bytes, (int64_t)(machine.totalram + machine.totalswap) * machine.mem_unit);
    return bytes;
}

static int64_t own_limit(bool is_of_data) {
    struct rlimit limit;
    return getrlimit(is_of_data ? RLIMIT_DATA : RLIMIT_AS, &limit) == 0 &&
                   limit.rlim_cur < (rlim_t)INT64_MAX
               ? (int64_t)limit.rlim_cur
               : INT64_MAX;
}

int64_t keel_usable_memory(void) {
    return keel_smaller(shared_memory(), keel_smaller(own_limit(false), own_limit(true)));
}

static int64_t held(const char *key) {
    return keel_read_figure("/proc/self", "status", key) * 1024;
}

int64_t keel_memory_room(int64_t processes) {
    int64_t own =
        keel_smaller(own_limit(false) - held("VmSize:"), own_limit(true) - held("VmData:"));
    return keel_larger(keel_smaller(shared_memory() / processes - held("VmRSS:"), own), 0);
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
