#include "devices/claims.h"

#include "base/number.h"
#include "os/path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define PAUSE_SECONDS 0.25

/* Anyone may have put a link or a pipe there. A lock needs no more than reading. */
#define LOCK_FLAGS (O_RDONLY | O_NOFOLLOW | O_NONBLOCK)

static const char *lock_folder(void) {
    const char *folder = getenv("KEEL_LOCK_FOLDER");
    return folder && *folder ? folder : "/tmp/keel-locks";
}

static bool is_held(const char *path) {
    int file = open(path, LOCK_FLAGS | O_CLOEXEC);
    bool held = file >= 0 && flock(file, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    if (file >= 0)
        close(file);
    return held;
}

/* An id depends on the environment and a UUID does not. Those of older drivers hold slashes. */
static keel_path lockfile(const keel_unit *unit) {
    char name[KEEL_UUID_ROOM + 16];
    if (*unit->uuid)
        keel_format(name, sizeof name, "%s.lock", unit->uuid);
    else
        keel_format(name, sizeof name, "%s-%d.lock", unit->kind == KEEL_UNIT_TPU ? "TPU" : "GPU",
                    unit->index);
    for (char *slash; (slash = strchr(name, '/'));)
        *slash = '-';
    return keel_join_path(lock_folder(), name);
}

/* Waiters inside a command that holds the claim take turns among themselves, by a lock of their
 * own. */
static keel_path waiters_lock(const keel_unit *unit) {
    keel_path path = lockfile(unit);
    const char *outer = getenv(KEEL_CLAIM_VARIABLE);
    if (outer && strncmp(outer, path.text, strlen(path.text)) == 0 && is_held(outer))
        keel_format(path.text, sizeof path.text, "%s.inner", outer);
    return path;
}

void keel_note_claim(keel_unit *unit) {
    if (unit->kind != KEEL_UNIT_CUDA && unit->kind != KEEL_UNIT_TPU)
        return;
    unit->is_claimed = is_held(lockfile(unit).text);
    if (unit->is_claimed)
        unit->use = KEEL_USE_BUSY;
}

/* In a sticky folder Linux may refuse O_CREAT on another user's file, so one that exists is opened
 * without it. No lock file is ever removed, or two waiters could lock two files of one name. */
static int open_lock(const char *path) {
    mode_t mask = umask(0);
    int file = -1;
    if (mkdir(lock_folder(), S_ISVTX | 0777) == 0 || errno == EEXIST)
        file = open(path, LOCK_FLAGS | O_CREAT | O_EXCL, 0444);
    umask(mask);
    return file < 0 && errno == EEXIST ? open(path, LOCK_FLAGS) : file;
}

/* -1 if another has it, or after an error. */
static int claim(keel_error *error, const char *path) {
    int file = open_lock(path);
    if (file >= 0 && flock(file, LOCK_EX | LOCK_NB) == 0)
        return file;
    if (errno != EWOULDBLOCK)
        keel_error_set_system(error, path, "lock (KEEL_LOCK_FOLDER names another folder)", errno);
    if (file >= 0)
        close(file);
    return -1;
}

void keel_end_claim(int lock) {
    if (lock < 0)
        return;
    flock(lock, LOCK_UN);
    close(lock);
}

static keel_use present_use(keel_inventory *inventory, keel_unit *unit) {
    if (unit->kind == KEEL_UNIT_CUDA)
        keel_refresh_nvidia(inventory, unit);
    else
        keel_refresh_tpu(inventory, unit);
    return unit->use;
}

/* Between the look and the lock another waiter's command may have come and gone, and left a process
 * behind; hence the second look. */
static bool obtain(keel_inventory *inventory, keel_unit *unit, keel_waiter *waiter) {
    if (present_use(inventory, unit) != KEEL_USE_FREE)
        return false;
    waiter->lockfile = waiters_lock(unit);
    if (!waiter->claims)
        return !is_held(waiter->lockfile.text);
    int lock = claim(inventory->memory->error, waiter->lockfile.text);
    if (lock >= 0 && present_use(inventory, unit) == KEEL_USE_FREE)
        waiter->lock = lock;
    else
        keel_end_claim(lock);
    return waiter->lock >= 0;
}

static void refuse(const keel_inventory *inventory) {
    const char *reason = "keel waits for NVIDIA GPUs and Cloud TPUs, and found neither";
    if (inventory->units.count > 0)
        reason = "none of them can say whether it is in use";
    else if (inventory->warning.code != KEEL_OK)
        reason = inventory->warning.message;
    keel_error_set(inventory->memory->error, KEEL_ERROR_DEVICE,
                   "there is no accelerator to wait for: %s", reason);
}

keel_unit *keel_wait_for_accelerator(keel_inventory *inventory, keel_waiter *waiter) {
    waiter->lock = -1;
    for (bool has_said = false;; has_said = true) {
        int known = 0;
        for (int64_t i = 0; i < inventory->units.count; i++) {
            keel_unit *unit = &inventory->units.items[i];
            if (obtain(inventory, unit, waiter))
                return unit;
            known += unit->use != KEEL_USE_UNKNOWN;
        }
        if (known == 0)
            refuse(inventory);
        if (inventory->memory->error->code != KEEL_OK)
            return NULL;
        if (!has_said)
            fprintf(stderr, "%s: waiting for an accelerator; %d in use\n", waiter->command, known);
        if (!waiter->pause(waiter->user, PAUSE_SECONDS))
            return NULL;
    }
}
