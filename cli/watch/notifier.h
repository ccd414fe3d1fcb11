/* --notify: a worker posts the notices in order. A failure is one line on standard error, which
 * never holds any part of the URL, since that is the webhook's password. */
#ifndef KEEL_CLI_WATCH_NOTIFIER_H
#define KEEL_CLI_WATCH_NOTIFIER_H

#include "watch/request.h"
#include "watch/signals.h"
#include "watch/worker.h"

typedef struct keel_notifier {
    keel_memory *memory;
    keel_worker poster;
    keel_notice_form form;
    char host[256];
    keel_text command;
} keel_notifier;

bool keel_notifier_open(keel_notifier *self, keel_memory *memory,
                        const keel_watch_request *request);

/* These do nothing to a zeroed one. The first never waits, and `figures` may be NULL. The second
 * waits for what is still under way: some seconds, and as long as the server asks. */
void keel_notifier_send(keel_notifier *self, keel_notice_event event, const char *news,
                        json_t *figures);
void keel_notifier_close(keel_notifier *self, keel_signals *signals);

#endif
