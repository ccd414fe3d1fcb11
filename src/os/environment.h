/* The process's environment variables, and its number. */
#ifndef KEEL_OS_ENVIRONMENT_H
#define KEEL_OS_ENVIRONMENT_H

#include <stdbool.h>

/* Its value; or `usual` if it is not set, or is empty. */
const char *keel_variable_or(const char *name, const char *usual);

/* Whether it is set to 1, on, yes or true, in any letter case. */
bool keel_variable_is_on(const char *name);

int keel_process_id(void);

#endif
