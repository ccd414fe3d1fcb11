/* Waiting for a free accelerator, and the advisory locks that keep two waiters off the same one.
 * They are files in KEEL_LOCK_FOLDER, or else /tmp/keel-locks, which every user may write. */
#ifndef KEEL_CLI_DEVICES_CLAIMS_H
#define KEEL_CLI_DEVICES_CLAIMS_H

#include "devices/inventory.h"
#include "os/path.h"

/* Tells a command the file of the claim that it runs under. */
#define KEEL_CLAIM_VARIABLE "KEEL_CLAIM"

/* Sets `is_claimed`, and counts a claimed unit as busy. It creates no file. */
void keel_note_claim(keel_unit *unit);

typedef struct keel_waiter {
    const char *command; /* which says, once, that it waits */
    bool claims;
    bool (*pause)(void *user, double seconds); /* false to give up */
    void *user;
    int lock;           /* the claim that was won, or -1; children inherit it */
    keel_path lockfile; /* its file */
} keel_waiter;

/* Returns the first of the inventory's GPUs and TPUs to be free. NULL if the waiter gave up, or
 * after an error, such as that there is none whose use can be known. */
keel_unit *keel_wait_for_accelerator(keel_inventory *inventory, keel_waiter *waiter);

/* Ends a claim, also for any child that still has the file open. It takes -1 too. */
void keel_end_claim(int lock);

#endif
