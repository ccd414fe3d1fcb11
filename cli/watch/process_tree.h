/* A command and all its descendants. Orphans are adopted, so that none leaves the count. */
#ifndef KEEL_CLI_WATCH_PROCESS_TREE_H
#define KEEL_CLI_WATCH_PROCESS_TREE_H

#include "devices/processes.h"
#include "watch/signals.h"

typedef struct keel_process_tree {
    keel_memory *memory;
    keel_signals *signals;
    keel_processes seen;                /* all of the machine's, at the last count */
    KEEL_ARRAY(pid_t) earlier_children; /* children that this process had before the command */
    double began, ended;
    int status;                          /* as from wait, once it has ended */
    double user_seconds, system_seconds; /* of the members that this process has reaped */
    double largest_bytes;                /* the most that any one of those held */
    double walked_bytes, next_walk; /* the last count with shared pages once, and when one is due */
} keel_process_tree;

typedef struct keel_process_tree_total {
    int processes;
    double user_seconds, system_seconds; /* since the start, with those that have ended */
    double resident_bytes;
} keel_process_tree_total;

/* Starts the command with `streams` as its standard output and error. Returns 0, or the errno value
 * that says why it could not. Only `memory` and `signals` need be set, and it may be used again. */
int keel_process_tree_start(keel_process_tree *self, char **command, const int streams[2]);

/* Collects the children that have ended. False once the command is among them. */
bool keel_process_tree_is_alive(keel_process_tree *self);

keel_process_tree_total keel_measure_process_tree(keel_process_tree *self);

/* As of the last count. */
bool keel_is_member(const keel_process_tree *self, pid_t pid);

void keel_process_tree_free(keel_process_tree *self);

#endif
