#include "os/environment.h"

#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

bool keel_variable_is_on(const char *name) {
    const char *value = getenv(name);
    return value && (strcasecmp(value, "1") == 0 || strcasecmp(value, "on") == 0 ||
                     strcasecmp(value, "yes") == 0 || strcasecmp(value, "true") == 0);
}

int keel_process_id(void) {
    return getpid();
}
