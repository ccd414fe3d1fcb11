/* --output: the command's output goes on to where it was bound, and its lines to a file, each with
 * the time. A worker does it, and stays for as long as any process of the command may print. */
#ifndef KEEL_CLI_WATCH_TRANSCRIPT_H
#define KEEL_CLI_WATCH_TRANSCRIPT_H

#include "base/memory.h"
#include "watch/signals.h"
#include "watch/worker.h"

typedef struct keel_transcript {
    keel_worker copier;
    int count; /* one serves both streams if they are bound for one place, which keeps their order
                */
    int write_ends[2], destinations[2];
} keel_transcript;

/* `streams` has the files for the command's standard output and error, and gets those to use
 * instead. A terminal is replaced by a terminal. */
bool keel_transcript_open(keel_transcript *self, keel_memory *memory, const char *path,
                          int streams[2]);

/* These do nothing to a zeroed one. The first waits until all that was printed has been passed on;
 * the second follows a change of the terminal's size. */
void keel_transcript_flush(keel_transcript *self, keel_signals *signals);
void keel_transcript_resize(const keel_transcript *self);
void keel_transcript_close(keel_transcript *self, keel_signals *signals);

#endif
