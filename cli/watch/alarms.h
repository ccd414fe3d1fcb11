/* Notices that the memory or a disk is nearly full. */
#ifndef KEEL_CLI_WATCH_ALARMS_H
#define KEEL_CLI_WATCH_ALARMS_H

#include "os/path.h"
#include "watch/courier.h"

typedef struct keel_alarm {
    bool is_raised;
    double quiet_until;
} keel_alarm;

typedef struct keel_alarms {
    double percent;
    keel_alarm memory;
    int disk_count;
    struct {
        keel_alarm alarm;
        keel_path folder;
        dev_t device;
    } disks[3];
} keel_alarms;

/* The disks are those of the working folder, the log and the copy of the output, which exist. */
void keel_alarms_set(keel_alarms *self, const keel_watch_request *request);

/* It takes a zeroed one, which never sounds. */
void keel_alarms_check(keel_alarms *self, keel_courier *courier);

#endif
