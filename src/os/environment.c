#include "os/environment.h"

#include "base/ascii.h"

#include <stdlib.h>
#include <unistd.h>

const char *keel_variable_or(const char *name, const char *usual) {
    const char *value = getenv(name);
    return value && *value ? value : usual;
}

bool keel_variable_is_on(const char *name) {
    const char *value = getenv(name);
    return value && (keel_strcasecmp(value, "1") == 0 || keel_strcasecmp(value, "on") == 0 ||
                     keel_strcasecmp(value, "yes") == 0 || keel_strcasecmp(value, "true") == 0);
}

int keel_process_id(void) {
    return getpid();
}
