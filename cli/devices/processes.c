#include "devices/processes.h"

#include "base/number.h"

#include <dirent.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The fields of /proc/PID/stat, as proc(5) numbers them. */
enum {
    PARENT = 4,
    FLAGS = 9,
    USER_TICKS = 14,
    SYSTEM_TICKS,
    REAPED_USER_TICKS,
    REAPED_SYSTEM_TICKS,
    RESIDENT_PAGES = 24
};

enum {
    FORKED_WITHOUT_EXEC = 0x40 /* among the flags */
};

bool keel_parse_process(pid_t pid, const char *line, keel_process *process) {
    /* The name may itself hold spaces and brackets. */
    char *name = strchr(line, '('), *rest = strrchr(line, ')');
    if (!name || !rest || rest < name || strlen(rest) < sizeof ") S")
        return false;
    *process = (keel_process){.pid = pid, .is_zombie = rest[2] == 'Z'};
    snprintf(process->name, sizeof process->name, "%.*s", (int)(rest - name - 1), name + 1);
    rest += strlen(") S");
    int64_t fields[RESIDENT_PAGES + 1];
    for (int i = PARENT; i <= RESIDENT_PAGES; i++)
        fields[i] = strtoll(rest, &rest, 10);
    double tick = 1 / (double)sysconf(_SC_CLK_TCK);
    process->parent = (pid_t)fields[PARENT];
    process->has_not_executed = fields[FLAGS] & FORKED_WITHOUT_EXEC;
    process->user_seconds = tick * (double)fields[USER_TICKS];
    process->system_seconds = tick * (double)fields[SYSTEM_TICKS];
    process->reaped_user_seconds = tick * (double)fields[REAPED_USER_TICKS];
    process->reaped_system_seconds = tick * (double)fields[REAPED_SYSTEM_TICKS];
    process->resident_bytes = (double)fields[RESIDENT_PAGES] * (double)sysconf(_SC_PAGESIZE);
    return true;
}

bool keel_read_process(pid_t pid, keel_process *process) {
    char path[32], line[1024];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    ssize_t length = read(file, line, sizeof line - 1);
    close(file);
    line[length > 0 ? length : 0] = '\0';
    return keel_parse_process(pid, line, process);
}

static int by_id(const void *a, const void *b) {
    pid_t first = ((const keel_process *)a)->pid, second = ((const keel_process *)b)->pid;
    return (first > second) - (first < second);
}

void keel_list_processes(keel_memory *memory, keel_processes *list) {
    list->count = 0;
    DIR *folder = opendir("/proc");
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        int64_t pid;
        keel_process process;
        if (keel_parse_integer(entry->d_name, &pid) && keel_read_process((pid_t)pid, &process) &&
            !KEEL_PUSH(memory, list, process))
            break;
    }
    closedir(folder);
    if (list->count > 0)
        qsort(list->items, (size_t)list->count, sizeof *list->items, by_id);
}

const keel_process *keel_find_process(const keel_processes *list, pid_t pid) {
    return list->count == 0 ? NULL
                            : bsearch(&(keel_process){.pid = pid}, list->items, (size_t)list->count,
                                      sizeof *list->items, by_id);
}

bool keel_read_owner(pid_t pid, char *owner, size_t capacity) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", pid);
    struct stat status;
    if (stat(path, &status) != 0)
        return false;
    const struct passwd *account = getpwuid(status.st_uid);
    if (account)
        snprintf(owner, capacity, "%s", account->pw_name);
    else
        snprintf(owner, capacity, "%u", status.st_uid);
    return true;
}
