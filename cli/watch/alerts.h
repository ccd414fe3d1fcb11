/* Notices that the memory or a disk is nearly full. */
#ifndef KEEL_CLI_WATCH_ALERTS_H
#define KEEL_CLI_WATCH_ALERTS_H

#include "os/path.h"
#include "watch/notifier.h"

typedef struct keel_alert {
    bool is_raised;
    double quiet_until;
} keel_alert;

typedef struct keel_alerts {
    double percent;
    keel_alert memory;
    int disk_count;
    struct {
        keel_alert alert;
        keel_path folder;
        dev_t device;
    } disks[3];
} keel_alerts;

/* The disks are those of the working folder, the log and the copy of the output, which exist. */
void keel_alerts_set(keel_alerts *self, const keel_watch_request *request);

/* It takes a zeroed one, which never fires. */
void keel_alerts_check(keel_alerts *self, keel_notifier *notifier);

#endif
