#include "watch/process_tree.h"

#include "os/clock.h"
#include "os/system_file.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define WALKING_SHARE 0.05

static void note_earlier_children(keel_process_tree *self) {
    pid_t own = getpid();
    self->earlier_children.count = 0;
    keel_list_processes(self->memory, &self->seen);
    for (int64_t i = 0; i < self->seen.count; i++)
        if (self->seen.items[i].parent == own &&
            !KEEL_PUSH(self->memory, &self->earlier_children, self->seen.items[i].pid))
            return;
}

static bool is_earlier_child(const keel_process_tree *self, pid_t child) {
    for (int64_t i = 0; i < self->earlier_children.count; i++)
        if (self->earlier_children.items[i] == child)
            return true;
    return child == self->signals->witness;
}

_Noreturn static void exec_command(const keel_process_tree *self, char **command,
                                   const int streams[2], int report) {
    dup2(streams[0], STDOUT_FILENO);
    dup2(streams[1], STDERR_FILENO);
    keel_signals_reset(self->signals);
    execvp(command[0], command);
    int cause = errno;
    _exit(write(report, &cause, sizeof cause) == sizeof cause ? 127 : 126);
}

/* A child of posix_spawn would start with this process's peak of memory as its own. */
int keel_process_tree_start(keel_process_tree *self, char **command, const int streams[2]) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    note_earlier_children(self);
    self->user_seconds = self->system_seconds = self->largest_bytes = self->next_walk = 0;
    self->began = self->ended = keel_seconds();
    int report[2];
    if (pipe2(report, O_CLOEXEC) != 0)
        return errno;
    sigpending(&self->signals->missed);
    pid_t child = fork();
    if (child == 0)
        exec_command(self, command, streams, report[1]);
    int cause = child < 0 ? errno : 0;
    close(report[1]);
    if (read(report[0], &cause, sizeof cause) > 0)
        waitpid(child, NULL, 0);
    close(report[0]);
    self->signals->command = cause ? 0 : child;
    return cause;
}

static double seconds_of(struct timeval time) {
    return (double)time.tv_sec + 1e-6 * (double)time.tv_usec;
}

/* A shell takes the terminal back when this process stops, so that waits until the command has. */
static void follow_stop(keel_signals *signals) {
    siginfo_t change = {0};
    if (signals->is_to_stop &&
        waitid(P_PID, (id_t)signals->command, &change, WSTOPPED | WNOHANG | WNOWAIT) == 0 &&
        change.si_pid != 0)
        keel_stop_self(signals);
}

bool keel_process_tree_is_alive(keel_process_tree *self) {
    int status;
    struct rusage usage;
    for (pid_t child; (child = wait4(-1, &status, WNOHANG, &usage)) > 0;) {
        if (child == self->signals->command) {
            self->ended = keel_seconds();
            self->status = status;
            self->signals->command = 0;
        } else if (is_earlier_child(self, child)) {
            continue;
        }
        self->user_seconds += seconds_of(usage.ru_utime);
        self->system_seconds += seconds_of(usage.ru_stime);
        self->largest_bytes = fmax(self->largest_bytes, 1024 * (double)usage.ru_maxrss);
    }
    if (self->signals->command)
        follow_stop(self->signals);
    return self->signals->command;
}

/* The list is not read in one instant, so reused ids could make a ring of parents. */
static bool descends(const keel_process_tree *self, const keel_process *process, pid_t own) {
    for (int64_t depth = 0; process && depth < self->seen.count; depth++) {
        if (process->parent == own)
            return !is_earlier_child(self, process->pid);
        process = keel_find_process(&self->seen, process->parent);
    }
    return false;
}

bool keel_is_member(const keel_process_tree *self, pid_t pid) {
    return descends(self, keel_find_process(&self->seen, pid), getpid());
}

/* Between vfork and exec a child shows its parent's memory as its own. */
static bool borrows_memory(const keel_process_tree *self, const keel_process *process) {
    const keel_process *parent = keel_find_process(&self->seen, process->parent);
    return process->has_not_executed && parent && parent->resident_bytes == process->resident_bytes;
}

/* A page that several processes map is shared out among them. To say how, the kernel walks their
 * page tables, so it is asked no more often than keeps that to a small part of the time. */
static double proportional_bytes(keel_process_tree *self, pid_t own) {
    double start = keel_seconds();
    if (start < self->next_walk)
        return self->walked_bytes;
    self->walked_bytes = 0;
    for (int64_t i = 0; i < self->seen.count; i++) {
        const keel_process *process = &self->seen.items[i];
        if (!descends(self, process, own) || borrows_memory(self, process))
            continue;
        char folder[32];
        snprintf(folder, sizeof folder, "/proc/%d", process->pid);
        double bytes = 1024 * (double)keel_read_figure(folder, "smaps_rollup", "Pss:");
        keel_process now; /* one of another user's does not say, nor one that has just ended */
        self->walked_bytes += bytes > 0                               ? bytes
                              : keel_read_process(process->pid, &now) ? now.resident_bytes
                                                                      : 0;
    }
    self->next_walk = start + (keel_seconds() - start) / WALKING_SHARE;
    return self->walked_bytes;
}

keel_process_tree_total keel_measure_process_tree(keel_process_tree *self) {
    keel_process_tree_total sum = {0, self->user_seconds, self->system_seconds};
    pid_t own = getpid();
    keel_list_processes(self->memory, &self->seen);
    for (int64_t i = 0; i < self->seen.count; i++) {
        const keel_process *process = &self->seen.items[i];
        if (!descends(self, process, own))
            continue;
        sum.processes += !process->is_zombie;
        sum.user_seconds += process->user_seconds + process->reaped_user_seconds;
        sum.system_seconds += process->system_seconds + process->reaped_system_seconds;
        sum.resident_bytes = fmax(sum.resident_bytes, process->resident_bytes);
    }
    if (sum.processes > 1)
        sum.resident_bytes = fmax(sum.resident_bytes, proportional_bytes(self, own));
    else
        self->walked_bytes = 0;
    return sum;
}

void keel_process_tree_free(keel_process_tree *self) {
    keel_free(self->memory, self->seen.items);
    keel_free(self->memory, self->earlier_children.items);
}
