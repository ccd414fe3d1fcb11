#include "devices/host.h"

#include "devices/inventory.h"
#include "devices/processes.h"
#include "os/cgroup.h"
#include "os/clock.h"
#include "os/cores.h"
#include "os/system_file.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#define WINDOW_MICROSECONDS 200000
#define BUSY_SHARE 0.1 /* of one core, from which a process counts as a user */

keel_path keel_system_path(const char *path) {
    const char *root = getenv("KEEL_SYSTEM_ROOT");
    return keel_join_path(root && *root ? root : "/", path);
}

static double figure(const char *folder, const char *name, const char *key) {
    return (double)keel_read_figure(folder, name, key);
}

static void apply_limit(const char *folder, bool version_two, void *user) {
    static const struct {
        const char *limit, *usage, *active_cache, *inactive_cache;
    } versions[] = {{"memory.limit_in_bytes", "memory.usage_in_bytes", "total_active_file ",
                     "total_inactive_file "},
                    {"memory.max", "memory.current", "active_file ", "inactive_file "}};
    keel_usage *capacity = user;
    double limit = figure(folder, versions[version_two].limit, "");
    if (limit <= 0)
        return;
    double used = fmax(figure(folder, versions[version_two].usage, "") -
                           figure(folder, "memory.stat", versions[version_two].active_cache) -
                           figure(folder, "memory.stat", versions[version_two].inactive_cache),
                       0);
    if (limit - used < capacity->total - capacity->used)
        *capacity = (keel_usage){limit, used};
}

keel_usage keel_host_memory(void) {
    keel_path proc = keel_system_path("proc");
    double total = 1024 * figure(proc.text, "meminfo", "MemTotal:");
    if (total <= 0)
        return (keel_usage){NAN, NAN};
    keel_usage capacity = {total, total - 1024 * figure(proc.text, "meminfo", "MemAvailable:")};
    keel_walk_cgroups(KEEL_PATH(proc.text, "self/cgroup"), keel_system_path("sys/fs/cgroup").text,
                      "memory", apply_limit, &capacity);
    return capacity;
}

/* Arm's kernels name no model. */
static void read_model(keel_unit *unit) {
    keel_system_line line =
        keel_read_system_line(keel_system_path("proc").text, "cpuinfo", "model name");
    snprintf(unit->name, sizeof unit->name, "%.255s", line.text + strspn(line.text, " \t:"));
    struct utsname system;
    if (!*unit->name && uname(&system) == 0)
        snprintf(unit->name, sizeof unit->name, "%s", system.machine);
}

typedef struct ticks {
    double all, idle;
} ticks;

/* The first line holds user, nice, system, idle, iowait, irq, softirq and steal. */
static ticks read_ticks(void) {
    ticks sum = {0};
    keel_system_line line = keel_read_system_line(keel_system_path("proc").text, "stat", "cpu ");
    char *rest = line.text;
    for (int i = 0; i < 8; i++) {
        double count = (double)strtoll(rest, &rest, 10);
        sum.all += count;
        sum.idle += i == 3 || i == 4 ? count : 0;
    }
    return sum;
}

static void measure_load(keel_inventory *inventory, keel_unit *unit) {
    keel_processes before = {0}, after = {0};
    double began = keel_seconds();
    keel_list_processes(inventory->memory, &before);
    ticks first = read_ticks();
    usleep(WINDOW_MICROSECONDS);
    ticks last = read_ticks();
    double seconds = keel_seconds() - began;
    keel_list_processes(inventory->memory, &after);
    if (last.all > first.all)
        unit->utilization = round(100 * (1 - (last.idle - first.idle) / (last.all - first.all)));
    unit->knows_users = after.count > 0;
    for (int64_t i = 0; i < after.count; i++) {
        const keel_process *now = &after.items[i], *then = keel_find_process(&before, now->pid);
        double spent = now->user_seconds + now->system_seconds -
                       (then ? then->user_seconds + then->system_seconds : 0);
        if (spent >= BUSY_SHARE * seconds && now->pid != getpid())
            keel_add_user(inventory, unit, now->pid, now->resident_bytes);
    }
    if (unit->knows_users)
        unit->use = unit->users.count > 0 ? KEEL_USE_BUSY : KEEL_USE_FREE;
    keel_free(inventory->memory, before.items);
    keel_free(inventory->memory, after.items);
}

void keel_find_cpu(keel_inventory *inventory) {
    keel_unit *unit = keel_add_unit(inventory, KEEL_UNIT_CPU);
    if (!unit)
        return;
    snprintf(unit->id, sizeof unit->id, "cpu");
    read_model(unit);
    unit->cores = keel_usable_processors();
    keel_usage memory = keel_host_memory();
    unit->memory_total = memory.total;
    unit->memory_used = memory.used;
    measure_load(inventory, unit);
}
