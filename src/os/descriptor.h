/* Open files, by their descriptors. On failure, errno says why. */
#ifndef KEEL_OS_DESCRIPTOR_H
#define KEEL_OS_DESCRIPTOR_H

#include <stdbool.h>
#include <stdint.h>

/* Makes a file to write; or gives -1, as it does if there is one already. */
int keel_create_file(const char *path);
bool keel_truncate_file(int file, uint64_t bytes);

/* It takes -1 too. */
void keel_close_file(int file);

/* Waits for the lock on one byte of a lockfile, which is made if it is missing. Gives -1 if that
 * cannot be opened, which the second takes too. */
int keel_lock_byte(const char *path, int32_t position);
void keel_unlock_byte(int lockfile);

#endif
