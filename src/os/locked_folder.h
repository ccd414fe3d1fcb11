/* Changing the names in a folder that no other process saves into. On failure, errno says why. */
#ifndef KEEL_OS_LOCKED_FOLDER_H
#define KEEL_OS_LOCKED_FOLDER_H

#include <stdbool.h>

/* Waits for the folder's lock, where its file system has locks. Gives a descriptor of it to close
 * afterwards, or -1. */
int keel_lock_for_saving(const char *folder);

/* It is no failure if the file is not there. */
bool keel_remove_in(int folder, const char *name);
bool keel_link_in(int folder, const char *name, const char *new_name);

/* Removes each file that `matches` picks, as far as it can. */
void keel_remove_matching(int folder, bool (*matches)(const char *name, const void *user),
                          const void *user);

#endif
