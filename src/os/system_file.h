/* The small text files through which Linux describes itself, under /proc and /sys. */
#ifndef KEEL_OS_SYSTEM_FILE_H
#define KEEL_OS_SYSTEM_FILE_H

#include <stdint.h>

typedef struct keel_system_line {
    char text[512];
} keel_system_line;

/* What follows `key`, which may be "", on the first line of FOLDER/NAME that starts with it. It is
 * empty if there is no such line or file. */
keel_system_line keel_read_system_line(const char *folder, const char *name, const char *key);

/* The first number there. One that is missing, or is the word "max", reads as 0. */
int64_t keel_read_figure(const char *folder, const char *name, const char *key);

#endif
