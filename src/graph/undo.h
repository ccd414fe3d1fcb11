/* Taking back the effects that could not wait for the commit.
 *
 * An effect whose result the same step reads, as the first of two optimizers' is, runs before a
 * later kernel that can fail. What it overwrites is saved at the start of each run. */
#ifndef KEEL_GRAPH_UNDO_H
#define KEEL_GRAPH_UNDO_H

#include "graph/graph.h"

typedef struct keel_backup {
    keel_view original, copy;
} keel_backup;

typedef KEEL_ARRAY(keel_backup) keel_backups;

void keel_plan_backups(keel_context *context, const keel_tasks *tasks, keel_backups *backups);

/* Copies each original to its backup, or the other way. It works while an error stands. */
void keel_copy_backups(const keel_backups *backups, bool restoring);

void keel_backups_free(keel_context *context, keel_backups *backups);

#endif
