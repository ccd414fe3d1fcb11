/* What keel devices and keel watch read under /proc and /sys, from the input's own folder. */
#include "devices/printing.h"
#include "devices/processes.h"
#include "fuzz.h"
#include "os/cores.h"
#include "os/memory_limit.h"
#include "os/path.h"
#include "tensor/object.h"
#include "watch/process_tree.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define GROUP "sys/fs/cgroup/"
#define CHIP "sys/bus/pci/devices/0/"

enum {
    PROCESSES, /* cpuinfo, stat twice, meminfo, and the stat of four processes */
    GROUPS_TWO,
    GROUPS_ONE,
    TPU, /* a device's vendor and code, and the links to its group and from a process */
    VARIANTS,
    FIRST_PROCESS = 4
};

static const char *const paths[VARIANTS][FUZZ_MOST_PARTS + 1] = {
    [PROCESSES] = {"proc/cpuinfo", "proc/stat", "proc/later", "proc/meminfo"},
    [GROUPS_TWO] = {"proc/meminfo", "proc/self/cgroup", GROUP "memory.max", GROUP "memory.current",
                    GROUP "memory.stat", GROUP "cpu.max", GROUP "job/memory.max"},
    [GROUPS_ONE] = {"proc/meminfo", "proc/self/cgroup", GROUP "memory/memory.limit_in_bytes",
                    GROUP "memory/memory.usage_in_bytes", GROUP "memory/memory.stat",
                    GROUP "cpu/cpu.cfs_quota_us", GROUP "cpu/cpu.cfs_period_us"},
    [TPU] = {CHIP "vendor", CHIP "device"}};

/* The machine's own processes are replaced by the input's, whose ids are the numbers of their
 * parts. */
bool read_process(pid_t pid, keel_process *process) FUZZ_REPLACES(keel_read_process);
void list_processes(keel_memory *memory, keel_processes *list) FUZZ_REPLACES(keel_list_processes);
bool read_owner(pid_t pid, char *owner, size_t room) FUZZ_REPLACES(keel_read_owner);
int pass_time(useconds_t microseconds) FUZZ_REPLACES(usleep);

static const fuzz_input *current;
static bool is_later;

bool read_process(pid_t pid, keel_process *process) {
    return pid >= FIRST_PROCESS && pid < FUZZ_MOST_PARTS &&
           keel_parse_process(pid, current->parts[pid].text, process);
}

/* All but the first start during the pause, so that their time counts as load. */
void list_processes(keel_memory *memory, keel_processes *list) {
    list->count = 0;
    keel_process process;
    for (pid_t pid = FIRST_PROCESS; pid < (is_later ? FUZZ_MOST_PARTS : FIRST_PROCESS + 1); pid++)
        if (read_process(pid, &process))
            (void)KEEL_PUSH(memory, list, process);
}

bool read_owner(pid_t pid, char *owner, size_t room) {
    return snprintf(owner, room, "somebody") > 0;
}

int pass_time(useconds_t microseconds) {
    is_later = true;
    (void)rename("proc/later", "proc/stat");
    return 0;
}

static bool link_chip(const fuzz_input *input) {
    return keel_make_folders("proc/41/fd") &&
           symlink(input->parts[2].text, CHIP "iommu_group") == 0 &&
           symlink(input->parts[3].text, "proc/41/fd/5") == 0;
}

/* A group's path that climbs would lead out of the folder, and the kernel's own never does. */
bool fuzz_system(keel_context *context, const fuzz_input *input) {
    unsigned variant = input->variant % VARIANTS;
    if (memmem(input->parts[1].text, input->parts[1].length, "..", 2))
        return false;
    fuzz_write_parts(input->parts, paths[variant]);
    if (variant == TPU && !link_chip(input))
        return false;
    current = input;
    is_later = false;
    setenv("KEEL_SYSTEM_ROOT", ".", true);
    setenv("KEEL_TPU_LOCKFILE", "lock", true);
    keel_memory *memory = keel_context_memory(context);
    keel_inventory inventory = {memory};
    keel_find_cpu(&inventory);
    keel_find_tpu(&inventory);
    keel_print_units(memory, inventory.units.items, inventory.units.count, false);
    keel_print_units(memory, inventory.units.items, inventory.units.count, true);
    bool found = variant == TPU
                     ? inventory.units.count == 2
                     : inventory.units.count == 1 && inventory.units.items[0].memory_total > 0;
    keel_inventory_free(&inventory);

    keel_process_tree tree = {memory, &(keel_signals){0}};
    keel_measure_process_tree(&tree);
    keel_process_tree_free(&tree);
    FUZZ_REQUIRE(keel_cgroup_cores("proc/self/cgroup", "sys/fs/cgroup") >= 0);
    FUZZ_REQUIRE(keel_cgroup_memory("proc/self/cgroup", "sys/fs/cgroup") > 0);
    return found;
}
