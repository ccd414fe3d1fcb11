#include "watch/signals.h"

#include "os/clock.h"
#include "os/system_file.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

/* timeout(1) and systemd signal this process first and the others a moment later. */
#define GATHERING_MICROSECONDS 20000
#define LONGEST_WAIT_SECONDS 3600.0

static const int passed[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2,
                             SIGALRM, SIGABRT, SIGTSTP, SIGCONT, SIGWINCH};

bool keel_signals_open(keel_signals *self, keel_error *error) {
    sigset_t set;
    sigemptyset(&set);
    for (int i = 0; i < KEEL_COUNT(passed); i++)
        sigaddset(&set, passed[i]);
    sigaddset(&set, SIGCHLD);
    *self = (keel_signals){.file = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK)};
    if (self->file < 0)
        return keel_error_set_system(error, "signals", "catch them", errno);
    /* A write that fails must not end the watch. */
    sigaddset(&set, SIGPIPE);
    sigaddset(&set, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &set, &self->first_mask);
    /* While SIGCHLD is ignored, exit codes are thrown away. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &self->first_child_action);
    return true;
}

void keel_signals_reset(const keel_signals *self) {
    sigaction(SIGCHLD, &self->first_child_action, NULL);
    sigprocmask(SIG_SETMASK, &self->first_mask, NULL);
}

/* It is another program, so that `pkill keel` is not mistaken for a signal to the group. It
 * inherits the blocked signals, and ends with this process, which holds its input. */
void keel_call_witness(keel_signals *self) {
    int ends[2];
    if (self->witness || pipe2(ends, O_CLOEXEC) != 0)
        return;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    self->witness_input = ends[1];
    if (posix_spawn(&self->witness, "/bin/cat", &actions, NULL, (char *[]){"cat", NULL},
                    (char *[]){NULL}) != 0) {
        self->witness = 0;
        close(ends[1]);
    }
    posix_spawn_file_actions_destroy(&actions);
    close(ends[0]);
}

static void dismiss(pid_t witness, int input) {
    if (!witness)
        return;
    close(input);
    if (waitpid(witness, NULL, WNOHANG) == 0 && kill(witness, SIGKILL) == 0)
        waitpid(witness, NULL, 0);
}

void keel_signals_close(keel_signals *self) {
    dismiss(self->witness, self->witness_input);
    close(self->file);
}

/* Bit N - 1 stands for signal N. */
static uint64_t pending_in(pid_t pid) {
    char folder[32];
    snprintf(folder, sizeof folder, "/proc/%d", pid);
    return strtoull(keel_read_system_line(folder, "status", "ShdPnd:").text, NULL, 16);
}

/* Nobody else can clear what is pending in a process, so a fresh witness takes over. */
static uint64_t hear_witness(keel_signals *self) {
    pid_t witness = self->witness;
    int input = self->witness_input;
    if (!witness || !pending_in(witness))
        return 0;
    self->witness = 0;
    keel_call_witness(self);
    uint64_t pending = pending_in(witness);
    dismiss(witness, input);
    return pending;
}

static bool asks_for_end(int number) {
    struct sigaction action;
    return (number == SIGHUP || number == SIGINT || number == SIGQUIT || number == SIGTERM) &&
           sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_IGN;
}

/* The keys of a terminal signal the whole group, which is known even if no witness could start. */
static bool is_from_keyboard(const struct signalfd_siginfo *signal) {
    return signal->ssi_code == SI_KERNEL &&
           (signal->ssi_signo == SIGINT || signal->ssi_signo == SIGQUIT ||
            signal->ssi_signo == SIGTSTP);
}

/* A command that has made a group of its own has missed what was sent to this one. */
static void pass_on(const keel_signals *self, const struct signalfd_siginfo *signal,
                    uint64_t witnessed) {
    int number = (int)signal->ssi_signo;
    bool reached_group = !sigismember(&self->missed, number) &&
                         ((witnessed >> (number - 1) & 1) || is_from_keyboard(signal));
    pid_t group = getpgid(self->command), sender = (pid_t)signal->ssi_pid;
    if (sender == self->command || sender == getpid() || (reached_group && group == getpgrp()))
        return;
    kill(reached_group && group == self->command ? -group : self->command, number);
}

void keel_stop_self(keel_signals *self) {
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    self->is_to_stop = false;
    raise(SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    sigprocmask(SIG_BLOCK, &stop, NULL);
}

static bool has_any_to_pass(void) {
    sigset_t pending;
    sigpending(&pending);
    for (int i = 0; i < KEEL_COUNT(passed); i++)
        if (sigismember(&pending, passed[i]))
            return true;
    return false;
}

static void take_signals(keel_signals *self) {
    if (self->command && has_any_to_pass())
        usleep(GATHERING_MICROSECONDS);
    struct signalfd_siginfo signals[KEEL_COUNT(passed) + 1];
    ssize_t count = read(self->file, signals, sizeof signals) / (ssize_t)sizeof *signals;
    if (count <= 0 || (count == 1 && signals->ssi_signo == SIGCHLD))
        return;
    uint64_t witnessed = hear_witness(self);
    for (ssize_t i = 0; i < count; i++) {
        int number = (int)signals[i].ssi_signo;
        if (self->command && number != SIGCHLD)
            pass_on(self, &signals[i], witnessed);
        if (asks_for_end(number)) {
            self->ending = number;
            self->endings++;
        }
        if (number == SIGTSTP || number == SIGCONT)
            self->is_to_stop = number == SIGTSTP;
        self->was_resized |= number == SIGWINCH;
    }
    sigemptyset(&self->missed);
    if (self->is_to_stop && !self->command)
        keel_stop_self(self);
}

bool keel_await(keel_signals *self, int file, double seconds) {
    struct pollfd files[] = {{self->file, POLLIN}, {file, POLLIN}};
    poll(files, KEEL_COUNT(files), (int)ceil(1e3 * fmin(fmax(seconds, 0), LONGEST_WAIT_SECONDS)));
    if (files[0].revents)
        take_signals(self);
    return files[1].revents;
}

bool keel_await_input(keel_signals *self, int file, double seconds) {
    double deadline = keel_seconds() + seconds;
    for (int endings = self->endings; self->endings == endings && keel_seconds() < deadline;)
        if (keel_await(self, file, deadline - keel_seconds()))
            return true;
    return false;
}
