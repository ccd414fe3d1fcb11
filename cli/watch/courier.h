/* --notify: a companion posts the notices in order. A failure is one line on standard error, which
 * never holds any part of the URL, since that is the webhook's password. */
#ifndef KEEL_CLI_WATCH_COURIER_H
#define KEEL_CLI_WATCH_COURIER_H

#include "watch/companion.h"
#include "watch/request.h"
#include "watch/signals.h"

typedef struct keel_courier {
    keel_memory *memory;
    keel_companion poster;
    keel_notice_form form;
    char host[256];
    keel_text command;
} keel_courier;

bool keel_courier_open(keel_courier *self, keel_memory *memory, const keel_watch_request *request);

/* These do nothing to a zeroed one. The first never waits, and `figures` may be NULL. The second
 * waits for what is still under way: some seconds, and as long as the server asks. */
void keel_courier_send(keel_courier *self, keel_notice_event event, const char *news,
                       json_t *figures);
void keel_courier_close(keel_courier *self, keel_signals *signals);

#endif
