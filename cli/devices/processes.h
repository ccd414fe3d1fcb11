/* The processes of this machine, from /proc. */
#ifndef KEEL_CLI_DEVICES_PROCESSES_H
#define KEEL_CLI_DEVICES_PROCESSES_H

#include "base/array.h"

#include <sys/types.h>

typedef struct keel_process {
    pid_t pid, parent;
    char name[64];
    bool is_zombie, has_not_executed; /* the second: it still runs the program that forked it */
    double user_seconds, system_seconds;
    double reaped_user_seconds, reaped_system_seconds; /* of the children that it has waited for */
    double resident_bytes;
} keel_process;

typedef KEEL_ARRAY(keel_process) keel_processes;

/* False if it has gone, or is hidden from this user or container. */
bool keel_read_process(pid_t pid, keel_process *process);

/* The same from the text of its file "stat". */
bool keel_parse_process(pid_t pid, const char *line, keel_process *process);

/* Replaces the list with every process that can be seen, by rising id. */
void keel_list_processes(keel_memory *memory, keel_processes *list);
const keel_process *keel_find_process(const keel_processes *list, pid_t pid);

/* The owner's name, or number if the system has no name for it. */
bool keel_read_owner(pid_t pid, char *owner, size_t capacity);

#endif
