/* Cloud TPUs. libtpu locks one file for all the chips of a machine, so they are one unit. The check
 * only asks about that lock: taking it even for a moment would fail a job that starts then. */
#include "base/number.h"
#include "devices/host.h"
#include "devices/inventory.h"
#include "os/system_file.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define GOOGLE 0x1AE0

enum {
    MOST_CHIPS = 64
};

typedef struct chips {
    int count;
    const char *version;
    char files[MOST_CHIPS][32]; /* through VFIO, which other kinds of device use too */
} chips;

static long read_code(const char *folder, const char *name) {
    return strtol(keel_read_system_line(folder, name, "").text, NULL, 16);
}

static const char *version_of(const char *folder) {
    static const struct {
        long code;
        const char *name;
    } versions[] = {{0x27, "v3"},  {0x5E, "v4"},  {0x62, "v5p"},
                    {0x63, "v5e"}, {0x6F, "v6e"}, {0x76, "7x"}};
    long code = read_code(folder, "vendor") == GOOGLE ? read_code(folder, "device") : 0;
    for (int i = 0; i < KEEL_COUNT(versions); i++)
        if (versions[i].code == code)
            return versions[i].name;
    return NULL;
}

static keel_path read_link(const char *path) {
    keel_path target;
    ssize_t length = readlink(path, target.text, PATH_MAX);
    target.text[length > 0 ? length : 0] = '\0';
    return target;
}

static chips find_chips(void) {
    chips found = {0};
    glob_t folders = {0};
    glob(keel_system_path("sys/bus/pci/devices/*").text, 0, NULL, &folders);
    for (size_t i = 0; i < folders.gl_pathc && found.count < MOST_CHIPS; i++) {
        const char *version = version_of(folders.gl_pathv[i]);
        if (!version)
            continue;
        found.version = version;
        keel_path group = read_link(KEEL_PATH(folders.gl_pathv[i], "iommu_group"));
        keel_format(found.files[found.count++], sizeof *found.files, "/dev/vfio/%s",
                    keel_name_of(group.text));
    }
    globfree(&folders);
    return found;
}

static bool is_chip(const chips *all, const char *path) {
    int64_t number;
    for (int i = 0; i < all->count; i++)
        if (strcmp(path, all->files[i]) == 0)
            return true;
    return strncmp(path, "/dev/accel", strlen("/dev/accel")) == 0 &&
           keel_parse_integer(path + strlen("/dev/accel"), &number);
}

/* A job that uses only some of the chips takes no lock. */
static void add_openers(keel_inventory *inventory, keel_unit *unit, const chips *all) {
    size_t start = strlen(keel_system_path("proc/").text);
    glob_t links = {0};
    glob(keel_system_path("proc/[0-9]*/fd/*").text, 0, NULL, &links);
    for (size_t i = 0; i < links.gl_pathc; i++) {
        if (is_chip(all, read_link(links.gl_pathv[i]).text)) {
            keel_add_user(inventory, unit, (pid_t)strtol(links.gl_pathv[i] + start, NULL, 10), NAN);
            unit->use = KEEL_USE_BUSY;
        }
    }
    globfree(&links);
}

static const char *own_lock_path(void) {
    const char *path = getenv("KEEL_TPU_LOCKFILE");
    return path && *path ? path : NULL;
}

/* The holder is not positive if it is in another container. */
static keel_use ask_about_lock(pid_t *holder) {
    *holder = 0;
    const char *path = own_lock_path();
    int file = open(path ? path : "/tmp/libtpu_lockfile", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return errno == ENOENT ? KEEL_USE_FREE : KEEL_USE_UNKNOWN;
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    bool answered = fcntl(file, F_GETLK, &lock) == 0;
    close(file);
    if (!answered || lock.l_type == F_UNLCK)
        return answered ? KEEL_USE_FREE : KEEL_USE_UNKNOWN;
    *holder = lock.l_pid;
    return KEEL_USE_BUSY;
}

void keel_refresh_tpu(keel_inventory *inventory, keel_unit *unit) {
    pid_t holder;
    unit->users.count = 0;
    unit->use = ask_about_lock(&holder);
    if (holder > 0)
        keel_add_user(inventory, unit, holder, NAN);
    chips all = find_chips();
    if (all.count > 0)
        add_openers(inventory, unit, &all);
    unit->knows_users = unit->users.count > 0 || unit->use == KEEL_USE_FREE;
}

void keel_find_tpu(keel_inventory *inventory) {
    chips all = find_chips();
    const char *path = own_lock_path();
    pid_t holder;
    /* libtpu leaves its file behind on machines with no TPU too, so that alone proves nothing. */
    if (all.count == 0 && !(path && keel_exists(path)) && ask_about_lock(&holder) != KEEL_USE_BUSY)
        return;
    keel_unit *unit = keel_add_unit(inventory, KEEL_UNIT_TPU);
    if (!unit)
        return;
    snprintf(unit->id, sizeof unit->id, "tpu:0");
    if (all.count > 0)
        snprintf(unit->name, sizeof unit->name, "TPU %s, %d chip%s", all.version, all.count,
                 all.count == 1 ? "" : "s");
    else
        snprintf(unit->name, sizeof unit->name, "TPU");
    keel_refresh_tpu(inventory, unit);
}
