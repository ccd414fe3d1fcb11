/* The process's environment variables, and its number. */
#ifndef KEEL_OS_ENVIRONMENT_H
#define KEEL_OS_ENVIRONMENT_H

#include <stdbool.h>

/* Whether it is set to 1, on, yes or true, in any letter case. */
bool keel_variable_is_on(const char *name);

int keel_process_id(void);

#endif
