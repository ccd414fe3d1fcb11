/* Paths. */
#ifndef KEEL_OS_PATH_H
#define KEEL_OS_PATH_H

#include <limits.h>
#include <stdbool.h>

/* One that is too long is cut to a length that the system refuses as too long. */
typedef struct keel_path {
    char text[PATH_MAX + 1];
} keel_path;

/* FOLDER/NAME. KEEL_PATH's string lasts to the end of the full expression. */
keel_path keel_join_path(const char *folder, const char *name);
#define KEEL_PATH(folder, name) (keel_join_path(folder, name).text)

/* What precedes and follows the last slash. The folder of a bare name is ".". */
keel_path keel_folder_of(const char *path);
const char *keel_name_of(const char *path);

/* Whatever the letter case. */
bool keel_has_ending(const char *path, const char *ending);

/* On disk alone, for code that writes there. Readers ask lookup.h. */
bool keel_exists(const char *path);
bool keel_is_folder(const char *path);

/* With the links among its folders followed, but not one to a file. A path that is not on disk
 * stays as it is. */
keel_path keel_absolute_path(const char *path);

/* Makes the folder and its parents, where they are missing. On failure, errno says why. */
bool keel_make_folders(const char *path);

#endif
