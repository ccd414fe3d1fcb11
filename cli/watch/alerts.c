#include "watch/alerts.h"

#include "base/number.h"
#include "devices/host.h"
#include "os/clock.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

/* An alert fires again only once use has fallen by so many points, and so long has passed. */
#define RELIEF_PERCENT 5.0
#define QUIET_SECONDS 600.0

static void add_disk(keel_alerts *self, const char *path) {
    struct stat status;
    keel_path whole;
    if (!path || !realpath(path, whole.text) || stat(path, &status) != 0 ||
        !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
        return;
    for (int i = 0; i < self->disk_count; i++)
        if (self->disks[i].device == status.st_dev)
            return;
    self->disks[self->disk_count].device = status.st_dev;
    self->disks[self->disk_count++].folder =
        S_ISDIR(status.st_mode) ? whole : keel_folder_of(whole.text);
}

void keel_alerts_set(keel_alerts *self, const keel_watch_request *request) {
    self->percent = request->full_percent;
    add_disk(self, ".");
    add_disk(self, request->log);
    add_disk(self, request->output);
}

static bool fires(keel_alert *alert, double percent, double limit) {
    if (percent < limit - RELIEF_PERCENT)
        alert->is_raised = false;
    if (!(percent >= limit) || alert->is_raised || keel_seconds() < alert->quiet_until)
        return false;
    *alert = (keel_alert){true, keel_seconds() + QUIET_SECONDS};
    return true;
}

static void check(const keel_alerts *self, keel_alert *alert, keel_usage capacity,
                  const char *folder, keel_notifier *notifier) {
    if (!(capacity.total > 0) || !fires(alert, 100 * capacity.used / capacity.total, self->percent))
        return;
    char news[PATH_MAX + 128];
    keel_format(news, sizeof news, "%s is nearly full: %.0f%% used, %.1f GB left%s%s",
                folder ? "the disk" : "memory", 100 * capacity.used / capacity.total,
                (capacity.total - capacity.used) / 1e9, folder ? " for " : "",
                folder ? folder : "");
    json_t *figures = json_pack("{sI sI}", "used_bytes", (json_int_t)capacity.used, "total_bytes",
                                (json_int_t)capacity.total);
    keel_notifier_send(notifier, folder ? KEEL_NOTICE_DISK : KEEL_NOTICE_MEMORY, news, figures);
    json_decref(figures);
}

/* As df counts: the blocks that are kept for root are left out. */
static keel_usage disk_usage(const char *folder) {
    struct statvfs disk;
    if (statvfs(folder, &disk) != 0 || disk.f_flag & ST_RDONLY)
        return (keel_usage){0};
    double used = (double)(disk.f_blocks - disk.f_bfree) * (double)disk.f_frsize;
    return (keel_usage){used + (double)disk.f_bavail * (double)disk.f_frsize, used};
}

void keel_alerts_check(keel_alerts *self, keel_notifier *notifier) {
    if (self->percent == 0)
        return;
    check(self, &self->memory, keel_host_memory(), NULL, notifier);
    for (int i = 0; i < self->disk_count; i++) {
        const char *folder = self->disks[i].folder.text;
        check(self, &self->disks[i].alert, disk_usage(folder), folder, notifier);
    }
}
